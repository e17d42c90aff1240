package tensor

import (
	"runtime"
	"slices"
	"sync"
)

// productsPerThread is about the least work that repays starting a goroutine.
const productsPerThread = 1 << 16

// MatMul returns the matrix product [..., m, k] × [..., k, n] = [..., m, n], as NumPy's @ does: leading axes broadcast,
// a vector on the left is a row and one on the right is a column, so two vectors give their dot product.
func (x *Tensor) MatMul(y *Tensor) *Tensor {
	if len(x.shape) == 0 || len(operand("MatMul", y).shape) == 0 {
		fail("MatMul", "shapes %v and %v: a scalar has no matrix product, use Mul", x.shape, y.shape)
	}
	left, right := x, y
	var kept []int // m and n, where they were given
	if len(x.shape) == 1 {
		left = x.Unsqueeze(0)
	} else {
		kept = append(kept, x.Dim(-2))
	}
	if len(y.shape) == 1 {
		right = y.Unsqueeze(-1)
	} else {
		kept = append(kept, y.Dim(-1))
	}
	m, k, n := left.Dim(-2), left.Dim(-1), right.Dim(-1)
	leftBatch, rightBatch := left.shape[:len(left.shape)-2], right.shape[:len(right.shape)-2]
	batch, ok := broadcast(leftBatch, rightBatch)
	if !ok || right.Dim(-2) != k {
		fail("MatMul", "shapes %v and %v do not fit [..., m, k] and [..., k, n]", x.shape, y.shape)
	}
	result := zeros("MatMul", slices.Concat(batch, kept))
	if len(result.data) == 0 {
		return result
	}
	leftSteps, rightSteps := strides(leftBatch, batch), strides(rightBatch, batch)
	inParallel(len(result.data)/n, k*n, func(from, to int) {
		sums := make([]float64, n)
		for row := from; row < to; row++ {
			a := left.data[(offset(row/m, batch, leftSteps)*m+row%m)*k:][:k]
			rowProduct(sums, a, right.data[offset(row/m, batch, rightSteps)*k*n:])
			for j, sum := range sums {
				result.data[row*n+j] = float32(sum)
			}
		}
	})
	return result
}

// rowProduct sets sums [n] to the product of row [k] and matrix [k, n].
func rowProduct(sums []float64, row, matrix []float32) {
	clear(sums)
	for i, a := range row {
		for j, b := range matrix[i*len(sums):][:len(sums)] {
			sums[j] += float64(a) * float64(b)
		}
	}
}

// inParallel shares n items, each of this cost, among the processors.
func inParallel(n, cost int, work func(from, to int)) {
	threads := min(runtime.GOMAXPROCS(0), n, n*cost/productsPerThread+1)
	var group sync.WaitGroup
	for t := range threads {
		group.Go(func() { work(n*t/threads, n*(t+1)/threads) })
	}
	group.Wait()
}
