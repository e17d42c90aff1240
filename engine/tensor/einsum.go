package tensor

import (
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
)

// Einsum multiplies tensors and sums over the axes that the result lacks, as NumPy's einsum does:
// Einsum("thd,hdw->thw", z, w) gives each head's output. Each axis is one letter, which has one length throughout,
// and "..." stands for axes that broadcast. With no arrow, the result has the letters that occur once, in
// alphabetical order. It runs as matrix products, two tensors at a time, the smallest product first.
func Einsum(formula string, operands ...*Tensor) *Tensor {
	f := parseFormula(formula, operands)
	var factors []factor
	for i, x := range operands {
		factors = append(factors, f.factor(x, f.inputs[i]))
	}
	for len(factors) > 1 {
		i, j := f.smallestPair(factors)
		factors[i] = f.contract(factors[i], factors[j], f.neededBeyond(factors, i, j))
		factors = slices.Delete(factors, j, j+1)
	}
	return f.arrange(f.sumTo(factors[0], f.output), f.output)
}

// factor is a tensor with a different label for each axis.
type factor struct {
	*Tensor
	labels []label
}

// factor takes the diagonal where a letter is repeated, and drops the axes that only broadcast.
func (f *formula) factor(x *Tensor, labels []label) factor {
	var kept []label
	var steps []int
	for axis, step := range strides(x.shape, x.shape) {
		l := labels[axis]
		if earlier := slices.Index(kept, l); earlier >= 0 {
			steps[earlier] += step
		} else if x.shape[axis] == f.lengths[l] {
			kept = append(kept, l)
			steps = append(steps, step)
		}
	}
	shape := f.shape(kept)
	if product(shape) == len(x.data) {
		return factor{&Tensor{shape, x.data}, kept}
	}
	return factor{x.strided(f.operation, shape, steps), kept}
}

// neededBeyond returns the labels of the result and of all factors but two.
func (f *formula) neededBeyond(factors []factor, i, j int) []label {
	needed := slices.Clone(f.output)
	for k, other := range factors {
		if k != i && k != j {
			needed = append(needed, other.labels...)
		}
	}
	return needed
}

// smallestPair returns the two factors whose product has the fewest values, in their order.
func (f *formula) smallestPair(factors []factor) (first, second int) {
	first, second = 0, 1
	least := math.Inf(1)
	for j, b := range factors {
		for i, a := range factors[:j] {
			both := slices.Concat(a.labels, without(b.labels, a.labels))
			size := 1.0 // an int could overflow
			for _, l := range within(both, f.neededBeyond(factors, i, j)) {
				size *= float64(f.lengths[l])
			}
			if size < least {
				first, second, least = i, j, size
			}
		}
	}
	return first, second
}

// contract multiplies two factors, and sums over the axes that are not needed later.
func (f *formula) contract(a, b factor, needed []label) factor {
	a = f.sumTo(a, slices.Concat(needed, b.labels))
	b = f.sumTo(b, slices.Concat(needed, a.labels))
	shared := within(a.labels, b.labels)
	batch, summed := within(shared, needed), without(shared, needed)
	rows, columns := without(a.labels, shared), without(b.labels, shared)
	left := f.matrices(a, batch, rows, summed)     // [batch..., m, k]
	right := f.matrices(b, batch, summed, columns) // [batch..., k, n]
	var result *Tensor
	if len(summed) == 0 {
		result = left.combine(f.operation, vector.Multiply, right)
	} else {
		result = left.matMul(f.operation, right)
	}
	labels := slices.Concat(batch, rows, columns)
	return factor{&Tensor{f.shape(labels), result.data}, labels}
}

// sumTo sums over all axes but those to keep.
func (f *formula) sumTo(x factor, keep []label) factor {
	summed := without(x.labels, keep)
	if len(summed) == 0 {
		return x
	}
	return factor{x.reduce(f.operation, x.axes(summed), sum), within(x.labels, keep)}
}

// matrices arranges a factor as [batch..., rows, columns].
func (f *formula) matrices(x factor, batch, rows, columns []label) *Tensor {
	shape := append(f.shape(batch), product(f.shape(rows)), product(f.shape(columns)))
	return &Tensor{shape, f.arrange(x, slices.Concat(batch, rows, columns)).data}
}

func (f *formula) arrange(x factor, order []label) *Tensor {
	return x.permute(f.operation, x.axes(order))
}

func (x factor) axes(labels []label) []int {
	axes := make([]int, len(labels))
	for i, l := range labels {
		axes[i] = slices.Index(x.labels, l)
	}
	return axes
}

func without(labels, others []label) []label {
	return slices.DeleteFunc(slices.Clone(labels), func(l label) bool { return slices.Contains(others, l) })
}

func within(labels, others []label) []label { return without(labels, without(labels, others)) }
