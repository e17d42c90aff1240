package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/bindings/internal/figure"
	"github.com/dopplernb/dopplernb/engine"
)

// Origin is what is known of a tensor besides its values. The zero value knows nothing.
type Origin struct {
	name   string
	axes   []figure.Axis
	layout figure.Layout
}

// plainAxes names each axis by its number.
func plainAxes(shape []int) []figure.Axis {
	axes := make([]figure.Axis, len(shape))
	for i, length := range shape {
		axes[i] = figure.Axis{Name: fmt.Sprint("axis ", i), Length: length}
	}
	return axes
}

// tokenAxis labels some positions of a trace with their tokens.
func tokenAxis(name string, pieces []string, positions []int) figure.Axis {
	axis := figure.Axis{Name: name, Length: len(positions), Numbers: positions, Labels: make([]string, len(positions))}
	for i, position := range positions {
		axis.Labels[i] = fmt.Sprint("#", position)
		if position < len(pieces) {
			axis.Labels[i] = figure.Token(pieces[position])
		}
	}
	return axis
}

func isAttention(name string, shape []int) bool {
	return len(shape) == 3 && (strings.HasSuffix(name, "attn_probs") || strings.HasSuffix(name, "attn_scores"))
}

// hasHeads reports whether a tensor's rows are [heads, ...], by its stage.
func hasHeads(name string) bool {
	stage := name[strings.LastIndex(name, ".")+1:]
	first, _, _ := strings.Cut(stage, "_")
	return slices.Contains([]string{"q", "k", "v", "attn", "head"}, first)
}

// Traced returns the origin of a trace's tensor of some shape, whose rows are at some positions among pieces.
// A VAE has no pieces.
func Traced(name string, shape, positions []int, pieces []string) Origin {
	origin := Origin{name: name, axes: plainAxes(shape)}
	axes := origin.axes
	switch {
	case len(shape) == 0:
	case len(pieces) == 0:
		if len(shape) == 3 && len(positions) == shape[0] && !strings.HasPrefix(name, "layer.") {
			axes[0].Name, axes[1].Name, axes[2].Name = "channel", "y", "x"
		}
	case isAttention(name, shape) && shape[1] == len(positions):
		axes[0].Name, origin.layout = "head", figure.Facets
		axes[1], axes[2] = tokenAxis("query", pieces, positions), tokenAxis("key", pieces, upTo(shape[2]))
	case shape[0] == len(positions):
		axes[len(axes)-1].Name = "dim"
		if name == "logits" {
			axes[len(axes)-1].Name = "id"
		}
		if len(shape) == 3 && hasHeads(name) {
			axes[1].Name = "head"
		}
		axes[0] = tokenAxis("token", pieces, positions)
	}
	return origin
}

// Effect returns the origin of a sweep's Effect.
func Effect(s *engine.Sweep) Origin {
	names, title, _ := layersOf(s.Names)
	axes := []figure.Axis{{Name: "prompt", Length: s.Effect.Dim(0)}, {Name: title, Length: len(names), Labels: names}}
	for _, by := range s.By {
		axis := figure.Axis{Name: by, Length: len(s.Heads), Numbers: slices.Clone(s.Heads)}
		if by == "position" {
			axis = figure.Axis{Name: by, Length: len(s.Labels), Labels: slices.Clone(s.Labels)}
			for i, label := range s.Labels {
				if position, piece, shared := strings.Cut(label, " "); shared {
					axis.Labels[i] = position + " " + figure.Token(piece)
				}
			}
		}
		axes = append(axes, axis)
	}
	return Origin{name: "Effect", axes: axes}
}

func tokens(pieces []string) []string {
	labels := make([]string, len(pieces))
	for i, piece := range pieces {
		labels[i] = figure.Token(piece)
	}
	return labels
}

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}
