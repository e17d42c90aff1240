package shader

import (
	"maps"
	"regexp"
	"slices"
)

var (
	constantName = regexp.MustCompile(`^[A-Z][A-Z0-9_]*$`)
	// givenNames look like constants, but come from the device or are the roles of cooperative matrices.
	givenNames = []string{SubgroupSize, MatrixTile, "A", "B", "C"}
)

// checkNeeds refuses a kernel that lacks a constant on which the library code that it calls relies.
// A compiler would blame a line that the kernel's author has never seen.
func (l *linker) checkNeeds() error {
	k := l.kernel
	for _, name := range slices.Sorted(maps.Keys(l.unknown)) {
		if constantName.MatchString(name) && !slices.Contains(givenNames, name) && !k.words[name] {
			return k.fault(0, "it uses wgsl/library/%s.wgsl, which needs it to declare %s", l.unknown[name], name)
		}
	}
	return nil
}
