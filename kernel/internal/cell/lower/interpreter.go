package lower

import (
	"fmt"
	"io"
	"reflect"
	"sync"
	"unsafe"

	"github.com/traefik/yaegi/interp"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/forge"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/machine"
)

// checkpoint is a type to which lowered code converts its frame in order to poll for Stop: yaegi makes a conversion
// several times faster than a call.
type checkpoint *machine.Frame

// Converting a pointer to one of the offset types adds that offset. It is how unexported fields are reached, which
// package reflect would refuse to set.
var (
	offsetTypes sync.Map // uintptr to reflect.Type
	offsets     sync.Map // and back
)

func offsetType(offset uintptr) reflect.Type {
	known, ok := offsetTypes.Load(offset)
	if !ok {
		outline := forge.Outline{Name: fmt.Sprint("lower.Offset", offset), Path: "lower", Twin: reflect.TypeFor[unsafe.Pointer]()}
		made := forge.NewDraft(outline).Type()
		offsets.Store(made, offset)
		known, _ = offsetTypes.LoadOrStore(offset, made)
	}
	return known.(reflect.Type)
}

// interpret compiles the source of one function named F, which imports the symbols as package h.
// An interpreter for each function shares no state with code that is running, and is freed with the function.
func interpret(source string, symbols map[string]reflect.Value) (reflect.Value, error) {
	interpreter := interp.New(interp.Options{Stderr: io.Discard})
	err := interpreter.Use(interp.Exports{
		"h/h":                            symbols,
		"github.com/traefik/yaegi/yaegi": {"convert": reflect.ValueOf(converter)},
	})
	if err == nil {
		_, err = interpreter.Eval("package p\nimport \"h\"\n" + source)
	}
	return interpreter.Symbols("p")["p"]["F"], err
}

// interpretLater puts interpret off until the first call. An interpreter takes some 50 KB, and most of the functions
// that forward to a method, one for each receiver and each embedding type, are never called.
func interpretLater(source string, symbols map[string]reflect.Value) func(values) values {
	body := sync.OnceValue(func() func(values) values {
		function, err := interpret(source, symbols)
		if err != nil {
			panic(fmt.Errorf("the kernel cannot compile a call of this method: %w", err))
		}
		return forge.Body(function)
	})
	return func(arguments values) values { return body()(arguments) }
}

// converter is yaegi's hook for conversions. It returns nil for those that reflect does well.
func converter(from, to reflect.Type) func(source, destination reflect.Value) {
	switch {
	case to == reflect.TypeFor[checkpoint]():
		return func(source, _ reflect.Value) { (*machine.Frame)(source.UnsafePointer()).Poll() }
	case isPointer(from) && isPointer(to):
		found, _ := offsets.Load(to)
		offset, _ := found.(uintptr)
		return func(source, destination reflect.Value) {
			*(*unsafe.Pointer)(unsafe.Pointer(destination.UnsafeAddr())) = unsafe.Add(source.UnsafePointer(), offset)
		}
	case isSigned(from):
		return numberConverter(reflect.Value.Int, to)
	case isUnsigned(from):
		return numberConverter(reflect.Value.Uint, to)
	case isFloat(from):
		return numberConverter(reflect.Value.Float, to)
	}
	return nil
}

func numberConverter[Number int64 | uint64 | float64](read func(reflect.Value) Number, to reflect.Type) func(_, _ reflect.Value) {
	switch {
	case isSigned(to):
		return func(source, destination reflect.Value) { destination.SetInt(int64(read(source))) }
	case isUnsigned(to):
		return func(source, destination reflect.Value) { destination.SetUint(uint64(read(source))) }
	case to.Kind() == reflect.Float32: // rounded once
		return func(source, destination reflect.Value) { destination.SetFloat(float64(float32(read(source)))) }
	case to.Kind() == reflect.Float64:
		return func(source, destination reflect.Value) { destination.SetFloat(float64(read(source))) }
	}
	return nil
}

func isPointer(t reflect.Type) bool {
	return t.Kind() == reflect.Pointer || t.Kind() == reflect.UnsafePointer
}
func isSigned(t reflect.Type) bool   { return reflect.Int <= t.Kind() && t.Kind() <= reflect.Int64 }
func isUnsigned(t reflect.Type) bool { return reflect.Uint <= t.Kind() && t.Kind() <= reflect.Uintptr }
func isFloat(t reflect.Type) bool    { return t.Kind() == reflect.Float32 || t.Kind() == reflect.Float64 }
func isNumber(t reflect.Type) bool   { return reflect.Int <= t.Kind() && t.Kind() <= reflect.Complex128 }
func isBasic(t reflect.Type) bool {
	return t.Kind() <= reflect.Complex128 || t.Kind() == reflect.String
}
