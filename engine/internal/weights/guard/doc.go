// Package guard keeps a process alive when a file that it has mapped is truncated.
//
// Reading past the new end raises SIGBUS. Go can make that a panic only in goroutines that ask for it, and never in C
// code, such as a driver's upload. So a handler puts zeros in the mapping's place and notes that it did. The reader
// goes on, and whoever owns the mapping must ask Tripped before trusting the result.
package guard
