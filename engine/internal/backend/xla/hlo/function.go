// Package hlo writes one StableHLO function as text. It works out the types of results, and leaves checking them to the compiler.
package hlo

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// Element is the type of a tensor's values.
type Element string

// The element types.
const (
	F32  Element = "f32"
	F16  Element = "f16"
	BF16 Element = "bf16"
	I32  Element = "i32"
	Bool Element = "i1"
)

// Value is a tensor in a function.
type Value struct {
	Element Element
	Shape   []int

	function *Function
	name     string
}

func (v Value) typeName() string {
	var text strings.Builder
	for _, size := range v.Shape {
		fmt.Fprintf(&text, "%dx", size)
	}
	return fmt.Sprintf("tensor<%s%s>", &text, v.Element)
}

func (v Value) valueName() string   { return v.name }
func (v Value) declaration() string { return v.name + ": " + v.typeName() }

// Function is a program's main function. Its zero value is empty.
type Function struct {
	parameters, results []Value
	overwrites          map[string]int // the result that takes a parameter's memory
	body                []byte
	values              int
}

func (f *Function) value(element Element, shape []int) Value {
	f.values++
	return Value{Element: element, Shape: slices.Clone(shape), function: f, name: fmt.Sprintf("%%v%d", f.values)}
}

// Parameter adds a parameter.
func (f *Function) Parameter(element Element, shape ...int) Value {
	f.parameters = append(f.parameters, f.value(element, shape))
	return f.parameters[len(f.parameters)-1]
}

// Result adds a result.
func (f *Function) Result(v Value) { f.results = append(f.results, v) }

// Overwrite adds a result that takes the memory of a parameter, which the caller must donate.
func (f *Function) Overwrite(parameter, v Value) {
	if f.overwrites == nil {
		f.overwrites = map[string]int{}
	}
	f.overwrites[parameter.name] = len(f.results)
	f.Result(v)
}

// Module returns the text of the whole program.
func (f *Function) Module() string {
	parameters := join(f.parameters, func(v Value) string {
		if result, ok := f.overwrites[v.name]; ok {
			return fmt.Sprintf("%s {tf.aliasing_output = %d : i32}", v.declaration(), result)
		}
		return v.declaration()
	})
	types := join(f.results, Value.typeName)
	return fmt.Sprintf("module {\nfunc.func @main(%s) -> (%s) {\n%sreturn %s : %s\n}\n}\n",
		parameters, types, f.body, join(f.results, Value.valueName), types)
}

// write adds an op that defines results. details holds its regions and attributes.
func (f *Function) write(results []Value, op, details string, operands ...Value) {
	if len(results) > 0 {
		f.body = fmt.Appendf(f.body, "%s = ", join(results, Value.valueName))
	}
	f.body = fmt.Appendf(f.body, "\"stablehlo.%s\"(%s) %s : (%s) -> (%s)\n",
		op, join(operands, Value.valueName), details, join(operands, Value.typeName), join(results, Value.typeName))
}

// op adds an op with one result.
func (f *Function) op(element Element, shape []int, op, details string, operands ...Value) Value {
	result := f.value(element, shape)
	f.write([]Value{result}, op, details, operands...)
	return result
}

// alike returns new values of the same types.
func (f *Function) alike(values ...Value) []Value {
	fresh := make([]Value, len(values))
	for i, v := range values {
		fresh[i] = f.value(v.Element, v.Shape)
	}
	return fresh
}

// region returns the text of a block whose arguments have the types of like.
func (f *Function) region(like []Value, build func(arguments []Value) []Value) string {
	outer, arguments := f.body, f.alike(like...)
	f.body = fmt.Appendf(nil, "{\n^bb0(%s):\n", join(arguments, Value.declaration))
	f.write(nil, "return", "", build(arguments)...)
	text := string(f.body) + "}"
	f.body = outer
	return text
}

// Floats adds a constant vector.
func (f *Function) Floats(values []float32) Value {
	return f.constant(F32, []int{len(values)}, "["+join(values, bits)+"]")
}

// Ints adds a constant vector.
func (f *Function) Ints(values []int) Value {
	return f.constant(I32, []int{len(values)}, "["+list(values)+"]")
}

// Float adds a constant scalar.
func (f *Function) Float(value float32) Value { return f.constant(F32, nil, bits(value)) }

// Int adds a constant scalar.
func (f *Function) Int(value int) Value { return f.constant(I32, nil, fmt.Sprint(value)) }

func (f *Function) constant(element Element, shape []int, text string) Value {
	typeName := Value{Element: element, Shape: shape}.typeName()
	return f.op(element, shape, "constant", fmt.Sprintf("{value = dense<%s> : %s}", text, typeName))
}

// Iota adds the numbers below count.
func (f *Function) Iota(count int) Value {
	return f.op(I32, []int{count}, "iota", "{iota_dimension = 0 : i64}")
}

// Loop runs step for each index below count, which is a scalar, and returns what its last turn carried on.
func (f *Function) Loop(count Value, carried []Value, step func(index Value, carried []Value) []Value) []Value {
	start := append([]Value{f.Int(0)}, carried...)
	condition := f.region(start, func(state []Value) []Value { return []Value{state[0].Less(count)} })
	body := f.region(start, func(state []Value) []Value {
		return append([]Value{state[0].Add(f.Int(1))}, step(state[0], state[1:])...)
	})
	results := f.alike(start...)
	f.write(results, "while", fmt.Sprintf("(%s, %s)", condition, body), start...)
	return results[1:]
}

// bits spells a float exactly, NaN and infinities too.
func bits(value float32) string { return fmt.Sprintf("0x%08X", math.Float32bits(value)) }

func list(values []int) string {
	return join(values, func(value int) string { return fmt.Sprint(value) })
}

func array(values []int) string {
	if len(values) == 0 {
		return "array<i64>"
	}
	return "array<i64: " + list(values) + ">"
}

func join[T any](items []T, spell func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = spell(item)
	}
	return strings.Join(texts, ", ")
}
