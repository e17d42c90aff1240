// Package paths reads the names of files as users give them, alike in the kernel and in the engine.
package paths

import (
	"os"
	"strings"
)

// ExpandHome reads a leading ~ as a shell does.
func ExpandHome(path string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return home + path[1:]
	}
	return path
}

// Same reports whether two paths lead to one file or folder, which exists.
func Same(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}
