// Package stdlib holds the packages that every session can import: the standard library and a part of gonum.
// `dopplernb build` compiles a kernel with other generated files in the place of these.
package stdlib

//go:generate go run ../bind std gonum
