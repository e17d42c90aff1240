//go:build !cgo

package guard

// Guard does nothing without cgo. Such a program runs no model, and holds a mapping only while it reads a tensor.
type Guard struct{}

// Watch returns a guard that never trips.
func Watch([]byte) (*Guard, error) { return &Guard{}, nil }

// Tripped is false.
func (*Guard) Tripped() bool { return false }

// Release does nothing.
func (*Guard) Release() {}
