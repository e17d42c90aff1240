// Package backend is what the engine asks of anything that runs a graph. Its sub-packages are the implementations.
package backend

import (
	"context"
	"errors"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Device compiles programs. It lives as long as the process, and is safe for concurrent use.
type Device interface {
	Info() Info
	// Compile readies a program and its weights. Plans share the weights that they have in common,
	// and a weight is freed with the last plan that uses it.
	Compile(ctx context.Context, program *graph.Program) (Plan, error)
	// NewSession allocates nothing.
	NewSession() Session
	// Allocated is the number of bytes that live plans and sessions hold on the device.
	Allocated() int64
	// Room says how much a call with many prompts should ask for.
	Room() Room
}

// Room is the size of the batches that suit a device.
type Room struct {
	Rows  int   // more are no faster
	Bytes int64 // for caches and states. A device may have less, and then says ErrFull.
	// CacheBytes is the most that any one of them can have.
	CacheBytes int
	// Shelves says that a batch may have Shelve and Shelved.
	Shelves bool
}

// ErrFull is wrapped by the error of a device that has run out of memory.
var ErrFull = errors.New("out of memory")

// Reclaim frees memory that is kept only to save time. A device that has run out calls it, and then tries once more.
// It is set as the program starts.
var Reclaim = func() {}

// Info describes a device.
type Info struct {
	Backend  string // "webgpu", "cpu" or "xla"
	Name     string // the adapter or processor
	Hardware bool   // a real GPU
	Runtime  string // of webgpu: "linked" or "current"
}

// Plan is a compiled program. Several goroutines may run it, each with its own session.
type Plan interface {
	// Limits gives the most rows and picks that a batch may have when it ends at slot keys. Both are at least one.
	// Rows may exceed graph.MaxRows, but a causal batch must not unless its program runs sequences together.
	// A program of pixels has no limits but memory.
	Limits(keys int) (rows, picks int)
	// Run computes one batch. After an error the slots before batch.Start are still good.
	Run(ctx context.Context, session Session, batch *Batch) error
	// Steps lists what a batch of that many rows and picks runs.
	Steps(rows, picks int) []Step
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
	// Fork copies the first slots of one lane to others, in every cache, and its recurrent states too.
	Fork(from Lane, slots int, to []Lane) error
	Close()
}

// Lane is the place of a sequence that is continued beside others: a run of slots, and recurrent states of its own.
type Lane struct {
	Index int
	First int // an even slot, so that it starts at a whole word of an f16 cache
}

// Row is one row of a batch. Sequences are packed end to end in the cache's slots, and spans keep them apart.
type Row struct {
	Sequence   int    // which of the run's it belongs to
	Lane       int    // the index of its Lane, if the batch has any
	Token      int    // if the rows are tokens
	Position   [3]int // text has the same position on all three axes
	First, End int    // the span: the row attends to the slots [First, End). In a causal model End is its own slot + 1.
}

// Batch is one run of a plan. Data is row-major f32, and a callback owns the slice that it is given.
// Callbacks run on the caller's goroutine, may run other sessions, and may panic; their errors end the run.
type Batch struct {
	Start  int // the slot of Rows[0]
	Rows   []Row
	Picks  []int                // the indices in Rows of the Picked rows; with none, nodes with such rows do not run
	Ends   []int                // likewise for Sequences: the rows at which one ends
	Inputs map[string][]float32 // for Input nodes, by name
	// Shelved gives Input nodes their first rows in place of Inputs, from runs that are laid end to end.
	Shelved map[string][]ShelvedRun
	Later   int // how many more rows are about to follow in other batches; a hint
	// TableRows is the length of the axis graph.Table.
	TableRows int

	// Lanes, if not zero, says that the caches' Slots are shared out among so many sequences, and that a row's slot is
	// the last of its span. The rows of a lane are adjacent. Start is 0 in a session's first such batch, and then Slots.
	// The program must run sequences together.
	Lanes, Slots int

	// Height and Width are the base grid of a program of pixels, whose batch is one picture and has no Rows.
	Height, Width int
	// Progress, if set, is told now and then what share of the program has run, from 0 to 1.
	Progress func(done float64)

	// Observe receives each node of Program.Kept, in program order.
	Observe func(node *graph.Node, data []float32) error
	// Shelve, if set, receives those in place of Observe, still on the device, and owns them.
	Shelve func(node *graph.Node, rows Shelved)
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

// Shelved is a node's rows that one batch has left on the device for later ones, of any session.
type Shelved interface{ Free() }

// ShelvedRun is the rows [From, To) of those.
type ShelvedRun struct {
	Shelved
	From, To int
}

// Keys is the number of slots filled once the batch has run.
func (b *Batch) Keys() int {
	if b.Lanes > 0 {
		return b.Slots
	}
	return b.Start + len(b.Rows)
}

// Slot is where a row goes in the caches.
func (b *Batch) Slot(row int) int {
	if b.Lanes > 0 {
		return b.Rows[row].End - 1
	}
	return b.Start + row
}

// States is the number of recurrent states of each name.
func (b *Batch) States() int { return max(b.Lanes, 1) }

// Reach is the number of slots worth making room for, so that a long prompt does not copy its caches again and again.
func (b *Batch) Reach() int { return b.Keys() + b.Later }

// Chosen returns the indices in Rows that a Pick keeps for its axis.
func (b *Batch) Chosen(axis graph.Axis) []int {
	if axis == graph.Sequences {
		return b.Ends
	}
	return b.Picks
}

// Length is the length of an axis in this batch; for pixels, that of the base grid.
func (b *Batch) Length(axis graph.Axis) int {
	switch axis {
	case graph.Picked, graph.Sequences:
		return len(b.Chosen(axis))
	case graph.Pixels:
		return b.Height * b.Width
	case graph.Table:
		return b.TableRows
	case graph.Single:
		return 1
	}
	return len(b.Rows)
}

// Count is the number of rows that a node has in this batch.
func (b *Batch) Count(n *graph.Node) int { return b.Length(n.Rows) * max(n.Zoom*n.Zoom, 1) }

// Step is one kernel launch, for display and profiling.
type Step struct {
	Nodes     graph.Nodes // what it computes, in order; several if fused
	Kernel    string
	Constants map[string]float64 // tuning, not shapes
	Note      string             // how the kernel differs from the one that the path named
	Rounds    bool               // its products round their factors to f16, and sum in f32
	Matrices  bool               // it runs on cooperative matrices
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
