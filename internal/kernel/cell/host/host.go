// Package host describes compiled packages to the cells that import them.
package host

// Package is a compiled package that cells can import.
type Package struct {
	Path, Name string
}
