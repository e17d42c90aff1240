// Package machine is the run-time support of interpreted functions: calls, defer and recover, goroutines, stack traces,
// and Stop. The interpreter's own versions of these lose state when they are cancelled, so they are never used.
package machine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// cleanupTime is how long deferred calls may go on after a stop.
	cleanupTime = 200 * time.Millisecond
	// abandonTime is how long a stopped cell is awaited when it is inside a compiled call.
	abandonTime = 600 * time.Millisecond
)

// Cause says how a cell or a goroutine failed.
type Cause int

// The causes of a Failure.
const (
	Panicked    Cause = iota // Value is the panic's
	Raised                   // compiled code panicked with Value
	Overflowed               // calls nested too deep
	Exited                   // Value is the exit code
	Interrupted              // the context was cancelled
	Abandoned                // interrupted inside a compiled call, which goes on
)

// Failure is the end of a cell or of a goroutine that did not return.
type Failure struct {
	Cause Cause
	Value any
	// Trace lists the interpreted calls, innermost first.
	Trace       []Call
	InGoroutine bool
}

// Call is a function in progress and the token.Pos that it has reached.
type Call struct {
	Function string
	Position int
}

// Machine runs the cells of one session.
type Machine struct {
	report   func(*Failure)
	current  atomic.Pointer[run] // the running cell
	lifetime context.Context
	close    context.CancelFunc
}

// New returns a machine that reports the failures of goroutines whose cell has ended.
func New(report func(*Failure)) *Machine {
	lifetime, cancel := context.WithCancel(context.Background())
	return &Machine{report: report, lifetime: lifetime, close: cancel}
}

// Idle reports whether no goroutine is running interpreted code.
func (m *Machine) Idle() bool {
	for _, t := range threads.Range {
		if t.(*thread).run.machine == m {
			return false
		}
	}
	return true
}

// LeftBehind reports whether the calling goroutine belongs to a cell that was stopped, and has ended without it.
func LeftBehind() bool {
	t := currentThread()
	if t == nil || t.run.stoppedAt.Load() == nil {
		return false
	}
	t.run.mutex.Lock()
	defer t.run.mutex.Unlock()
	return t.run.ended
}

// Close stops every goroutine that a cell started.
func (m *Machine) Close() { m.close() }

// run is one cell and the goroutines that it started.
type run struct {
	machine   *Machine
	done      chan struct{}
	stoppedAt atomic.Pointer[time.Time]
	unwinding atomic.Int32 // goroutines with a panic that is neither recovered nor reported yet

	mutex   sync.Mutex
	failure *Failure
	ended   bool
}

// owner returns the run that a callback on a goroutine of compiled code joins: the running cell's, or its own.
func (m *Machine) owner() *run {
	if r := m.current.Load(); r != nil {
		return r
	}
	return &run{machine: m, done: make(chan struct{}), ended: true}
}

// Run runs a cell, and returns nil if it ended normally. Cancelling ctx stops the cell and, even after it has ended,
// the goroutines that it started.
func (m *Machine) Run(ctx context.Context, cell func()) *Failure {
	if ctx.Err() != nil {
		return &Failure{Cause: Interrupted}
	}
	r := &run{machine: m, done: make(chan struct{})}
	context.AfterFunc(ctx, r.stop)
	context.AfterFunc(m.lifetime, r.stop)
	m.current.Store(r)
	defer m.current.Store(nil)

	returned := make(chan struct{})
	go func() {
		defer close(returned)
		(&thread{run: r, main: true}).execute(cell)
	}()
	ending := &Failure{Cause: Interrupted}
	select {
	case <-returned:
	case <-r.done:
		select {
		case <-returned:
		case <-time.After(abandonTime):
			ending.Cause = Abandoned
		}
	}
	// A goroutine's deferred wg.Done lets the cell go on before its panic has been reported.
	for start := time.Now(); r.unwinding.Load() > 0 && time.Since(start) < cleanupTime; {
		time.Sleep(time.Millisecond)
	}

	r.mutex.Lock()
	defer r.mutex.Unlock()
	failure := r.failure
	r.ended, r.failure = true, nil // the contexts hold on to the run, and a panic's value may be large
	if failure == nil && (ctx.Err() != nil || r.stoppedAt.Load() != nil) {
		return ending
	}
	return failure
}

func (r *run) stop() {
	if r.stoppedAt.CompareAndSwap(nil, new(time.Now())) {
		close(r.done)
	}
}

// fail ends the cell with its first failure, as a panic ends a program. After the cell's end it only reports.
func (r *run) fail(failure *Failure) {
	r.mutex.Lock()
	ended := r.ended
	if r.failure == nil && !ended {
		r.failure = failure
	}
	r.mutex.Unlock()
	switch {
	case !ended:
		r.stop()
	case failure.Cause != Interrupted:
		r.machine.report(failure)
	}
}
