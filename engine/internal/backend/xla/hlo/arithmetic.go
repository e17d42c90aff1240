package hlo

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// highest keeps a GPU from rounding a product's operands to tf32.
const highest = "precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]"

// Apply applies a StableHLO op of one operand, such as "tanh", to each value.
func (v Value) Apply(op string) Value { return v.function.op(v.Element, v.Shape, op, "", v) }

// As converts to another element type.
func (v Value) As(element Element) Value {
	if element == v.Element {
		return v
	}
	return v.function.op(element, v.Shape, "convert", "", v)
}

// elementwise broadcasts its operands as NumPy does.
func elementwise(element Element, op, details string, operands ...Value) Value {
	var shape []int
	for _, v := range operands {
		for len(shape) < len(v.Shape) {
			shape = slices.Insert(shape, 0, 1)
		}
		for i, size := range v.Shape {
			axis := len(shape) - len(v.Shape) + i
			shape[axis] = max(shape[axis], size)
		}
	}
	for i, v := range operands {
		operands[i] = v.Broadcast(shape...)
	}
	return operands[0].function.op(element, shape, op, details, operands...)
}

// With applies a StableHLO op of two operands, such as "maximum", to each pair of values.
func (v Value) With(op string, other Value) Value { return elementwise(v.Element, op, "", v, other) }

// Add is v + other.
func (v Value) Add(other Value) Value { return v.With("add", other) }

// Subtract is v − other.
func (v Value) Subtract(other Value) Value { return v.With("subtract", other) }

// Multiply is v × other.
func (v Value) Multiply(other Value) Value { return v.With("multiply", other) }

// Divide is v / other.
func (v Value) Divide(other Value) Value { return v.With("divide", other) }

// Plus is v + term.
func (v Value) Plus(term float32) Value { return v.Add(v.function.Float(term)) }

// Times is v × factor.
func (v Value) Times(factor float32) Value { return v.Multiply(v.function.Float(factor)) }

// Compare compares in a direction: EQ, NE, GE, GT, LE or LT.
func (v Value) Compare(direction string, other Value) Value {
	return elementwise(Bool, "compare", fmt.Sprintf("{comparison_direction = #stablehlo<comparison_direction %s>}", direction), v, other)
}

// Less is v < other.
func (v Value) Less(other Value) Value { return v.Compare("LT", other) }

// Choose takes yes where v is true, and no elsewhere.
func (v Value) Choose(yes, no Value) Value { return elementwise(yes.Element, "select", "", v, yes, no) }

// Sum adds up the last axis, which stays with a size of one.
func (v Value) Sum() Value { return v.reduce("add", v.function.Float(0)) }

// Max is the largest along the last axis, which stays with a size of one.
func (v Value) Max() Value { return v.reduce("maximum", v.function.Float(float32(math.Inf(-1)))) }

func (v Value) reduce(op string, start Value) Value {
	f, last := v.function, len(v.Shape)-1
	combine := f.region([]Value{start, start}, func(pair []Value) []Value { return []Value{pair[0].With(op, pair[1])} })
	return f.op(v.Element, v.Shape[:last], "reduce", fmt.Sprintf("(%s) {dimensions = %s}", combine, array([]int{last})), v, start).Column()
}

// Ranking is the indices along the last axis in order of falling value. Of equal values the lower index comes first.
func (v Value) Ranking() Value {
	f := v.function
	indices := f.Iota(v.Last()).Broadcast(v.Shape...)
	value, index := Value{Element: v.Element}, Value{Element: I32}
	before := f.region([]Value{value, value, index, index}, func(pairs []Value) []Value { return []Value{pairs[1].Less(pairs[0])} })
	sorted := f.alike(v, indices)
	f.write(sorted, "sort", fmt.Sprintf("(%s) {dimension = %d : i64, is_stable = true}", before, len(v.Shape)-1), v, indices)
	return sorted[1]
}

// Einsum is a product in full precision, with axes named as in "ti,oi->to". Each axis of an operand is also in the other, or the result, or both.
func Einsum(axes string, x, y Value) Value {
	operands, result, _ := strings.Cut(axes, "->")
	left, right, _ := strings.Cut(operands, ",")
	var batched, contracted [2][]int
	var order []rune // of the axes that dot_general gives: batched, then those of x alone, then those of y alone
	var shape []int
	for i, axis := range left {
		switch j := strings.IndexRune(right, axis); {
		case j >= 0 && strings.ContainsRune(result, axis):
			batched = [2][]int{append(batched[0], i), append(batched[1], j)}
			order, shape = append(order, axis), append(shape, x.Shape[i])
		case j >= 0:
			contracted = [2][]int{append(contracted[0], i), append(contracted[1], j)}
		}
	}
	sizes := slices.Concat(x.Shape, y.Shape)
	for i, axis := range left + right {
		if strings.Count(left+right, string(axis)) == 1 {
			order, shape = append(order, axis), append(shape, sizes[i])
		}
	}
	details := fmt.Sprintf("{dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [%s], rhs_batching_dimensions = [%s], "+
		"lhs_contracting_dimensions = [%s], rhs_contracting_dimensions = [%s]>, %s}",
		list(batched[0]), list(batched[1]), list(contracted[0]), list(contracted[1]), highest)
	var permutation []int
	for _, axis := range result {
		permutation = append(permutation, slices.Index(order, axis))
	}
	return x.function.op(F32, shape, "dot_general", details, x, y).Transpose(permutation...)
}

// Erf is the error function, which is in StableHLO's companion dialect.
func (v Value) Erf() Value {
	f := v.function
	result := f.value(v.Element, v.Shape)
	f.body = fmt.Appendf(f.body, "%s = \"chlo.erf\"(%s) : (%s) -> %[3]s\n", result.name, v.name, v.typeName())
	return result
}

// Convolve convolves x [height, width, in] with weight [out, size, size, in / groups] in full precision.
// It pads the top and the left with so many zeros, and the other sides as a result of 1 / stride the size needs.
func Convolve(x, weight Value, stride, pad int) Value {
	details := fmt.Sprintf("{dimension_numbers = #stablehlo.conv<[b, 0, 1, f]x[o, 0, 1, i]->[b, 0, 1, f]>, window_strides = %s, "+
		"padding = dense<[[%d, %d], [%[2]d, %[3]d]]> : tensor<2x2xi64>, feature_group_count = %d : i64, batch_group_count = 1 : i64, %s}",
		array([]int{stride, stride}), pad, weight.Shape[1]-stride-pad, x.Last()/weight.Last(), highest)
	shape := []int{1, x.Shape[0] / stride, x.Shape[1] / stride, weight.Shape[0]}
	return x.function.op(F32, shape, "convolution", details, x.Reshape(1, x.Shape[0], x.Shape[1], x.Last()), weight)
}
