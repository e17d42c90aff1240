package machine

import (
	"errors"
	"reflect"
	"sync"
	"time"
	"unsafe"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/forge"
)

// threads finds a goroutine's state when compiled code calls back into a cell.
var threads sync.Map

// thread is the state of a goroutine that runs interpreted code.
type thread struct {
	run       *run
	main      bool
	top       *Frame
	pending   *crash // the panic on its way from one frame to the next
	cleaning  int    // deferred calls in progress
	unwinding bool
	exiting   bool
}

// crash is a panic in flight.
type crash struct {
	value any
	cause Cause
	frame *Frame
}

// stopped is the panic that unwinds a stopped goroutine. Cells cannot recover it.
type stopped struct{}

func (stopped) String() string { return "stopped" }

func currentThread() *thread {
	found, _ := threads.Load(forge.Goroutine())
	t, _ := found.(*thread)
	return t
}

// execute runs body as the calling goroutine's outermost interpreted code, where a panic becomes a failure.
func (t *thread) execute(body func()) {
	threads.Store(forge.Goroutine(), t)
	defer func() {
		if value := recover(); value != nil {
			caught := t.caught(value)
			if caught.cause != Interrupted || t.main {
				t.fail(caught.cause, value, caught.frame)
			}
		}
		t.setUnwinding(false)
		threads.Delete(forge.Goroutine())
	}()
	body()
}

func (t *thread) fail(cause Cause, value any, frame *Frame) {
	failure := &Failure{Cause: cause, Value: value, InGoroutine: !t.main}
	for ; frame != nil; frame = frame.caller {
		if !frame.code.Wrapper {
			failure.Trace = append(failure.Trace, Call{Function: frame.code.Name, Position: frame.position})
		}
	}
	t.run.fail(failure)
}

// abort stops the thread's whole cell for a cause that no program can recover from.
func (t *thread) abort(cause Cause, value any) {
	if t.run.stoppedAt.Load() == nil {
		t.fail(cause, value, t.top)
		t.run.stop()
	}
	panic(stopped{})
}

// caught finds the crash to which a recovered value belongs, or starts one.
func (t *thread) caught(value any) *crash {
	found := t.pending
	t.pending = nil
	type words [2]unsafe.Pointer // the value may be of a type that == refuses
	if found == nil || *(*words)(unsafe.Pointer(&found.value)) != *(*words)(unsafe.Pointer(&value)) {
		found = &crash{value: value, cause: Raised, frame: found.origin(value, t.top)}
	}
	if _, ok := value.(stopped); ok {
		found.cause = Interrupted
	}
	t.setUnwinding(found.cause != Interrupted)
	return found
}

// origin is where a value was raised: at the top frame, unless it wraps the error of a crash that compiled code
// recovered from a callback.
func (c *crash) origin(value any, top *Frame) *Frame {
	if c == nil || c.cause != Raised {
		return top
	}
	outer, _ := value.(error)
	if inner, ok := c.value.(error); ok && errors.Is(outer, inner) {
		return c.frame
	}
	return top
}

func (t *thread) setUnwinding(unwinding bool) {
	if t.main || t.unwinding == unwinding {
		return
	}
	if t.unwinding = unwinding; unwinding {
		t.run.unwinding.Add(1)
	} else {
		t.run.unwinding.Add(-1)
	}
}

func (t *thread) poll() {
	if at := t.run.stoppedAt.Load(); at != nil && (t.cleaning == 0 || time.Since(*at) > cleanupTime) {
		panic(stopped{})
	}
}

// Go starts a goroutine that belongs to the caller's cell.
func Go(body func()) {
	child := &thread{run: currentThread().run}
	go child.execute(body)
}

// Panic is the built-in panic.
func Panic(value any) {
	if t := currentThread(); value != nil {
		t.pending = &crash{value: value, cause: Panicked, frame: t.top}
	}
	panic(value)
}

// Exit stands in for os.Exit. It ends the cell, and runs no deferred call.
func Exit(code int) {
	t := currentThread()
	if t == nil {
		return // compiled code was handed the function, and called it on a goroutine of its own
	}
	t.exiting = true
	t.abort(Exited, code)
}

// Sleep is a time.Sleep that Stop can end.
func Sleep(duration time.Duration) {
	if currentThread() == nil || duration <= 0 {
		time.Sleep(duration)
		return
	}
	timer := time.NewTimer(duration)
	defer timer.Stop()
	Select([]reflect.SelectCase{{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(timer.C)}})
}

// Select is a reflect.Select that Stop can end.
func Select(cases []reflect.SelectCase) (chosen int, received reflect.Value, ok bool) {
	t, count := currentThread(), len(cases)
	cases = append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(t.run.done)})
	if chosen, received, ok = reflect.Select(cases); chosen < count {
		return chosen, received, ok
	}
	// A deferred call may still need its channels, to signal or to await the end of some work.
	t.poll()
	cases[count].Chan = reflect.ValueOf(time.After(cleanupTime - time.Since(*t.run.stoppedAt.Load())))
	if chosen, received, ok = reflect.Select(cases); chosen == count {
		panic(stopped{})
	}
	return chosen, received, ok
}
