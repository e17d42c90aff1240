// Package parts splits a logit into what each head and block wrote to the residual stream: direct attribution.
//
// Once each norm's scale is held at what it was in the run, the way from those writes to the logit is linear. So the
// logit's direction is carried back along that way, and each part is its product with a write.
package parts

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/metric"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/module"
	"github.com/dopplernb/dopplernb/engine/internal/names"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Part is one term of the sum.
type Part struct {
	Name        string
	Layer, Head int // Head is -1 unless it is one
}

// Result is the parts of a metric.
type Result struct {
	Parts  []Part    // in the model's order
	Values []float32 // [prompts, parts]
	Total  []float32
}

// Heads returns the heads' values, [prompts, layers, heads].
func (r *Result) Heads(layers int) *tensor.Tensor {
	heads := 0
	for _, part := range r.Parts {
		heads = max(heads, part.Head+1)
	}
	values := make([]float32, len(r.Total)*layers*heads)
	for i, value := range r.Values {
		if part := r.Parts[i%len(r.Parts)]; part.Head >= 0 {
			values[(i/len(r.Parts)*layers+part.Layer)*heads+part.Head] = value
		}
	}
	return runner.Adopt(values, len(r.Total), layers, heads)
}

// writes are the tensors at which the way back ends, beside those that are not linear.
var writes = []string{"embed_out", "o_proj", "ffn_out", "per_layer_out"}

// way is the nodes from the logits back to the writes.
type way struct {
	graph   *graph.Graph
	nodes   graph.Nodes // the logits first
	states  *graph.Node // the last of them that has a row for each token
	changed map[string]bool
}

// Split returns the parts of a logit, or of a difference of two, for each of some prompts.
func Split(ctx context.Context, m *model.Model, prompts any, x metric.Metric, s *call.Settings) (*Result, error) {
	if x.Fault == nil && x.Kind != metric.Logit && x.Kind != metric.LogitDifference {
		return nil, errors.New("only Logit and LogitDifference are sums of parts")
	}
	sequences, err := prompt.Admitted(ctx, m, prompts, s)
	if err != nil {
		return nil, err
	}
	bound, err := x.Bind(ctx, m, sequences, s)
	if err != nil {
		return nil, err
	}
	numbered := bound.Runner.On("numbered", bound.Runner.Graph.Numbered())
	w, err := newWay(numbered)
	if err != nil {
		return nil, err
	}
	r := &Result{Total: make([]float32, len(sequences))}
	for i := range sequences {
		sequences[i] = bound.Sequence(i, &r.Total[i])
		w.record(sequences[i], func(values map[string][]float32) {
			direction := make([]float64, m.Transformer.Vocabulary)
			for list := range x.IDs {
				direction[bound.ID(list, i)] += float64(1-2*list) * x.Factor
			}
			var terms []float32
			r.Parts, terms = w.split(direction, float64(r.Total[i]), values)
			r.Values = append(r.Values, terms...)
		})
	}
	work := bound.Work()
	work.Keep, work.OnlyPicked = append(work.Keep, w.kept()...), true
	return r, numbered.RunAll(ctx, runner.Counted(sequences, s.Listener, "attributing", "prompts"), work, s.Listener)
}

func newWay(m *runner.Model) (*way, error) {
	w := &way{graph: m.Graph, changed: map[string]bool{}}
	for _, change := range m.Changes {
		w.changed[change.Name] = true
	}
	reached := map[*graph.Node]bool{m.Graph.Node(arch.Logits): true}
	for _, n := range slices.Backward(m.Graph.Nodes) {
		if !reached[n] {
			continue
		}
		sources := w.sources(n)
		if n.Rows == graph.Picked && sources == nil {
			return nil, fmt.Errorf("the logits are no sum of parts, since the family takes them through a step %q: "+
				"after Unembed it may add a vector, multiply by a number, or cap them", n.Role)
		}
		w.nodes = append(w.nodes, n)
		if w.states == nil && n.Rows != graph.Picked {
			w.states = n
		}
		for _, input := range sources {
			reached[input] = true
		}
	}
	return w, nil
}

// sources lists the nodes to which the way goes on from one. It goes round a spliced module, as it would a patch.
func (w *way) sources(n *graph.Node) []*graph.Node {
	if slices.Contains(writes, names.Stage(n.Name)) {
		return nil
	}
	if unspliced := w.graph.Node(module.InputAt(n.Name)); unspliced != nil && w.changed[n.Name] {
		return []*graph.Node{unspliced}
	}
	inHead := n.Rows == graph.Picked
	switch op := n.Op.(type) {
	case graph.Add:
		return n.Inputs
	case graph.Alias, graph.Pick, graph.AddVector, graph.ByPhase, graph.RoundHalf:
		return n.Inputs[:1]
	case graph.Norm:
		if !inHead {
			return n.Inputs[:1]
		}
	case graph.Linear:
		if inHead {
			return n.Inputs
		}
	case graph.Activate:
		isCap := inHead && op.Function == graph.Tanh
		if (op.Function == graph.Identity || isCap) && len(n.Inputs) == 1 {
			return n.Inputs
		}
	}
	return nil
}

// headsOf returns the tensor of each head's share of a write, or nil.
func (w *way) headsOf(n *graph.Node) *graph.Node {
	if layer, ok := strings.CutSuffix(n.Name, ".o_proj"); ok {
		return w.graph.Node(layer + ".head_out")
	}
	return nil
}

func (w *way) kept() (kept []string) {
	for _, n := range w.nodes {
		if n.Rows != graph.Picked {
			kept = append(kept, n.Name)
		}
		if heads := w.headsOf(n); heads != nil {
			kept = append(kept, heads.Name)
		}
	}
	return kept
}

// record has a sequence of the metric end by showing its one row of each tensor.
func (w *way) record(s *runner.Sequence, show func(values map[string][]float32)) {
	values, measure := map[string][]float32{}, s.Observe
	s.Observe = func(rows runner.Rows) error {
		values[rows.Name] = rows.Data
		if rows.Name == metric.Name {
			return measure(rows)
		}
		return nil
	}
	s.Ended = func() error {
		show(values)
		clear(values)
		return nil
	}
}

// split carries a direction back from the logits. A node's own part is what its sources' do not explain.
func (w *way) split(direction []float64, total float64, values map[string][]float32) (parts []Part, terms []float32) {
	add := func(part Part, term float64) { parts, terms = append(parts, part), append(terms, float32(term)) }
	directions, headAdds := map[*graph.Node][]float64{w.nodes[0]: direction}, false
	for _, n := range w.nodes {
		own := dot(directions[n], values[n.Name])
		for _, source := range w.sources(n) {
			back := carry(n, directions[n], values[source.Name])
			own -= dot(back, values[source.Name])
			directions[source] = plus(directions[source], back)
		}
		if n.Rows == graph.Picked {
			headAdds = headAdds || w.adds(n)
			continue
		}
		if n == w.states && headAdds {
			add(Part{arch.Logits, graph.NoLayer, -1}, total-dot(directions[n], values[n.Name]))
		}
		heads := w.headsOf(n)
		var shares []float64
		if heads != nil {
			for share := range slices.Chunk(values[heads.Name], heads.Last()) {
				shares = append(shares, dot(directions[n], share))
				own -= shares[len(shares)-1]
			}
		}
		if w.adds(n) || heads == nil && w.sources(n) == nil || heads != nil && !graph.Is[graph.Linear](n) {
			add(Part{n.String(), n.Layer, -1}, own)
		}
		for head, share := range slices.Backward(shares) {
			add(Part{fmt.Sprintf("layer.%d.head.%d", n.Layer, head), n.Layer, head}, share)
		}
	}
	slices.Reverse(parts)
	slices.Reverse(terms)
	return parts, terms
}

// adds reports whether a node is more than a linear function of its sources or its heads.
func (w *way) adds(n *graph.Node) bool {
	switch op := n.Op.(type) {
	case graph.Linear:
		return w.changed[n.Name] || op.Bias != nil
	case graph.Norm:
		return w.changed[n.Name] || op.Bias != nil
	case graph.Activate:
		return w.changed[n.Name] || op.Function != graph.Identity
	}
	return w.changed[n.Name] || graph.Is[graph.AddVector](n) || graph.Is[graph.RoundHalf](n)
}

// carry returns the direction in a node's source x that has the effect of one in the node.
func carry(n *graph.Node, direction []float64, x []float32) []float64 {
	switch op := n.Op.(type) {
	case graph.Linear:
		back := make([]float64, op.Weight.Columns())
		row := make([]float32, len(back))
		for i, factor := range direction {
			if factor != 0 {
				weights.Decode(op.Weight.Type, op.Weight.ReadRows(i, i+1), row)
				back = plus(back, scaled(widened(row), factor))
			}
		}
		return back
	case graph.Norm:
		return throughNorm(op, direction, widened(x))
	case graph.Activate: // a soft cap counts by its slope at zero
		return scaled(direction, float64(op.Inner)*float64(op.Outer))
	}
	return direction
}

func throughNorm(op graph.Norm, direction, x []float64) []float64 {
	back := slices.Clone(direction)
	if op.Weight != nil {
		for i, weight := range op.Weight.Floats() {
			back[i] *= float64(op.Offset) + float64(weight)
		}
	}
	if op.Centre {
		floats.AddConst(-floats.Sum(back)/float64(len(back)), back)
		floats.AddConst(-floats.Sum(x)/float64(len(x)), x)
	}
	return scaled(back, 1/math.Sqrt(floats.Dot(x, x)/float64(len(x))+float64(op.Epsilon)))
}

// dot is zero for a tensor that was not kept.
func dot(direction []float64, x []float32) (sum float64) {
	for i, value := range x {
		sum += direction[i] * float64(value)
	}
	return sum
}

func widened(x []float32) []float64 {
	wide := make([]float64, len(x))
	for i, value := range x {
		wide[i] = float64(value)
	}
	return wide
}

func scaled(x []float64, factor float64) []float64 {
	return floats.ScaleTo(make([]float64, len(x)), factor, x)
}

// plus takes nil for zeros.
func plus(sum, x []float64) []float64 {
	if sum == nil {
		return x
	}
	return floats.AddTo(make([]float64, len(x)), sum, x)
}
