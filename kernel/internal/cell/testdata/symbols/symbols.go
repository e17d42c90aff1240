// Package symbols binds package sample.
package symbols

//go:generate go run ../../bind ../sample
