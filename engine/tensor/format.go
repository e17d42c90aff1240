package tensor

import (
	"fmt"
	"strings"
)

// A tensor of more than shownWhole values is printed with shownEdge entries at each end of each axis.
const shownWhole, shownEdge = 200, 3

// Format prints the values as nested rows, without the middle of a large tensor. %v gives five significant digits,
// and a verb for numbers applies to each value: fmt.Printf("%.2f", x.Mean()).
func (x *Tensor) Format(state fmt.State, verb rune) {
	format := fmt.FormatString(state, verb)
	if verb == 'v' || verb == 's' {
		format = "%.5g"
	}
	x.print(state, format, 0, x.data)
}

func (x *Tensor) print(state fmt.State, format string, axis int, values []float32) {
	if axis == len(x.shape) {
		fmt.Fprintf(state, format, values[0])
		return
	}
	separator := " "
	if axis < len(x.shape)-1 {
		separator = "\n" + strings.Repeat(" ", axis+1)
	}
	length, size := x.shape[axis], product(x.shape[axis+1:])
	fmt.Fprint(state, "[")
	for i := 0; i < length && size > 0; i++ {
		if i > 0 {
			fmt.Fprint(state, separator)
		}
		if len(x.data) > shownWhole && i == shownEdge && length > 2*shownEdge {
			fmt.Fprint(state, "...", separator)
			i = length - shownEdge
		}
		x.print(state, format, axis+1, values[i*size:])
	}
	fmt.Fprint(state, "]")
}
