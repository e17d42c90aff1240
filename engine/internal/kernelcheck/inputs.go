package kernelcheck

import (
	"math"
	"math/rand/v2"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/profile"
)

// tokens makes up count ids, for the slots from first on.
func (e *excerpt) tokens(first, count int) []int {
	vocabulary := 1
	if lookup, ok := e.Nodes[0].Op.(graph.Lookup); ok {
		vocabulary = lookup.Table.Rows()
	}
	return profile.MadeUp(first, first+count, vocabulary)
}

// random gives count rows of an input, for the positions from first on. Every third is faint.
func (e *excerpt) random(input *graph.Node, seed, first, count int) []float32 {
	width, faint := input.Width(0), e.faintness(input)
	values := noise(seed, count*width)
	for row := range count {
		if (first+row)%3 != 1 {
			continue
		}
		for column := range width {
			values[row*width+column] *= faint
		}
	}
	return e.halves.input(values)
}

// faintness is the size of an input at which the epsilon of a norm that reads it moves the result by 3%.
// It stays well within f16's range, and is one if no norm does.
func (e *excerpt) faintness(input *graph.Node) float32 {
	for _, n := range e.Nodes {
		if norm, ok := n.Op.(graph.Norm); ok && n.Inputs[0] == input {
			return float32(max(4*math.Sqrt(float64(norm.Epsilon)), 1e-3))
		}
	}
	return 1
}

func noise(seed, count int) []float32 {
	random, values := rand.New(rand.NewPCG(uint64(seed), uint64(count))), make([]float32, count)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return values
}
