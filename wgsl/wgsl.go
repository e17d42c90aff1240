// Package wgsl holds the GPU kernels as source. docs/kernels.md says how one is written.
package wgsl

import "embed"

// FS has kernels/, whose headers make up the catalogue; formats/, the accessors of each number format;
// library/, the declarations that any kernel may use; and fallbacks/, which stand in for some where there are no subgroups.
//
//go:embed */*.wgsl
var FS embed.FS
