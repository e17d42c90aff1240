package vector

// Operator is a function of two values. A comparison gives 1 where it holds, and otherwise 0.
type Operator int

// The operators.
const (
	Add Operator = iota
	Subtract
	Multiply
	Divide
	Less
	LessEqual
	Equal
	NotEqual
)

type combineKernel = func(out, a *float32, aStep int, b *float32, bStep, count int)

// Combine sets out to an operator of a and b. Each is as long as out, and may be out, or is one value for all of it.
func (u *Unit) Combine(op Operator, out, a, b []float32) {
	if len(out) == 0 {
		return
	}
	aStep, bStep := min(len(a)-1, 1), min(len(b)-1, 1)
	a, b = a[:1+aStep*(len(out)-1)], b[:1+bStep*(len(out)-1)] // a kernel checks no bounds
	whole := u.whole(len(out))
	if whole > 0 {
		u.combine[op](&out[0], &a[0], 4*lanes*aStep, &b[0], 4*lanes*bStep, whole)
	}
	for i := whole; i < len(out); i++ {
		out[i] = op.of(a[i*aStep], b[i*bStep])
	}
}

func (op Operator) of(a, b float32) float32 {
	var holds bool
	switch op {
	case Add:
		return a + b
	case Subtract:
		return a - b
	case Multiply:
		return a * b
	case Divide:
		return a / b
	case Less:
		holds = a < b
	case LessEqual:
		holds = a <= b
	case Equal:
		holds = a == b
	case NotEqual:
		holds = a != b
	}
	if holds {
		return 1
	}
	return 0
}
