// Package trace brings a run's tensors to the host, and saves and reads them.
package trace

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/internal/quantity"
)

// Trace is the tensors kept from one run.
type Trace struct {
	Rows graph.Axis
	// Tokens has each row's id, and Pieces its text. Patches have their numbers instead, and pixels have neither.
	Tokens  []int
	Pieces  []string
	Prompt  int // how many of the rows ran in prefill
	Records []*runner.Record
	Rounded bool // the run had products whose factors were rounded to f16

	blank []*runner.Record // the model's sparse tensors, with no rows, for Find to give if they have none
}

// New returns a trace, with no tensors yet, of a prompt that the model runs.
func New(m *model.Model, p runner.Prompt) *Trace {
	t := &Trace{Rows: m.Graph.Rows, Tokens: slices.Clone(p.Tokens), Prompt: p.Length}
	if t.Rows == graph.Patches {
		t.Tokens = runner.Span(0, p.Length)
	}
	if t.Tokens != nil {
		t.Pieces = prompt.Pieces(m, t.Tokens)
	}
	for _, n := range m.Graph.Nodes {
		if n.Sparse && n.Name != "" {
			t.blank = append(t.blank, &runner.Record{Name: n.Name, Shape: n.Shape})
		}
	}
	return t
}

// Length is the number of rows that were run, as a runner.Prompt counts them.
func (t *Trace) Length() int { return max(len(t.Tokens), t.Prompt) }

// Collect adds the tensors of those names for which a recorder has rows.
func (t *Trace) Collect(g *graph.Graph, names []string, recorder *runner.Recorder, listener runner.Listener) {
	t.Rounded = recorder.Rounded
	for _, name := range names {
		if record := recorder.Record(g.Node(name), t.Length()); len(record.Positions) > 0 {
			t.Records = append(t.Records, record)
		}
	}
	if len(t.Records) == 0 && g.Node(names[0]).Sparse {
		listener.Warn(names[0] + " has rows only at a picture's tokens, and none of those was traced")
	}
}

// Names lists the trace's tensors in order.
func (t *Trace) Names() []string {
	names := make([]string, len(t.Records))
	for i, record := range t.Records {
		names[i] = record.Name
	}
	return names
}

// Find returns the tensor of that name.
func (t *Trace) Find(name string) (*runner.Record, error) {
	for _, records := range [][]*runner.Record{t.Records, t.blank} {
		if i := slices.IndexFunc(records, func(r *runner.Record) bool { return r.Name == name }); i >= 0 {
			return records[i], nil
		}
	}
	return nil, fmt.Errorf("%q is not in %v", name, t)
}

func (t *Trace) String() string {
	const most = 8
	names := t.Names()
	if len(names) > most {
		names = append(names[:most-1], "…", names[len(names)-1])
	}
	subject := fmt.Sprint(len(t.Tokens), " ", t.Rows)
	if t.Rows == graph.Tokens {
		subject = quantity.Counted(len(t.Tokens), "token")
	}
	if t.Rows == graph.Pixels {
		subject = "a VAE"
	}
	return fmt.Sprintf("a trace of %s with %s: %s",
		subject, quantity.Counted(len(t.Records), "tensor"), strings.Join(names, ", "))
}
