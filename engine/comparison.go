package engine

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// The default tolerances: for arithmetic in f32, and for values that have been through f16.
const (
	floatTolerance = 1e-3
	halfTolerance  = 1e-2
)

// Comparison is the result of Compare.
type Comparison struct {
	OK        bool
	First     string // the first tensor at fault; empty if OK
	Phase     Phase  // First's
	Kernel    string // the one that computed First
	Tolerance float64

	Tensors []Difference // in the model's order: prefill's, then decode's
	// KL is the mean divergence of the candidate's next-token distribution from the reference's, in nats, and
	// Top1 the share of positions at which both have the same likeliest token. They are NaN with no logits to compare.
	KL, Top1 float64
	Notes    []string
}

// Difference is a tensor's error: the worst over its tokens, each relative to the largest value in the reference's row.
type Difference struct {
	Name   string
	Layer  int // -1 outside the layers
	Phase  Phase
	Kernel string

	Accumulated float64 // in a free run
	Alone       float64 // with the reference's values as inputs
	Tolerance   float64 // for Alone
	// OK says that Alone is within tolerance and nothing is NaN. The last tensor's accumulated error has to be within tolerance too.
	OK bool

	measured bool
}

func (p *pairing) conclude(s *settings) (*Comparison, error) {
	if err := p.ran.require(p.models, "check its phase against Steps, and the model's Plan"); err != nil {
		return nil, err
	}
	// Rounding is no fault, but it loosens only the checks that it can reach.
	alone, cached, alike := floatTolerance, floatTolerance, len(p.models) == 2
	for _, m := range p.models {
		activations, caches := m.halves()
		if alike = alike && caches; activations || caches {
			cached = halfTolerance
		}
		if activations || caches && slices.ContainsFunc(p.traces, (*Trace).partial) {
			alone = halfTolerance
		}
	}
	alone, cached = first(alone, s.tolerance), first(cached, s.tolerance)
	c := &Comparison{OK: true, Tolerance: alone, KL: math.NaN(), Top1: math.NaN(), Notes: p.notes}
	if p.of > 0 {
		c.KL, c.Top1 = p.divergence/float64(p.of), float64(p.agreed)/float64(p.of)
	}
	for _, phase := range []Phase{PrefillPhase, DecodePhase} {
		for i, name := range p.names {
			d := p.difference(phase, name)
			if !d.measured {
				continue
			}
			if d.Tolerance = alone; len(p.models) > 0 && p.readsRounded(p.tested().nodes[name], phase, alike, map[*graph.Node]bool{}) {
				d.Tolerance = cached
			}
			d.OK = d.Alone <= d.Tolerance && !math.IsNaN(d.Accumulated) && (i < len(p.names)-1 || d.Accumulated <= cached)
			c.Tensors = append(c.Tensors, *d)
		}
	}
	if len(c.Tensors) == 0 {
		return nil, errors.New("the two traces have no positions in common")
	}
	c.blame()
	return c, nil
}

// blame gives the verdict from the tensors' own.
func (c *Comparison) blame() {
	// An op that is wrong by itself explains more than a sum of small errors does, even if it comes in the later phase.
	at := slices.IndexFunc(c.Tensors, func(d Difference) bool { return !(d.Alone <= d.Tolerance) })
	if at < 0 {
		at = slices.IndexFunc(c.Tensors, func(d Difference) bool { return !d.OK })
	}
	if at >= 0 {
		c.OK, c.First, c.Phase, c.Kernel = false, c.Tensors[at].Name, c.Tensors[at].Phase, c.Tensors[at].Kernel
	}
}

// partial reports whether some tensor lacks some of the trace's tokens.
func (t *Trace) partial() bool {
	for _, record := range t.records {
		if len(record.Positions) < len(t.Tokens) {
			return true
		}
	}
	return false
}

// readsRounded reports whether a cache that the two sides may round differently lies between a node and the compared tensors before it.
// If they round and fill it alike, a cache of a compared tensor holds the same on both.
func (p *pairing) readsRounded(n *graph.Node, phase Phase, alike bool, visited map[*graph.Node]bool) bool {
	forced := func(n *graph.Node) bool { return p.shapes[n.Name] != nil && n.Last() != graph.Keys }
	if op, ok := n.Op.(graph.Append); ok { // decode reads what prefill wrote too
		return !alike || !forced(n.Inputs[0]) || p.unlike[place{PrefillPhase, op.Cache.Name}] || p.unlike[place{phase, op.Cache.Name}]
	}
	if visited[n] {
		return false
	}
	visited[n] = true
	return slices.ContainsFunc(n.Inputs, func(input *graph.Node) bool { return !forced(input) && p.readsRounded(input, phase, alike, visited) })
}

// Require returns an error, with the table of faults, unless the comparison is OK.
func (c *Comparison) Require() error {
	if c.OK {
		return nil
	}
	return errors.New(c.String())
}

// String gives the verdict, and the first faults or else the largest errors.
func (c *Comparison) String() string {
	const most = 8
	var text strings.Builder
	shown := slices.Clone(c.Tensors)
	if c.OK {
		fmt.Fprintf(&text, "the runs agree at all %d tensors, of which these are furthest apart\n", len(c.Tensors))
		slices.SortStableFunc(shown, func(a, b Difference) int { return cmp.Compare(b.Alone, a.Alone) })
	} else {
		shown = slices.DeleteFunc(shown, func(d Difference) bool { return d.OK })
		fmt.Fprintf(&text, "the runs part at %s, in %v", c.First, c.Phase)
		if c.Kernel != "" {
			fmt.Fprintf(&text, ", kernel %s", c.Kernel)
		}
		fmt.Fprintf(&text, "; %d of %d tensors are out of tolerance\n", len(shown), len(c.Tensors))
	}
	rows := []string{"tensor\tphase\talone\ttolerance\taccumulated\tkernel"}
	for _, d := range shown[:min(most, len(shown))] {
		rows = append(rows, fmt.Sprintf("%s\t%v\t%.2e\t%.3g\t%.2e\t%s", d.Name, d.Phase, d.Alone, d.Tolerance, d.Accumulated, d.Kernel))
	}
	text.WriteString(table(rows))
	if i := slices.IndexFunc(shown[:min(most, len(shown))], func(d Difference) bool { return !d.OK && d.Alone <= d.Tolerance }); i >= 0 {
		fmt.Fprintf(&text, "\n%s is within tolerance alone, and is listed for the error that accumulated on the way to it", shown[i].Name)
	}
	if !math.IsNaN(c.Top1) {
		fmt.Fprintf(&text, "\nlogits: KL %.3g nats, the same top token at %.1f%% of positions", c.KL, 100*c.Top1)
	}
	for _, note := range c.Notes {
		text.WriteString("\n" + note)
	}
	return text.String()
}

// table lines up rows of cells that tabs separate.
func table(rows []string) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprint(w, strings.Join(rows, "\n"))
	w.Flush()
	return text.String()
}
