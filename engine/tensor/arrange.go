package tensor

import (
	"fmt"
	"slices"
)

// Reshape returns the same values in another shape. One length may be -1, and is then inferred.
func (x *Tensor) Reshape(shape ...int) *Tensor {
	return &Tensor{infer(fmt.Sprint("Reshape of ", x.shape), len(x.data), shape), x.data}
}

// Unsqueeze inserts an axis of length one, so that x broadcasts along it: x.Div(x.Norm(-1).Unsqueeze(-1)).
func (x *Tensor) Unsqueeze(axis int) *Tensor {
	if axis < -len(x.shape)-1 || axis > len(x.shape) {
		fail("Unsqueeze", "shape %v has no place for a new axis %d", x.shape, axis)
	}
	return &Tensor{slices.Insert(x.Shape(), fromFront(axis, len(x.shape)+1), 1), x.data}
}

// Transpose swaps two axes.
func (x *Tensor) Transpose(a, b int) *Tensor {
	return x.swap("Transpose", x.axis("Transpose", a), x.axis("Transpose", b))
}

// Select returns entry i along an axis, and drops that axis: x.Select(0, -1) is a matrix's last row.
func (x *Tensor) Select(axis, i int) *Tensor {
	axis = x.axis("Select", axis)
	result := x.take("Select", axis, []int{i})
	result.shape = slices.Delete(result.shape, axis, axis+1)
	return result
}

// Take returns the entries with these indices along an axis, in the order given.
func (x *Tensor) Take(axis int, indices []int) *Tensor {
	return x.take("Take", x.axis("Take", axis), indices)
}

// Slice returns the entries from one index up to, but without, another along an axis.
func (x *Tensor) Slice(axis, from, to int) *Tensor {
	axis = x.axis("Slice", axis)
	start, end := fromFront(from, x.shape[axis]), fromFront(to, x.shape[axis])
	if start < 0 || end < start || end > x.shape[axis] {
		fail("Slice", "%d:%d is out of range for axis %d of shape %v", from, to, axis, x.shape)
	}
	result := zeros("Slice", x.resized(axis, end-start))
	copyAlong(axis, end-start, result, 0, x, start)
	return result
}

// Put returns x with entry i along an axis replaced by y, a *Tensor or a number that broadcasts to the shape of
// x.Select(axis, i). For x of shape [tokens, heads, size], x.Put(1, 9, 0) zeroes head 9.
func (x *Tensor) Put(axis, i int, y any) *Tensor {
	axis = x.axis("Put", axis)
	i = x.index("Put", axis, i)
	entry, shape := operand("Put", y), slices.Delete(x.Shape(), axis, axis+1)
	if joint, ok := broadcast(shape, entry.shape); !ok || !slices.Equal(joint, shape) {
		fail("Put", "shape %v does not broadcast to %v, an entry along axis %d of %v", entry.shape, shape, axis, x.shape)
	}
	return x.Splice(axis, i, entry.strided("Put", shape, strides(entry.shape, shape)).Unsqueeze(axis))
}

// Splice returns x with y written over it along an axis, starting at an index. Their other axes must be equal.
func (x *Tensor) Splice(axis, from int, y *Tensor) *Tensor {
	axis = x.axis("Splice", axis)
	x.requireAligned("Splice", axis, y)
	start := fromFront(from, x.shape[axis])
	if start < 0 || start > x.shape[axis]-y.shape[axis] {
		fail("Splice", "shape %v does not fit at index %d of axis %d of %v", y.shape, from, axis, x.shape)
	}
	result := &Tensor{x.shape, x.Floats()}
	copyAlong(axis, y.shape[axis], result, start, y, 0)
	return result
}

// Concat joins tensors along an axis that they have. Their other axes must be equal.
func Concat(axis int, parts ...*Tensor) *Tensor {
	first := firstOf("Concat", parts)
	axis = first.axis("Concat", axis)
	length := 0
	for _, part := range parts {
		first.requireAligned("Concat", axis, part)
		length += part.shape[axis]
	}
	result, start := zeros("Concat", first.resized(axis, length)), 0
	for _, part := range parts {
		copyAlong(axis, part.shape[axis], result, start, part, 0)
		start += part.shape[axis]
	}
	return result
}

// Stack joins tensors of one shape along a new first axis.
func Stack(parts ...*Tensor) *Tensor {
	first := firstOf("Stack", parts)
	result := zeros("Stack", slices.Insert(first.Shape(), 0, len(parts)))
	for i, part := range parts {
		if !slices.Equal(operand("Stack", part).shape, first.shape) {
			fail("Stack", "tensor %d has shape %v, but the first has %v", i, part.shape, first.shape)
		}
		copy(result.data[i*len(part.data):], part.data)
	}
	return result
}

func firstOf(operation string, parts []*Tensor) *Tensor {
	if len(parts) == 0 {
		fail(operation, "got no tensors")
	}
	return operand(operation, parts[0])
}

func (x *Tensor) requireAligned(operation string, axis int, y *Tensor) {
	if len(operand(operation, y).shape) != len(x.shape) || !slices.Equal(y.resized(axis, 0), x.resized(axis, 0)) {
		fail(operation, "shapes %v and %v must be equal but for axis %d", x.shape, y.shape, axis)
	}
}

func (x *Tensor) take(operation string, axis int, indices []int) *Tensor {
	result := zeros(operation, x.resized(axis, len(indices)))
	for _, i := range indices {
		x.index(operation, axis, i)
	}
	if len(result.data) == 0 {
		return result
	}
	outer, length, inner := x.around(axis)
	each(outer*len(indices), inner, func(to int) {
		from := to/len(indices)*length + fromFront(indices[to%len(indices)], length)
		copy(result.data[to*inner:], x.data[from*inner:][:inner])
	})
	return result
}

// copyAlong copies n entries along an axis between tensors whose other axes are equal.
func copyAlong(axis, n int, target *Tensor, to int, source *Tensor, from int) {
	outer, length, inner := source.around(axis)
	each(outer, n*inner, func(o int) {
		copy(target.data[(o*target.shape[axis]+to)*inner:], source.data[(o*length+from)*inner:][:n*inner])
	})
}
