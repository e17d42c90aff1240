package forge

import (
	"cmp"
	"go/token"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"unsafe"
)

// Outline is what must be known of a type before its parts are, so that it can be one of its own parts.
type Outline struct {
	// Name is the type as %T prints it. Path is its package's, or empty if the type is not a named one.
	Name, Path string
	// Twin has the type's kind, size, pointer positions and equality. For a func it has as many parameters and results.
	Twin reflect.Type
	// Methods is the size of the method set of a pointer to the type.
	Methods int
}

// Draft is a type under construction. It can be part of other types at once, and have values once it is defined.
type Draft struct{ value, pointer *header }

// Method is a method of a concrete type or, without slots, of an interface.
type Method struct {
	Name, Path string
	Type       reflect.Type // without the receiver
	// Pointer takes a pointer as its receiver, and Value the value. Value is nil if only pointers have the method.
	Pointer, Value *Slot
}

// NewDraft starts a type.
func NewDraft(outline Outline) Draft {
	draft := Draft{
		value:   allocate(outline.Twin, outline.Name, outline),
		pointer: allocate(reflect.TypeFor[*byte](), "*"+outline.Name, outline),
	}
	if outline.Path != "" {
		draft.value.flags |= flagNamed
	}
	draft.value.pointerToThis = addOffset(unsafe.Pointer(draft.pointer))
	(*pointerType)(unsafe.Pointer(draft.pointer)).element = draft.value
	return draft
}

// allocate copies a twin's descriptor. The collector does not scan the copy, so whatever it points to is registered
// with the runtime or held by reflect's caches, both for ever.
func allocate(twin reflect.Type, name string, outline Outline) *header {
	fixed := fixedSize(twin.Kind())
	methodsOffset := unsafe.Sizeof(uncommon{})
	if twin.Kind() == reflect.Func {
		methodsOffset += uintptr(twin.NumIn()+twin.NumOut()) * word
	}
	memory := make([]uint64, (fixed+methodsOffset+uintptr(outline.Methods+1)*unsafe.Sizeof(methodEntry{}))/8)
	created := (*header)(unsafe.Pointer(&memory[0]))
	addOffset(unsafe.Pointer(created))
	copy(bytesOf(created, fixed), bytesOf(descriptor(twin), fixed))
	created.flags = created.flags&^(flagExtraStar|flagNamed) | flagUncommon
	created.hash, created.name, created.pointerToThis = rand.Uint32(), textOffset(name), 0
	*uncommonOf(created) = uncommon{path: textOffset(outline.Path), methodsOffset: uint32(methodsOffset)}
	return created
}

func fixedSize(kind reflect.Kind) uintptr { return unsafe.Sizeof(header{}) + kindWords[kind]*word }

func bytesOf(descriptor *header, size uintptr) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(descriptor)), size)
}

func uncommonOf(descriptor *header) *uncommon {
	return (*uncommon)(unsafe.Add(unsafe.Pointer(descriptor), fixedSize(reflect.Kind(descriptor.kind))))
}

// Type returns the type being made.
func (d Draft) Type() reflect.Type { return reflected(d.value) }

// Define gives the type the parts of its underlying type, which is neither a struct nor an interface.
func (d Draft) Define(underlying reflect.Type) {
	start, end := unsafe.Sizeof(header{}), fixedSize(underlying.Kind())
	copy(bytesOf(d.value, end)[start:], bytesOf(descriptor(underlying), end)[start:])
	if underlying.Kind() != reflect.Func {
		return
	}
	parts := slices.AppendSeq(slices.Collect(underlying.Ins()), underlying.Outs())
	first := unsafe.Add(unsafe.Pointer(uncommonOf(d.value)), unsafe.Sizeof(uncommon{}))
	for i, part := range parts {
		*(**header)(unsafe.Add(first, uintptr(i)*word)) = descriptor(part)
	}
}

// DefineStruct gives a struct its fields, which lie where its twin's do.
func (d Draft) DefineStruct(fields []reflect.StructField) {
	structure := (*structType)(unsafe.Pointer(d.value))
	defined, path := slices.Clone(structure.fields), ""
	for i, field := range fields {
		var flags byte
		if field.Anonymous {
			flags = nameEmbedded
		}
		defined[i].name, defined[i].typ = memberName(flags, field.Name, string(field.Tag), ""), descriptor(field.Type)
		path = cmp.Or(path, field.PkgPath)
	}
	kept := &structType{path: encodeName(0, path, "", ""), fields: defined}
	addOffset(unsafe.Pointer(kept))
	structure.path, structure.fields = kept.path, kept.fields
}

// DefineInterface gives an interface its methods.
func (d Draft) DefineInterface(methods []Method) {
	kept := &interfaceType{path: encodeName(0, "", "", "")}
	for _, method := range sorted(methods) {
		kept.methods = append(kept.methods, interfaceMethod{name: method.nameOffset(), typ: typeOffset(method.Type)})
	}
	addOffset(unsafe.Pointer(kept))
	defined := (*interfaceType)(unsafe.Pointer(d.value))
	defined.path, defined.methods = kept.path, kept.methods
}

// SetMethods gives the type, and the pointer to it, their method sets.
func (d Draft) SetMethods(methods []Method) {
	for _, method := range sorted(methods) {
		addMethod(d.pointer, method, method.Pointer, method.Pointer)
		switch {
		case method.Value == nil:
		case d.value.flags&flagDirect != 0:
			addMethod(d.value, method, method.Value, method.Value)
		default:
			addMethod(d.value, method, method.Pointer, method.Value)
		}
	}
}

func addMethod(owner *header, method Method, throughInterface, direct *Slot) {
	table := uncommonOf(owner)
	offset := uintptr(table.methodsOffset) + uintptr(table.methods)*unsafe.Sizeof(methodEntry{})
	*(*methodEntry)(unsafe.Add(unsafe.Pointer(table), offset)) = methodEntry{
		name: method.nameOffset(), typ: typeOffset(method.Type),
		interfaceCode: addOffset(throughInterface.code), code: addOffset(direct.code),
	}
	table.methods++
	if token.IsExported(method.Name) {
		table.exported++
	}
}

func (m Method) nameOffset() int32 {
	return addOffset(unsafe.Pointer(memberName(0, m.Name, "", m.Path)))
}

// sorted puts methods in the compiler's order, on which the runtime relies: exported ones first, then by name.
func sorted(methods []Method) []Method {
	key := func(method Method) string {
		if token.IsExported(method.Name) {
			return "0" + method.Name
		}
		return "1" + method.Name + " " + method.Path
	}
	return slices.SortedFunc(slices.Values(methods), func(a, b Method) int { return strings.Compare(key(a), key(b)) })
}
