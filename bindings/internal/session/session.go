// Package session holds the kernel that this process serves, out of sight of the cells that import package doppler.
package session

import "github.com/dopplernb/dopplernb/kernel/extension"

// Host is set once, before the first cell runs.
var Host extension.Host
