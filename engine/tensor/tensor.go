// Package tensor holds immutable arrays of float32 on the host: what a model's logits, traces and weights are read as,
// and what patches are made of.
//
// Axes and indices may be negative, and then count from the end. Arithmetic broadcasts as NumPy's does.
// Methods run on the cpu backend's threads and vector code, and no result depends on the number of threads.
// Reductions add in float64 and round once. Misuse, such as shapes that do not fit or a result that is larger
// than memory, panics with an error that names the shapes; only the functions that touch files return errors.
package tensor

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/adopt"
	"github.com/dopplernb/dopplernb/engine/internal/host"
)

const (
	// maxValues turns a mistaken shape into an error on any machine.
	maxValues  = 1 << 32
	valueBytes = 4
)

// Tensor is an immutable, row-major array of float32. It is safe for concurrent use.
type Tensor struct {
	shape []int
	data  []float32
}

// New returns a tensor that holds a copy of data. With no shape it is a vector. One length may be -1, and is then inferred.
func New(data []float32, shape ...int) *Tensor {
	if len(shape) == 0 {
		shape = []int{len(data)}
	}
	return &Tensor{infer("New", len(data), shape), slices.Clone(data)}
}

func init() {
	adopt.Values = func(x any) []float32 { return x.(*Tensor).data }
	adopt.Tensor = func(data []float32, shape []int) any {
		if product(shape) != len(data) {
			fail("New", "%d values do not fill shape %v", len(data), shape)
		}
		return &Tensor{slices.Clone(shape), data}
	}
}

// Full returns a tensor that holds one value everywhere: Full(0, 3, 4) is a matrix of zeros.
// With no shape it is a scalar.
func Full(value float64, shape ...int) *Tensor {
	x := zeros("Full", shape)
	for i := range x.data {
		x.data[i] = float32(value)
	}
	return x
}

// Range returns the vector 0, 1, ... n-1.
func Range(n int) *Tensor {
	x := zeros("Range", []int{n})
	for i := range x.data {
		x.data[i] = float32(i)
	}
	return x
}

// Noise returns values drawn from the standard normal distribution. The same seed gives the same values.
func Noise(seed int, shape ...int) *Tensor {
	x := zeros("Noise", shape)
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	for i := range x.data {
		x.data[i] = float32(random.NormFloat64())
	}
	return x
}

// Shape returns the length of each axis.
func (x *Tensor) Shape() []int { return slices.Clone(x.shape) }

// Dim returns the length of one axis.
func (x *Tensor) Dim(axis int) int { return x.shape[x.axis("Dim", axis)] }

// Len returns the number of values.
func (x *Tensor) Len() int { return len(x.data) }

// Floats returns a copy of the values, in row-major order.
func (x *Tensor) Floats() []float32 {
	requireRoom("Floats", x.shape, valueBytes*len(x.data))
	return slices.Clone(x.data)
}

// At returns one value. It takes an index for each axis.
func (x *Tensor) At(indices ...int) float32 {
	if len(indices) != len(x.shape) {
		fail("At", "got %d indices for shape %v: give one for each axis, or use Select for a whole row", len(indices), x.shape)
	}
	offset := 0
	for axis, i := range indices {
		offset = offset*x.shape[axis] + x.index("At", axis, i)
	}
	return x.data[offset]
}

// Item returns the only value of a tensor that has just one, such as x.Sum().
func (x *Tensor) Item() float64 {
	if len(x.data) != 1 {
		fail("Item", "shape %v holds %d values, not one", x.shape, len(x.data))
	}
	return float64(x.data[0])
}

func fail(operation, format string, arguments ...any) {
	panic(fmt.Errorf("tensor: %s: %s", operation, fmt.Sprintf(format, arguments...)))
}

// count returns how many values a shape holds.
func count(shape []int) (int, error) {
	n := 1
	for _, length := range shape {
		if length < 0 {
			return 0, fmt.Errorf("shape %v has a negative length", shape)
		}
		// An empty axis counts as one here, so that no product of the other axes overflows either.
		if length > maxValues/n {
			return 0, fmt.Errorf("shape %v is past the limit of %d values", shape, maxValues)
		}
		n *= max(length, 1)
	}
	return product(shape), nil
}

func product(lengths []int) int {
	n := 1
	for _, length := range lengths {
		n *= length
	}
	return n
}

// checkRoom refuses a result that is sure not to fit, since running out of memory would end the process.
func checkRoom(shape []int, bytes int) error {
	const worthAsking = 1 << 20
	if bytes < worthAsking {
		return nil
	}
	return host.CheckMore(fmt.Sprint("a result of shape ", shape), int64(bytes))
}

func requireRoom(operation string, shape []int, bytes int) {
	if err := checkRoom(shape, bytes); err != nil {
		fail(operation, "%v", err)
	}
}

func zeros(operation string, shape []int) *Tensor {
	n, err := count(shape)
	if err == nil {
		err = checkRoom(shape, valueBytes*n)
	}
	if err != nil {
		fail(operation, "%v", err)
	}
	return &Tensor{slices.Clone(shape), make([]float32, n)}
}

// infer returns a copy of shape, with any -1 filled in so that it holds n values.
func infer(operation string, n int, shape []int) []int {
	result := slices.Clone(shape)
	unknown := slices.Index(shape, -1)
	if unknown >= 0 {
		result[unknown] = 1
	}
	if known, err := count(result); err == nil && unknown >= 0 && known > 0 {
		result[unknown] = n / known
	}
	if total, err := count(result); err != nil || total != n {
		fail(operation, "%d values do not fill shape %v", n, shape)
	}
	return result
}

// axis returns an axis counted from the front.
func (x *Tensor) axis(operation string, axis int) int {
	if axis < -len(x.shape) || axis >= len(x.shape) {
		fail(operation, "shape %v has no axis %d", x.shape, axis)
	}
	return fromFront(axis, len(x.shape))
}

// index returns an index along an axis, counted from the front.
func (x *Tensor) index(operation string, axis, i int) int {
	if i < -x.shape[axis] || i >= x.shape[axis] {
		fail(operation, "index %d is out of range for axis %d of shape %v", i, axis, x.shape)
	}
	return fromFront(i, x.shape[axis])
}

func fromFront(i, length int) int {
	if i < 0 {
		return i + length
	}
	return i
}

// around views x as [outer, length, inner], where length is that of axis.
func (x *Tensor) around(axis int) (outer, length, inner int) {
	return product(x.shape[:axis]), x.shape[axis], product(x.shape[axis+1:])
}

// resized returns x's shape with another length for one axis.
func (x *Tensor) resized(axis, length int) []int {
	shape := x.Shape()
	shape[axis] = length
	return shape
}
