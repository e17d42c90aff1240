package compare

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/names"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// The default tolerances: for arithmetic in f32, and for values that have been through f16.
const (
	FloatTolerance = 1e-3
	HalfTolerance  = 1e-2
)

// Result is what a comparison found.
type Result struct {
	Tolerance   float64
	Tensors     []Difference
	First       *Difference // the tensor at fault, or nil
	Suggestions []string    // the causes that explain First
	KL, Top1    float64
	Notes       []string
	Unchecked   []string // the reference's tensors that the candidate lacks
	Missing     string   // the one of those that is its output, which fails the comparison
}

// Difference is a tensor's error in one phase.
type Difference struct {
	Name                          string
	Layer                         int
	Phase                         graph.Phase
	Kernel                        string
	Accumulated, Alone, Tolerance float64
	OK                            bool
}

func (p *pairing) conclude(tolerance *float64) (*Result, error) {
	// Rounding is no fault, but it loosens only the checks that it can reach.
	alone, cached, alike := FloatTolerance, FloatTolerance, len(p.models) == 2
	for _, one := range p.models {
		if err := p.kernels.requireRan(one); err != nil {
			return nil, err
		}
		activations, caches := one.Model.Halves()
		alike = alike && caches
		if activations || caches || p.rounding.happened() {
			cached = HalfTolerance
		}
		if activations || (caches || p.rounding.happened()) && p.partial() {
			alone = HalfTolerance
		}
	}
	if len(p.models) == 0 && (p.given.Trace.Rounded || p.tested.Trace.Rounded) {
		alone, cached = HalfTolerance, HalfTolerance // all their errors are accumulated ones
	}
	alone, cached = call.First(alone, tolerance), call.First(cached, tolerance)

	r := &Result{Tolerance: alone, Notes: p.notes, Unchecked: p.unchecked, Missing: p.missing}
	var loosened []string
	r.KL, r.Top1 = p.choice.means()
	for _, phase := range []graph.Phase{graph.Prefill, graph.Decode} {
		for _, name := range p.names {
			d := p.differences[place{phase, name}]
			if d == nil {
				continue
			}
			d.Kernel, d.Tolerance = cmp.Or(d.Kernel, p.kernels.names[place{phase, name}]), alone
			visited := map[*graph.Node]bool{}
			if p.tested.Model != nil && p.readsRounded(p.tested.graph.Node(name), phase, alike, visited) {
				d.Tolerance = cached
			}
			if p.roundsUnchecked(place{phase, name}) {
				d.Tolerance = cached
				if d.Alone > alone && d.Alone <= cached {
					loosened = append(loosened, name)
				}
			}
			drifts := math.IsNaN(d.Accumulated) || d.Accumulated > cached && p.isResult(name)
			d.OK = d.Alone <= d.Tolerance && !drifts
			r.Tensors = append(r.Tensors, *d)
		}
	}
	if len(r.Tensors) == 0 {
		return nil, errors.New("the two traces have no positions in common")
	}
	if loosened != nil {
		r.Notes = append(r.Notes, fmt.Sprintf("past %g, but allowed %g since f16 factors reach them through "+
			"an attention or a tensor that is not compared: %s. Check holds a kernel closer",
			alone, cached, names.Summary(loosened)))
	}
	r.blame()
	if r.First != nil {
		r.Suggestions = p.suggest(r.First)
	}
	if r.First != nil && r.Suggestions == nil && p.hidesInputs(r.First.Name) {
		r.Notes = append(r.Notes, "the queries and keys of "+r.First.Name+" are not compared, so the fault may be "+
			"in them or in their RoPE. Name them q_rope and k_rope in the port; if the trace lacks those, save them "+
			`with the trace script's --modules, as in "*.q_proj *:query *:key", and pair them with MapNames`)
	}
	if note := p.noteFaint(); note != "" {
		r.Notes = append(r.Notes, note)
	}
	unchecked := func(n *graph.Node) bool { return n.Sparse && n.Name != "" && p.shapes[n.Name] == nil }
	if r.First != nil && len(p.models) == 2 && p.tested.graph.Has(unchecked) {
		r.Notes = append(r.Notes, `a fault in the connector shows where its result is used: Keep("*") looks inside it`)
	}
	return r, nil
}

// isResult reports whether the error that accumulates has to be small at a tensor: an output, or the last compared.
func (p *pairing) isResult(name string) bool {
	return name == p.names[len(p.names)-1] || p.tested.Model != nil && slices.Contains(p.tested.graph.Outputs, name)
}

func (r *Result) blame() {
	// An op that is wrong by itself explains more than a sum of small errors does, even if it comes in the later phase.
	at := slices.IndexFunc(r.Tensors, func(d Difference) bool { return !(d.Alone <= d.Tolerance) })
	if at < 0 {
		at = slices.IndexFunc(r.Tensors, func(d Difference) bool { return !d.OK })
	}
	if at >= 0 {
		r.First = &r.Tensors[at]
	}
}

// partial reports whether the given side is a trace that lacks some rows of a tensor which has one for every token.
func (p *pairing) partial() bool {
	t := p.given.Trace
	return t != nil && slices.ContainsFunc(t.Records, func(record *runner.Record) bool {
		if n := p.tested.graph.Node(record.Name); n != nil && n.Scarce() {
			return false
		}
		return len(record.Positions) < t.Length()
	})
}

// readsRounded reports whether a cache that the two sides may round differently lies between a node and the compared
// tensors before it. If they round and fill it alike, a cache of a compared tensor holds the same on both.
func (p *pairing) readsRounded(n *graph.Node, phase graph.Phase, alike bool, visited map[*graph.Node]bool) bool {
	if op, ok := n.Op.(graph.Append); ok { // decode reads what prefill wrote too
		unlike := p.kernels.unlike[place{graph.Prefill, op.Cache.Name}] || p.kernels.unlike[place{phase, op.Cache.Name}]
		return !alike || !p.isForced(n.Inputs[0]) || unlike
	}
	if visited[n] {
		return false
	}
	visited[n] = true
	return slices.ContainsFunc(n.Inputs, func(input *graph.Node) bool {
		return !p.isForced(input) && p.readsRounded(input, phase, alike, visited)
	})
}
