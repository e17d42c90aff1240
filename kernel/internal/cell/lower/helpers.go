package lower

import (
	"fmt"
	"go/types"
	"reflect"
	"unicode/utf8"
	"unsafe"

	"golang.org/x/tools/go/ssa"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/forge"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/machine"
)

// helped writes the instructions that compiled helpers carry out.
func (f *function) helped(instruction ssa.Instruction) {
	switch in := instruction.(type) {
	case *ssa.MakeClosure:
		code, typ := f.code(in.Fn.(*ssa.Function)), f.result(in).typ
		f.help(in, func(captured values) values { return values{code.Func(typ, captured)} }, f.operands(in.Bindings...)...)
	case *ssa.MakeSlice:
		f.help(in, makeSlice(f.result(in).typ), f.operands(in.Len, in.Cap)...)
	case *ssa.MakeMap:
		typ := f.result(in).typ
		f.help(in, func(values) values { return values{reflect.MakeMap(typ)} })
	case *ssa.MakeChan:
		f.help(in, makeChannel(f.result(in).typ), f.operand(in.Size))
	case *ssa.Slice:
		f.slice(in)
	case *ssa.SliceToArrayPointer:
		f.help(in, arrayPointer(f.result(in).typ), f.operand(in.X))
	case *ssa.Lookup:
		f.help(in, lookUp(f.result(in).typ, len(f.results(in))), f.operands(in.X, in.Index)...)
	case *ssa.MapUpdate:
		f.help(nil, func(in values) values {
			in[0].SetMapIndex(in[1], in[2])
			return nil
		}, f.operands(in.Map, in.Key, in.Value)...)
	case *ssa.Range:
		f.values[in] = []operand{f.declare(reflect.TypeFor[*iterator]())}
		f.help(in, func(in values) values { return values{reflect.ValueOf(newIterator(in[0]))} }, f.operand(in.X))
	case *ssa.Next:
		f.help(in, next(operandTypes(f.results(in))), f.operand(in.Iter))
	case *ssa.TypeAssert:
		f.help(in, typeAssert(&f.versions, f.result(in).typ, in.CommaOk), f.operand(in.X))
	case *ssa.Send:
		f.help(nil, send, f.operands(in.Chan, in.X)...)
	case *ssa.Select:
		f.selection(in)
	default:
		refuse(f.position, "the kernel cannot compile this operation: %s", instruction)
	}
}

func integer(value reflect.Value) int {
	if value.CanInt() {
		return int(value.Int())
	}
	return int(value.Uint())
}

// Each of these provokes the runtime's own error, so that its type and text are the ones that Go programs get.

func panicNil()                    { _ = *nowhere }
func panicShift()                  { _ = 1 << minusOne }
func panicIndex(index, length int) { _ = make([]struct{}, length)[index] }

var (
	nowhere  *int
	minusOne = -1
)

// runtimeError is for the errors that only compiled code can provoke.
type runtimeError string

func (e runtimeError) Error() string { return string(e) }
func (runtimeError) RuntimeError()   {}

func makeSlice(typ reflect.Type) helper {
	return func(in values) values {
		checked := make([]struct{}, integer(in[0]), integer(in[1]))
		return values{reflect.MakeSlice(typ, len(checked), cap(checked))}
	}
}

func makeChannel(typ reflect.Type) helper {
	both := reflect.ChanOf(reflect.BothDir, typ.Elem())
	return func(in values) values {
		if integer(in[0]) < 0 {
			panic(runtimeError("makechan: size out of range"))
		}
		return values{forge.Cast(reflect.MakeChan(both, integer(in[0])), typ)}
	}
}

func (f *function) slice(in *ssa.Slice) {
	arguments, result := f.operands(in.X), f.result(in).typ
	if arguments[0].typ.Kind() == reflect.Pointer {
		f.checkNil(in.X)
	}
	var given []int // which of low, high and max each further argument is
	for i, bound := range []ssa.Value{in.Low, in.High, in.Max} {
		if bound != nil {
			given, arguments = append(given, i), append(arguments, f.operand(bound))
		}
	}
	full := in.Max != nil
	f.help(in, func(in values) values {
		whole := reflect.Indirect(in[0])
		bounds := [3]int{0, whole.Len()}
		for i, which := range given {
			bounds[which] = integer(in[1+i])
		}
		low, high, limit := bounds[0], bounds[1], bounds[2]
		switch {
		case whole.Kind() == reflect.String:
			return values{reflect.ValueOf(whole.String()[low:high]).Convert(result)}
		case full:
			_ = make([]struct{}, whole.Cap())[low:high:limit]
			return values{whole.Slice3(low, high, limit)}
		case whole.Kind() == reflect.Array && high > whole.Len():
			panic(runtimeError(fmt.Sprintf("runtime error: slice bounds out of range [:%d] with length %d", high, whole.Len())))
		}
		_ = make([]struct{}, whole.Cap())[low:high]
		return values{whole.Slice(low, high)}
	}, arguments...)
}

func arrayPointer(typ reflect.Type) helper {
	return func(in values) values {
		if have, need := in[0].Len(), typ.Elem().Len(); have < need {
			const format = "runtime error: cannot convert slice with length %d to array or pointer to array with length %d"
			panic(runtimeError(fmt.Sprintf(format, have, need)))
		}
		return values{reflect.NewAt(typ.Elem(), in[0].UnsafePointer())}
	}
}

// convertText converts to or from a string. Package reflect refuses slices of named bytes and runes.
func convertText(to reflect.Type) helper {
	plain := func(typ reflect.Type) reflect.Type {
		switch {
		case typ.Kind() != reflect.Slice:
			return typ
		case typ.Elem().Kind() == reflect.Uint8:
			return reflect.TypeFor[[]byte]()
		}
		return reflect.TypeFor[[]rune]()
	}
	return func(in values) values {
		return values{forge.Cast(forge.Cast(in[0], plain(in[0].Type())).Convert(plain(to)), to)}
	}
}

func lookUp(element reflect.Type, results int) helper {
	return func(in values) values {
		value := in[0].MapIndex(in[1])
		found := value.IsValid()
		if !found {
			value = reflect.Zero(element)
		}
		return values{value, reflect.ValueOf(found)}[:results]
	}
}

// iterator is the state of a loop over a map or a string.
type iterator struct {
	entries *reflect.MapIter
	text    string
	offset  int
}

func newIterator(over reflect.Value) *iterator {
	if over.Kind() == reflect.Map {
		return &iterator{entries: over.MapRange()}
	}
	return &iterator{text: over.String()}
}

func next(results []reflect.Type) helper {
	return func(in values) values {
		var key, value reflect.Value
		switch it := (*iterator)(in[0].UnsafePointer()); {
		case it.entries != nil && it.entries.Next():
			key, value = it.entries.Key(), it.entries.Value()
		case it.offset < len(it.text):
			character, size := utf8.DecodeRuneInString(it.text[it.offset:])
			key, value = reflect.ValueOf(it.offset), reflect.ValueOf(character)
			it.offset += size
		}
		out := values{reflect.ValueOf(key.IsValid()), key, value}
		for i, typ := range results {
			if !out[i].IsValid() || !out[i].Type().AssignableTo(typ) { // the end, or a part that the loop leaves out
				out[i] = reflect.Zero(typ)
			}
		}
		return out
	}
}

func typeAssert(versions *versions, target reflect.Type, commaOK bool) helper {
	return func(in values) values {
		value, ok := versions.assert(in[0], target)
		switch {
		case commaOK:
			return values{value, reflect.ValueOf(ok)}
		case !ok:
			panic(runtimeError("interface conversion: " + mismatch(in[0], target)))
		}
		return values{value}
	}
}

func mismatch(boxed reflect.Value, target reflect.Type) string {
	switch {
	case boxed.IsNil() && target.Kind() == reflect.Interface:
		return fmt.Sprintf("interface is nil, not %s", target)
	case boxed.IsNil():
		return fmt.Sprintf("%s is nil, not %s", boxed.Type(), target)
	}
	held := boxed.Elem().Type()
	if target.Kind() == reflect.Interface {
		for method := range target.Methods() {
			if found, ok := held.MethodByName(method.Name); !ok || reflect.Zero(held).Method(found.Index).Type() != method.Type {
				return fmt.Sprintf("%s is not %s: missing method %s", held, target, method.Name)
			}
		}
	}
	text := fmt.Sprintf("%s is %s, not %s", boxed.Type(), held, target)
	if held.String() == target.String() {
		text += " (types from different scopes)"
	}
	return text
}

func send(in values) values {
	if !in[0].TrySend(in[1]) {
		machine.Select([]reflect.SelectCase{{Dir: reflect.SelectSend, Chan: in[0], Send: in[1]}})
	}
	return nil
}

func receive(results int) helper {
	return func(in values) values {
		value, ok := in[0].TryRecv()
		if !value.IsValid() {
			_, value, ok = machine.Select([]reflect.SelectCase{{Dir: reflect.SelectRecv, Chan: in[0]}})
		}
		return values{value, reflect.ValueOf(ok)}[:results]
	}
}

// selection writes a select. Its results are the chosen case, whether a value came, and a value for each receiving case.
func (f *function) selection(in *ssa.Select) {
	var arguments []operand
	var sends []bool
	for _, state := range in.States {
		sends, arguments = append(sends, state.Dir == types.SendOnly), append(arguments, f.operand(state.Chan))
		if state.Send != nil {
			arguments = append(arguments, f.operand(state.Send))
		}
	}
	blocking := in.Blocking
	f.help(in, func(in values) values {
		cases := make([]reflect.SelectCase, len(sends), len(sends)+1)
		for i := range cases {
			cases[i], in = reflect.SelectCase{Dir: reflect.SelectRecv, Chan: in[0]}, in[1:]
			if sends[i] {
				cases[i].Dir, cases[i].Send, in = reflect.SelectSend, in[0], in[1:]
			}
		}
		choose := machine.Select
		if !blocking {
			choose, cases = reflect.Select, append(cases, reflect.SelectCase{Dir: reflect.SelectDefault})
		}
		chosen, received, ok := choose(cases)
		if chosen == len(sends) {
			chosen = -1
		}
		out := values{reflect.ValueOf(chosen), reflect.ValueOf(ok)}
		for i, sending := range sends {
			if i == chosen && !sending {
				out = append(out, received)
			} else if !sending {
				out = append(out, reflect.Zero(cases[i].Chan.Type().Elem()))
			}
		}
		return out
	}, arguments...)
}

func pointerTo(typ reflect.Type, address unsafe.Pointer) values {
	return values{forge.Cast(reflect.ValueOf(address), typ)}
}
