package machine

import (
	"reflect"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/forge"
)

// maxStack ends endless recursion long before Go would end the process. An interpreted call takes about 4 KB.
const maxStack = 120 << 20

// Code is an interpreted function.
type Code struct {
	Machine *Machine
	Name    string
	// Body takes the *Frame, a pointer to its position, the captured variables and then the arguments.
	Body    func([]reflect.Value) []reflect.Value
	Results []reflect.Type
	// Wrapper marks a function that only forwards to a method, which recover looks through.
	Wrapper bool
}

// Frame is a call in progress.
type Frame struct {
	thread   *thread
	caller   *Frame
	code     *Code
	position int
	deferred []deferred
	crash    *crash
	results  []reflect.Value // pointers to the result variables, from which a recovered call returns
}

type deferred struct {
	call     func()
	position int
}

// Func returns the code as a Go function of the given type.
func (c *Code) Func(typ reflect.Type, captured []reflect.Value) reflect.Value {
	return reflect.MakeFunc(typ, (&closure{c, captured}).call)
}

type closure struct {
	code     *Code
	captured []reflect.Value
}

func (c *closure) call(arguments []reflect.Value) []reflect.Value {
	all := make([]reflect.Value, 2+len(c.captured)+len(arguments))
	copy(all[2+copy(all[2:], c.captured):], arguments)
	if t := currentThread(); t != nil {
		return c.code.call(t, all)
	}
	return c.code.adopt(all)
}

// Captured returns what a function has captured, or nil if it is not an interpreted one.
func Captured(function reflect.Value) []reflect.Value {
	if receiver := forge.BodyReceiver(function, new(closure).call); receiver != nil {
		return (*closure)(receiver).captured
	}
	return nil
}

// adopt runs a call on a goroutine that compiled code started. After a failure it returns zero values.
func (c *Code) adopt(arguments []reflect.Value) []reflect.Value {
	t, results := &thread{run: c.Machine.owner()}, c.zeroResults()
	t.execute(func() { results = c.call(t, arguments) })
	return results
}

func (c *Code) zeroResults() (results []reflect.Value) {
	for _, result := range c.Results {
		results = append(results, reflect.Zero(result))
	}
	return results
}

func (c *Code) call(t *thread, arguments []reflect.Value) (results []reflect.Value) {
	t.poll()
	pending := t.pending // yaegi calls the Error method of a panic's value as the panic passes
	t.pending = nil
	frame := &Frame{thread: t, caller: t.top, code: c}
	if forge.StackUsed() > maxStack {
		t.abort(Overflowed, nil)
	}
	t.top = frame
	arguments[0], arguments[1] = reflect.ValueOf(frame), reflect.ValueOf(&frame.position)
	frame.protect(func() { results = c.Body(arguments) })
	if frame.crash == nil {
		t.top, t.pending = frame.caller, pending
		return results
	}
	return frame.unwind()
}

// protect ends a panic at this frame. Raising it again afterwards, and not from a deferred call, keeps the cost of
// unwinding linear in the depth.
func (f *Frame) protect(body func()) {
	returned := false
	defer func() {
		if returned {
			return
		}
		if value := recover(); value != nil {
			f.crash = f.thread.caught(value)
			return
		}
		f.unwind() // runtime.Goexit
	}()
	body()
	returned = true
}

// unwind runs the deferred calls of a frame that did not return, then passes its panic on unless one recovered it.
func (f *Frame) unwind() []reflect.Value {
	t := f.thread
	for len(f.deferred) > 0 && !t.exiting {
		f.protect(f.RunDefers)
	}
	t.top = f.caller
	if f.crash != nil {
		t.pending = f.crash
		panic(f.crash.value)
	}
	results := f.code.zeroResults()
	for i, pointer := range f.results {
		results[i] = pointer.Elem()
	}
	return results
}

// Poll unwinds the goroutine if its cell was stopped.
func (f *Frame) Poll() {
	if t := f.thread; t.pending != nil { // the function goes on, so compiled code recovered that panic
		t.pending = nil
		t.setUnwinding(false)
	}
	f.thread.poll()
}

// Defer adds a deferred call.
func (f *Frame) Defer(call func()) { f.deferred = append(f.deferred, deferred{call, f.position}) }

// AddResult records the variable of the function's next result.
func (f *Frame) AddResult(pointer reflect.Value) { f.results = append(f.results, pointer) }

// RunDefers runs the deferred calls, last first.
func (f *Frame) RunDefers() {
	f.thread.cleaning++
	defer func() { f.thread.cleaning-- }()
	for len(f.deferred) > 0 {
		last := f.deferred[len(f.deferred)-1]
		f.deferred = f.deferred[:len(f.deferred)-1]
		if f.crash == nil { // else the position is that of the panic
			f.position = last.position
		}
		last.call()
	}
}

// Recover is the built-in recover, called by this frame's function.
func (f *Frame) Recover() any {
	deferrer := f.caller
	for deferrer != nil && deferrer.code.Wrapper {
		deferrer = deferrer.caller
	}
	if f.crash != nil || deferrer == nil || deferrer.crash == nil || deferrer.crash.cause == Interrupted {
		return nil
	}
	value := deferrer.crash.value
	deferrer.crash = nil
	f.thread.setUnwinding(false)
	return value
}
