// Package backend is what the engine asks of anything that runs a graph. Its sub-packages are the implementations.
package backend

import (
	"context"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
)

// Device compiles programs. It lives as long as the process, and is safe for concurrent use.
type Device interface {
	Info() Info
	// Compile readies a program and its weights. Plans share the weights that they have in common,
	// and a weight is freed with the last plan that uses it. Only webgpu reads the path; nil is the platform's default.
	Compile(ctx context.Context, program *graph.Program, path *kernelpath.Path) (Plan, error)
	// NewSession allocates nothing.
	NewSession() Session
	// Allocated is the number of bytes that live plans and sessions hold on the device.
	Allocated() int64
}

// Info describes a device.
type Info struct {
	Backend  string // "webgpu", "cpu" or "xla"
	Name     string // the adapter or processor
	Hardware bool   // a real GPU
}

// Plan is a compiled program. Several goroutines may run it, each with its own session.
type Plan interface {
	// Limits gives the most rows and picks that a batch may have when it ends at slot keys. Both are at least one.
	// A sequence that is not causal has to fit in one batch, so rows may exceed graph.MaxRows; a causal batch must not.
	// A pictorial program has no limits but memory.
	Limits(keys int) (rows, picks int)
	// Run computes one batch. After an error the slots before batch.Start are still good.
	Run(ctx context.Context, session Session, batch *Batch) error
	// Steps lists what a batch of that many rows runs.
	Steps(rows int) []Step
	Close()
}

// Session holds caches, by name, and scratch memory. Any plan of its device can use it, one at a time: a batch that
// starts at slot 0 forgets all that went before, and a later one needs the caches filled by plans with the same path.
//
// An appended cache is rewound by starting a batch at an earlier slot. A ring can be rewound that way by no more than
// graph.MaxRows slots from the furthest one written; anything further needs a Snapshot.
type Session interface {
	// ReadCache returns the slots [from, to) of a cache.
	ReadCache(cache *graph.Cache, from, to int) ([]float32, error)
	// Snapshot saves whatever cannot be rewound by starting earlier, in place of any earlier snapshot.
	Snapshot() error
	// Restore puts the snapshot back, and keeps it.
	Restore() error
	Close()
}

// Row is one token of a batch. Sequences are packed end to end in the cache's slots, and spans keep them apart.
type Row struct {
	Token      int
	Position   [3]int // text has the same position on all three axes
	First, End int    // the span: the row attends to the slots [First, End). In a causal model End is its own slot + 1.
}

// Batch is one run of a plan. Data is row-major f32, and a callback owns the slice that it is given.
// Callbacks run on the caller's goroutine, may run other sessions, and may panic; their errors end the run.
type Batch struct {
	Start  int // the slot of Rows[0]
	Rows   []Row
	Picks  []int                // the indices in Rows that Pick keeps; with none, nodes with Picked rows do not run
	Inputs map[string][]float32 // for Input nodes, by name
	Later  int                  // how many more rows are about to follow in other batches; a hint

	// Height and Width are the base grid of a pictorial program, whose batch has no Rows and no Picks.
	Height, Width int
	// Progress, if set, is told now and then what share of a pictorial program has run, from 0 to 1.
	Progress func(done float64)

	// Observe receives each node of Program.Kept, in program order.
	Observe func(node *graph.Node, data []float32) error
	// Force makes whatever Observe leaves in data the node's value for the steps that follow. Unlike an edit it undoes
	// no fusion, so each kernel can be checked as it really runs, on inputs from another run.
	Force bool
	// Edit changes data in place, for the node's entry in Program.Edits.
	Edit func(node *graph.Node, data []float32) error
	// Timed, if set, receives the time of each step that ran, by its index in Plan.Steps.
	Timed func(step int, elapsed time.Duration)
	// Warn, if set, receives what the user should be told, such as an f16 overflow that was redone in f32.
	Warn func(message string)
}

// Keys is the number of slots filled once the batch has run.
func (b *Batch) Keys() int { return b.Start + len(b.Rows) }

// Reach is the number of slots worth making room for, so that a long prompt does not copy its caches again and again.
func (b *Batch) Reach() int { return b.Keys() + b.Later }

// Count is the number of rows that a node has in this batch.
func (b *Batch) Count(n *graph.Node) int {
	switch n.Rows {
	case graph.Picked:
		return len(b.Picks)
	case graph.Pixels:
		return b.Height * b.Width * n.Zoom * n.Zoom
	}
	return len(b.Rows)
}

// Step is one kernel launch, for display and profiling.
type Step struct {
	Nodes     []*graph.Node // what it computes, in order; several if fused
	Kernel    string
	Constants map[string]float64 // tuning, not shapes
	Note      string             // how the kernel differs from the one that the path named
	Side      bool               // it runs only to show a tensor that a fused kernel hides
}

// Decoder is a Plan that can generate without waiting for the host between tokens.
type Decoder interface {
	// Decode feeds run.Row to a decode-phase program that has no edits and keeps only its logits, samples from them, and
	// feeds that token back, until run.Emit returns false or run.Limit tokens are out. It may by then have written
	// up to MaxAhead slots more than Emit saw, though never more than run.Limit in all.
	Decode(ctx context.Context, session Session, run *Run) error
}

// MaxAhead is the most tokens that a Decoder computes ahead of the host.
const MaxAhead = 16

// Run is the work of a Decoder.
type Run struct {
	Start    int // the slot of Row
	Row      Row
	Limit    int
	Sampling Sampling
	Seen     []int // the tokens so far, Row's included, for the repetition penalty
	Emit     func(token int) bool
	Warn     func(message string)
}
