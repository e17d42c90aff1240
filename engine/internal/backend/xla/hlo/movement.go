package hlo

import (
	"fmt"
	"slices"
)

// Last is the size of the last axis.
func (v Value) Last() int { return v.Shape[len(v.Shape)-1] }

// Reshape gives the same values another shape, in which one size may be -1 for whatever is left.
func (v Value) Reshape(shape ...int) Value {
	if rest := slices.Index(shape, -1); rest >= 0 {
		shape = slices.Clone(shape)
		shape[rest] = product(v.Shape) / -product(shape)
	}
	if slices.Equal(shape, v.Shape) {
		return v
	}
	return v.function.op(v.Element, shape, "reshape", "", v)
}

// Column adds a last axis of size one.
func (v Value) Column() Value { return v.Reshape(append(slices.Clone(v.Shape), 1)...) }

// Broadcast repeats v along new leading axes, and along its axes of size one.
func (v Value) Broadcast(shape ...int) Value {
	if slices.Equal(shape, v.Shape) {
		return v
	}
	axes := span(len(shape)-len(v.Shape), len(shape))
	return v.function.op(v.Element, shape, "broadcast_in_dim", fmt.Sprintf("{broadcast_dimensions = %s}", array(axes)), v)
}

// Transpose makes axis permutation[i] the result's axis i.
func (v Value) Transpose(permutation ...int) Value {
	if slices.IsSorted(permutation) {
		return v
	}
	shape := make([]int, len(permutation))
	for i, axis := range permutation {
		shape[i] = v.Shape[axis]
	}
	return v.function.op(v.Element, shape, "transpose", fmt.Sprintf("{permutation = %s}", array(permutation)), v)
}

// Slice keeps count entries of an axis, starting at from.
func (v Value) Slice(axis, from, count int) Value {
	starts, limits, shape := make([]int, len(v.Shape)), slices.Clone(v.Shape), slices.Clone(v.Shape)
	starts[axis], limits[axis], shape[axis] = from, from+count, count
	details := fmt.Sprintf("{start_indices = %s, limit_indices = %s, strides = %s}", array(starts), array(limits), array(slices.Repeat([]int{1}, len(shape))))
	return v.function.op(v.Element, shape, "slice", details, v)
}

// Concatenate joins tensors along an axis.
func Concatenate(axis int, parts ...Value) Value {
	shape := slices.Clone(parts[0].Shape)
	for _, part := range parts[1:] {
		shape[axis] += part.Shape[axis]
	}
	return parts[0].function.op(parts[0].Element, shape, "concatenate", fmt.Sprintf("{dimension = %d : i64}", axis), parts...)
}

// Take returns the rows at indices of any shape, a scalar too.
func (v Value) Take(indices Value) Value {
	rank, row := len(indices.Shape), v.Shape[1:]
	details := fmt.Sprintf("{dimension_numbers = #stablehlo.gather<offset_dims = [%s], collapsed_slice_dims = [0], start_index_map = [0], "+
		"index_vector_dim = %d>, slice_sizes = %s}", list(span(rank, rank+len(row))), rank, array(slices.Concat([]int{1}, row)))
	return v.function.op(v.Element, slices.Concat(indices.Shape, row), "gather", details, v, indices.Column())
}

// Put is the inverse of Take: it replaces the rows at indices. It drops a row whose index is out of range.
func (v Value) Put(indices, rows Value) Value {
	return v.scatter(indices, rows, func(_, value Value) Value { return value })
}

// AddAt is Put that adds each row to what is there.
func (v Value) AddAt(indices, rows Value) Value { return v.scatter(indices, rows, Value.Add) }

func (v Value) scatter(indices, rows Value, combine func(old, value Value) Value) Value {
	f, rank, scalar := v.function, len(indices.Shape), Value{Element: v.Element}
	replace := f.region([]Value{scalar, scalar}, func(pair []Value) []Value { return []Value{combine(pair[0], pair[1])} })
	details := fmt.Sprintf("(%s) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [%s], inserted_window_dims = [0], "+
		"scatter_dims_to_operand_dims = [0], index_vector_dim = %d>}", replace, list(span(rank, len(rows.Shape))), rank)
	return f.op(v.Element, v.Shape, "scatter", details, v, indices.Column(), rows)
}

// span is the numbers [from, to).
func span(from, to int) []int {
	var numbers []int
	for i := from; i < to; i++ {
		numbers = append(numbers, i)
	}
	return numbers
}

func product(shape []int) int {
	count := 1
	for _, size := range shape {
		count *= size
	}
	return count
}
