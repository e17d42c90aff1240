// Package forge makes, at run time, the types that package reflect cannot: named, recursive, embedding and interface
// types, with methods. To compiled code they are ordinary Go types, so fmt, errors and encoding/json need no help.
//
// It mirrors the type descriptors of the Go runtime (internal/abi). They are no promise of Go's, so SelfTest checks
// them in the running binary, and the tests of package cell compare their effects with compiled programs.
package forge

import (
	"encoding/binary"
	"go/token"
	"reflect"
	"unsafe"
)

const (
	flagUncommon  = 1 << 0
	flagExtraStar = 1 << 1
	flagNamed     = 1 << 2
	flagDirect    = 1 << 5 // an interface holds the value itself, not a pointer to it

	nameExported = 1 << 0
	nameTagged   = 1 << 1
	nameHasPath  = 1 << 2
	nameEmbedded = 1 << 3

	word = unsafe.Sizeof(uintptr(0))
)

// header begins every descriptor. A part that depends on the kind follows it, then an uncommon.
type header struct {
	size, pointerBytes             uintptr
	hash                           uint32
	flags, align, fieldAlign, kind uint8
	_                              [2]unsafe.Pointer // the equality function and the collector's mask
	name, pointerToThis            int32
}

type pointerType struct {
	header
	element *header
}

// funcType is followed by its uncommon, then by the parameter and result types.
type funcType struct {
	header
	ins, outs uint16
}

type structType struct {
	header
	path   *byte
	fields []structField
}

type structField struct {
	name *byte
	typ  *header
	_    uintptr // its offset
}

type interfaceType struct {
	header
	path    *byte
	methods []interfaceMethod
}

type interfaceMethod struct{ name, typ int32 }

type uncommon struct {
	path              int32
	methods, exported uint16
	methodsOffset     uint32
	_                 uint32
}

type methodEntry struct{ name, typ, interfaceCode, code int32 }

// kindWords is the length of the part of a descriptor that depends on its kind.
var kindWords = map[reflect.Kind]uintptr{
	reflect.Array: 3, reflect.Chan: 2, reflect.Func: 1, reflect.Interface: 4, reflect.Map: 8,
	reflect.Pointer: 1, reflect.Slice: 1, reflect.Struct: 4,
}

// interfaceWords is an interface value: its type or method table, and its data.
type interfaceWords struct{ table, data unsafe.Pointer }

// methodTable is what a non-empty interface value points to.
type methodTable struct {
	_    [2]unsafe.Pointer
	_    uint32
	code [1]uintptr // one for each method
}

// addOffset registers a pointer with the runtime, which keeps it alive, and returns the offset that stands for it.
//
//go:linkname addOffset reflect.addReflectOff
func addOffset(pointer unsafe.Pointer) int32

func descriptor(typ reflect.Type) *header {
	return (*header)((*interfaceWords)(unsafe.Pointer(&typ)).data)
}

func reflected(descriptor *header) reflect.Type {
	typ := reflect.TypeFor[int]()
	(*interfaceWords)(unsafe.Pointer(&typ)).data = unsafe.Pointer(descriptor)
	return typ
}

func typeOffset(typ reflect.Type) int32 { return addOffset(unsafe.Pointer(descriptor(typ))) }

func textOffset(text string) int32 { return addOffset(unsafe.Pointer(encodeName(0, text, "", ""))) }

// memberName encodes the name of a field or a method. Only an unexported method carries its package's path.
func memberName(flags byte, name, tag, path string) *byte {
	if token.IsExported(name) {
		flags, path = flags|nameExported, ""
	}
	return encodeName(flags, name, tag, path)
}

func encodeName(flags byte, name, tag, path string) *byte {
	encoded := append(binary.AppendUvarint([]byte{flags}, uint64(len(name))), name...)
	if tag != "" {
		encoded[0] |= nameTagged
		encoded = append(binary.AppendUvarint(encoded, uint64(len(tag))), tag...)
	}
	if path != "" {
		encoded[0] |= nameHasPath
		encoded = binary.NativeEndian.AppendUint32(encoded, uint32(textOffset(path)))
	}
	return &encoded[0]
}

// Cast returns a copy of a value as another type with the same layout in memory.
func Cast(value reflect.Value, to reflect.Type) reflect.Value {
	if value.Type() == to {
		return value
	}
	memory := reflect.New(value.Type())
	memory.Elem().Set(value)
	return reflect.NewAt(to, memory.UnsafePointer()).Elem()
}

// InterfaceMethod returns a method of a non-nil interface value, exported or not, and its receiver.
// The function type takes that receiver, an unsafe.Pointer, before the method's own parameters.
func InterfaceMethod(value reflect.Value, index int, function reflect.Type) (method, receiver reflect.Value) {
	words := (*interfaceWords)(unsafe.Pointer(Cast(value, reflect.TypeFor[interfaceWords]()).UnsafeAddr()))
	// A func value is a pointer to a code address, which is just what a table's entry is.
	entry := unsafe.Add(unsafe.Pointer(&(*methodTable)(words.table).code), uintptr(index)*word)
	return reflect.NewAt(function, unsafe.Pointer(&entry)).Elem(), reflect.ValueOf(words.data)
}

// madeFunc is what a function from reflect.MakeFunc points to.
type madeFunc struct {
	_    [4]uintptr
	typ  *header
	body func([]reflect.Value) []reflect.Value
}

// Body returns the function that was given to reflect.MakeFunc. Calling it directly halves the time and the stack that
// an interpreted call takes.
func Body(made reflect.Value) func([]reflect.Value) []reflect.Value { return madeFuncOf(made).body }

// BodyReceiver returns the pointer that a function's body is bound to, if reflect.MakeFunc made the function from a
// value of the same method as sample. Otherwise it returns nil.
func BodyReceiver(function reflect.Value, sample func([]reflect.Value) []reflect.Value) unsafe.Pointer {
	if function.Pointer() != madeFuncCode {
		return nil
	}
	body := Body(function)
	if reflect.ValueOf(body).Pointer() != reflect.ValueOf(sample).Pointer() {
		return nil
	}
	return (*(**[2]unsafe.Pointer)(unsafe.Pointer(&body)))[1] // a method value is its code and then its receiver
}

var madeFuncCode = reflect.MakeFunc(reflect.TypeFor[func()](), nil).Pointer()

func madeFuncOf(made reflect.Value) *madeFunc {
	return (*madeFunc)(Cast(made, reflect.TypeFor[unsafe.Pointer]()).UnsafePointer())
}

// StackUsed returns how many bytes of the calling goroutine's stack are in use.
func StackUsed() uintptr {
	var here byte
	bounds := (*[2]uintptr)(Goroutine()) // a goroutine's record begins with its stack's low and high ends
	return bounds[1] - uintptr(unsafe.Pointer(&here))
}
