// Package kernelpath reads, edits and writes the tables that pick a kernel for each op.
package kernelpath

// Path is a kernel path.
type Path struct{ ID string }
