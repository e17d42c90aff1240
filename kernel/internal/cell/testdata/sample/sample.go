// Package sample is a compiled package for the tests of cells.
package sample

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/testdata/sample/parts"
)

type Gauge = parts.Gauge

// Option changes a gauge.
type Option func(*Gauge)

// Verbose is a variable that cells can read and set.
var Verbose bool

// Calls counts the calls of New.
var Calls atomic.Int64

// New makes a gauge.
func New(options ...Option) *Gauge {
	Calls.Add(1)
	gauge := &Gauge{}
	for _, option := range options {
		option(gauge)
	}
	return gauge
}

// Toggle flips Verbose.
func Toggle() { Verbose = !Verbose }

// Fail ends the cell.
func Fail(message string) { panic(errors.New(message)) }

// Try returns the error that ends body.
func Try(body func()) (err error) {
	defer func() { err, _ = recover().(error) }()
	body()
	return nil
}

// Cancelled ends the cell as a call that was stopped does.
func Cancelled() { panic(context.Canceled) }
