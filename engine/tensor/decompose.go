package tensor

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// SVD returns the singular value decomposition of a matrix [m, n]: u [m, r], s [r] and vt [r, n], where r is the
// lesser of m and n, so that u.Mul(s).MatMul(vt) is x. The largest of s comes first. Signs are such that the largest
// magnitude in each row of vt is positive.
func (x *Tensor) SVD() (u, s, vt *Tensor) {
	svd := factorize("SVD", x.dense("SVD"), mat.SVDThin)
	var left, right mat.Dense
	svd.UTo(&left)
	svd.VTo(&right)
	settleSigns(&right, &left)
	return fromMatrix("SVD", &left), FromFloats(svd.Values(nil)), fromMatrix("SVD", right.T())
}

// LeastSquares returns the w for which x.MatMul(w) is nearest to y, as for a linear probe. x is [examples, features],
// and y is [examples] or [examples, targets]. Where several fit alike, it gives the shortest, and features that depend
// on each other but for the rounding of float32 count as dependent. For an intercept, give x a column of ones.
func (x *Tensor) LeastSquares(y *Tensor) *Tensor {
	const operation = "LeastSquares"
	axes := len(operand(operation, y).shape)
	if len(x.shape) != 2 || axes < 1 || axes > 2 || y.shape[0] != x.shape[0] {
		fail(operation, "shapes %v and %v do not fit [examples, features] and [examples] or [examples, targets]",
			x.shape, y.shape)
	}
	shape := y.resized(0, x.shape[1])
	result := zeros(operation, shape)
	requireRoom(operation, shape, float64Bytes*len(result.data))
	if axes == 1 {
		y = y.Unsqueeze(-1)
	}
	features, targets := x.dense(operation), y.dense(operation)
	svd := factorize(operation, features, mat.SVDThin)
	values := svd.Values(nil)
	// Rounding x moves no singular value by more than half of this. A limit that grew with the number of examples,
	// as is usual, would in float32 drop the real directions beside a residual stream's few huge ones.
	noise := 0x1p-23 * floats.Norm(values, 2)
	rank := floats.Count(func(v float64) bool { return v > noise }, values)
	if rank == 0 {
		return result
	}
	var solution mat.Dense
	svd.SolveTo(&solution, targets, rank)
	fill(result, &solution)
	return result
}

// PCA returns the first k principal components of a matrix [examples, features]: the centred examples' scores
// [examples, k] along the components [k, features], and the share of the variance [k] that each has explained.
// The components have length one, and signs as in SVD.
func (x *Tensor) PCA(k int) (scores, components, explained *Tensor) {
	centred := x.dense("PCA")
	examples, features := centred.Dims()
	if k < 1 || k > min(examples, features) {
		fail("PCA", "cannot take %d components of shape %v", k, x.shape)
	}
	column := make([]float64, examples)
	for j := range features {
		mat.Col(column, j, centred)
		floats.AddConst(-floats.Sum(column)/float64(examples), column)
		centred.SetCol(j, column)
	}
	svd := factorize("PCA", centred, mat.SVDThinV)
	variances := svd.Values(nil)
	floats.Mul(variances, variances)
	if variances[0] == 0 {
		fail("PCA", "the examples of shape %v are all the same", x.shape)
	}
	floats.Scale(1/floats.Sum(variances), variances)
	var all, projected mat.Dense
	svd.VTo(&all)
	first := mat.DenseCopyOf(all.Slice(0, features, 0, k))
	projected.Mul(centred, first)
	settleSigns(first, &projected)
	return fromMatrix("PCA", &projected), fromMatrix("PCA", first.T()), FromFloats(variances[:k])
}

const float64Bytes = 8

// dense returns a matrix for gonum, which panics at an empty one and may never converge on one that is not finite.
func (x *Tensor) dense(operation string) *mat.Dense {
	if len(x.shape) != 2 || len(x.data) == 0 {
		fail(operation, "it takes a matrix with values in it, but got shape %v", x.shape)
	}
	const copies = 6 // this, gonum's own, both factors and the copies of those
	requireRoom(operation, x.shape, copies*float64Bytes*len(x.data))
	columns := x.shape[1]
	values := make([]float64, len(x.data))
	for i, v := range x.data {
		values[i] = float64(v)
		if math.IsNaN(values[i]) || math.IsInf(values[i], 0) {
			fail(operation, "shape %v has %v in row %d, column %d", x.shape, v, i/columns, i%columns)
		}
	}
	return mat.NewDense(x.shape[0], columns, values)
}

func factorize(operation string, matrix *mat.Dense, kind mat.SVDKind) *mat.SVD {
	svd := new(mat.SVD)
	if !svd.Factorize(matrix, kind) {
		rows, columns := matrix.Dims()
		fail(operation, "the decomposition of shape [%d %d] did not converge", rows, columns)
	}
	return svd
}

// settleSigns negates each column of directions whose largest magnitude is negative, and the same column of partners.
func settleSigns(directions, partners *mat.Dense) {
	_, columns := directions.Dims()
	for j := range columns {
		direction := mat.Col(nil, j, directions)
		if floats.Max(direction) >= -floats.Min(direction) {
			continue
		}
		for _, matrix := range []*mat.Dense{directions, partners} {
			column := mat.Col(nil, j, matrix)
			floats.Scale(-1, column)
			matrix.SetCol(j, column)
		}
	}
}

func fromMatrix(operation string, matrix mat.Matrix) *Tensor {
	rows, columns := matrix.Dims()
	x := zeros(operation, []int{rows, columns})
	fill(x, matrix)
	return x
}

func fill(x *Tensor, matrix mat.Matrix) {
	_, columns := matrix.Dims()
	for i := range x.data {
		x.data[i] = float32(matrix.At(i/columns, i%columns))
	}
}
