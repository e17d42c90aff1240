package tensor

import "github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"

// Less returns 1 where x < y and 0 elsewhere. y is a *Tensor or a number.
func (x *Tensor) Less(y any) *Tensor { return x.combine("Less", vector.Less, y) }

// LessEqual returns 1 where x <= y and 0 elsewhere. y is a *Tensor or a number.
func (x *Tensor) LessEqual(y any) *Tensor { return x.combine("LessEqual", vector.LessEqual, y) }

// Greater returns 1 where x > y and 0 elsewhere. y is a *Tensor or a number: x.Greater(0).Mean() is the share that
// is positive.
func (x *Tensor) Greater(y any) *Tensor { return x.mirrored("Greater", vector.Less, y) }

// GreaterEqual returns 1 where x >= y and 0 elsewhere. y is a *Tensor or a number.
func (x *Tensor) GreaterEqual(y any) *Tensor { return x.mirrored("GreaterEqual", vector.LessEqual, y) }

// Equal returns 1 where x == y and 0 elsewhere. y is a *Tensor or a number. RelativeError compares whole tensors.
func (x *Tensor) Equal(y any) *Tensor { return x.combine("Equal", vector.Equal, y) }

// NotEqual returns 1 where x != y and 0 elsewhere. y is a *Tensor or a number: x.NotEqual(x) marks each NaN.
func (x *Tensor) NotEqual(y any) *Tensor { return x.combine("NotEqual", vector.NotEqual, y) }

// Where returns a's values where a condition is not zero, and b's elsewhere. Each of a and b is a *Tensor or a number,
// and all three broadcast: Where(x.Greater(1), x, 0).
func Where(condition *Tensor, a, b any) *Tensor {
	yes, no := operand("Where", a), operand("Where", b)
	result, steps := joint("Where", operand("Where", condition), yes, no)
	eachRun(result, steps, func(out []float32, from runs) {
		for i := range out {
			if from[0].at(condition, i) != 0 {
				out[i] = from[1].at(yes, i)
			} else {
				out[i] = from[2].at(no, i)
			}
		}
	})
	return result
}

// mirrored is combine with the operator's sides exchanged.
func (x *Tensor) mirrored(operation string, op vector.Operator, other any) *Tensor {
	y := operand(operation, other)
	result, steps := joint(operation, x, y)
	eachRun(result, steps, func(out []float32, from runs) {
		unit.Combine(op, out, from[1].of(y, len(out)), from[0].of(x, len(out)))
	})
	return result
}
