// Package parts is not bound: cells meet its types only through package sample.
package parts

import "errors"

// Gauge measures.
type Gauge struct {
	// Level is the last reading.
	Level int
}

// Save fails for an empty name.
func (g *Gauge) Save(name string) error {
	if name == "" {
		return errors.New("no name to save under")
	}
	return nil
}
