package forge

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"
)

// stubCount is the number of stubs in the assembly files.
const stubCount = 1 << 15

// A method table holds code addresses and no closures. So each method gets a stub in the binary's text, which jumps to
// the func value in its entry of stubTargets with the arguments untouched.
var (
	stubTargets [stubCount]unsafe.Pointer
	stubsTaken  atomic.Int64
)

// stubAddress returns the code address of a stub.
func stubAddress(index int) unsafe.Pointer

// Goroutine returns a value that tells the calling goroutine from all others alive.
func Goroutine() unsafe.Pointer

// Slot holds a function that can be replaced, so that its callers see a redefinition.
type Slot struct {
	function *unsafe.Pointer
	code     unsafe.Pointer // the stub of a method
}

// NewSlot returns an empty slot for a function.
func NewSlot() *Slot { return &Slot{function: new(unsafe.Pointer)} }

// NewMethodSlot returns an empty slot for a method. Like the types that use it, it is never freed.
func NewMethodSlot() (*Slot, error) {
	index := int(stubsTaken.Add(1)) - 1
	if index >= stubCount {
		return nil, fmt.Errorf("this kernel has declared %d methods, which is its limit: restart it", stubCount)
	}
	return &Slot{function: &stubTargets[index], code: stubAddress(index)}, nil
}

// Set puts a function in the slot.
func (s *Slot) Set(function reflect.Value) { s.Pointer(function.Type()).Elem().Set(function) }

// Pointer returns a pointer to the slot's function, seen as the given type.
func (s *Slot) Pointer(function reflect.Type) reflect.Value {
	return reflect.NewAt(function, unsafe.Pointer(s.function))
}

// SelfTest fails if the Go that built this binary lays its types out in a way that this package does not know.
var SelfTest = sync.OnceValue(func() error {
	type sample map[string]int
	mismatch := errors.New("cells cannot run in a binary built with " + runtime.Version() + ": build it with Go 1.26")
	function := (*funcType)(unsafe.Pointer(descriptor(reflect.TypeFor[func(int, int) int]())))
	named := descriptor(reflect.TypeFor[sample]())
	made := reflect.MakeFunc(reflect.TypeFor[func()](), nil)
	if madeFuncOf(made).typ != descriptor(made.Type()) || function.ins != 2 || function.outs != 1 || named.flags&flagDirect == 0 ||
		uncommonOf(named).methodsOffset != uint32(unsafe.Sizeof(uncommon{})) {
		return mismatch
	}

	slot, err := NewMethodSlot()
	if err != nil {
		return err
	}
	slot.Set(reflect.ValueOf(func(value *int) string { return fmt.Sprint("#", *value) }))
	draft := NewDraft(Outline{Name: "main.T", Path: "main", Twin: reflect.TypeFor[int](), Methods: 1})
	draft.SetMethods([]Method{{Name: "String", Type: reflect.TypeFor[func() string](), Pointer: slot}})
	if fmt.Sprintf("%T %[1]v", reflect.New(draft.Type()).Interface()) != "*main.T #0" {
		return mismatch
	}
	return nil
})

// Function returns what the slot holds now, which is a nil function until it is set.
func (s *Slot) Function(typ reflect.Type) reflect.Value {
	return reflect.ValueOf(s.Pointer(typ).Elem().Interface())
}
