package contract

import (
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// primitive gives value i of row t of a primitive, and is nil for any other op.
func (e *evaluation) primitive(n *graph.Node, in []rows) func(t, i int) float64 {
	row := func(input, t int) []float64 { return in[input][t%len(in[input])] } // a Single row serves all
	shape := func(input int) graph.Shape { return n.Inputs[input].At(e.batch.Keys()) }
	switch op := n.Op.(type) {
	case graph.Constant:
		values := floats(op.Value)
		return func(_, i int) float64 { return values[i] }
	case graph.Map:
		return func(t, i int) float64 {
			place := unravel(i, n.At(e.batch.Keys()))
			return functions[op.Function](tabulate(len(in), func(k int) float64 { return row(k, t)[ravel(place, shape(k))] }))
		}
	case graph.Reduce:
		return func(t, i int) float64 {
			values := run(row(0, t), i, shape(0).Last())
			if op.Largest {
				return slices.Max(values)
			}
			return sum(len(values), func(j int) float64 { return values[j] })
		}
	case graph.Product:
		return func(t, i int) float64 {
			place := unravel(i, graph.Shape{n.Width(0), n.Shape[len(n.Shape)-2], n.Last()})
			return dot(run(row(0, t), i/n.Last(), shape(0).Last()), run(row(1, t), place[0]*n.Last()+place[2], shape(0).Last()))
		}
	case graph.Gather:
		size := n.Shape[1:].Width(0)
		return func(t, i int) float64 { return run(row(0, t), clamped(row(1, t)[i/size], shape(0)[0]), size)[i%size] }
	case graph.Scatter:
		size := n.Shape[1:].Width(0)
		return func(t, i int) float64 {
			return sum(shape(0)[0], func(j int) float64 {
				return truth(clamped(row(1, t)[j], n.Shape[0]) == i/size) * run(row(0, t), j, size)[i%size]
			})
		}
	case graph.Take:
		return func(t, i int) float64 {
			if index := in[1][t][0]; index >= 0 {
				return in[0][int(index)][i]
			}
			return 0
		}
	case graph.Concatenate:
		return func(t, i int) float64 {
			which := i / n.Last()
			return slices.Concat(run(row(0, t), which, shape(0).Last()), run(row(1, t), which, shape(1).Last()))[i%n.Last()]
		}
	case graph.Transpose:
		return func(t, i int) float64 {
			place := unravel(i, n.Shape)
			slices.Reverse(place[len(place)-2:])
			return in[0][t][ravel(place, shape(0))]
		}
	case graph.Reshape:
		return func(t, i int) float64 { return in[0][t][i] }
	}
	return nil
}

var functions = [graph.Functions]func(x []float64) float64{
	graph.Exp:    func(x []float64) float64 { return math.Exp(x[0]) },
	graph.Log:    func(x []float64) float64 { return math.Log(x[0]) },
	graph.Sqrt:   func(x []float64) float64 { return math.Sqrt(x[0]) },
	graph.Normal: func(x []float64) float64 { return (1 + math.Erf(x[0]/math.Sqrt2)) / 2 },
	graph.Detach: func(x []float64) float64 { return x[0] },
	graph.Plus:   func(x []float64) float64 { return x[0] + x[1] },
	graph.Minus:  func(x []float64) float64 { return x[0] - x[1] },
	graph.Times:  func(x []float64) float64 { return x[0] * x[1] },
	graph.Over:   func(x []float64) float64 { return x[0] / x[1] },
	graph.Larger: slices.Max[[]float64],
	graph.Less:   func(x []float64) float64 { return truth(x[0] < x[1]) },
	graph.Equal:  func(x []float64) float64 { return truth(x[0] == x[1]) },
	graph.Where:  func(x []float64) float64 { return x[2-int(truth(x[0] != 0))] },
}

func truth(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func clamped(index float64, count int) int { return int(min(max(index, 0), float64(count-1))) }

// unravel gives an index along each axis.
func unravel(index int, shape graph.Shape) []int {
	return tabulate(len(shape), func(axis int) int { return index / shape[axis+1:].Width(0) % shape[axis] })
}

// ravel undoes unravel, for a shape that may lack leading axes or have a size of one.
func ravel(place []int, shape graph.Shape) (index int) {
	for axis, size := range shape {
		index = index*size + place[len(place)-len(shape)+axis]%size
	}
	return index
}
