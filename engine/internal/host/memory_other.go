//go:build !darwin

package host

import "math"

// installedMemory sets no limit here: readLimit finds Linux's.
func installedMemory() int64 { return math.MaxInt64 }
