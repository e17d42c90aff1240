//go:build !amd64

package vector

func native() []*Unit { return nil }
