// Package presets holds the engine's built-in JSON files.
package presets

import "embed"

// Files has a folder for each kind of preset: models, kernel-paths and platforms.
//
//go:embed */*.json
var Files embed.FS
