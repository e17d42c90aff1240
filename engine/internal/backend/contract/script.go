package contract

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// action is a line of a script.
type action interface {
	perform(p *player) error
}

// usualScript runs 150, 40, 3 and 1 rows and then decodes, so that caches grow and scratch memory holds stale values.
var usualScript = []action{
	feed{start: 0, rows: 3}, feed{start: 3, rows: 150}, feed{start: 153, rows: 40}, feed{start: 193, rows: 1},
	decode(194), decode(195),
}

// player plays a case on one session.
type player struct {
	*Case
	transcript
	ctx      context.Context
	device   backend.Device
	options  Options
	session  backend.Session
	programs [2]*graph.Program // by phase
	plans    [2]backend.Plan
	random   *rand.Rand
	label    string      // of the action under way
	rounded  bool        // its results may have been through f16 factors
	spoiled  [][]float32 // slices that callbacks own, and have filled with NaN
}

func (c *Case) play(ctx context.Context, device backend.Device, options Options) (*transcript, error) {
	p := &player{Case: c, ctx: ctx, device: device, options: options, session: device.NewSession(), random: source(c.Name, 2)}
	defer p.close()
	for i, action := range c.script {
		p.label = fmt.Sprintf("action %d (%v)", i, action)
		if err := action.perform(p); err != nil {
			return nil, fmt.Errorf("%s: %w", p.label, err)
		}
	}
	for _, data := range p.spoiled {
		if i := slices.IndexFunc(data, func(value float32) bool { return !math.IsNaN(float64(value)) }); i >= 0 {
			return nil, fmt.Errorf("a slice that Observe was given was later written to, at value %d", i)
		}
	}
	return &p.transcript, nil
}

func (p *player) close() {
	p.session.Close()
	for _, plan := range p.plans {
		if plan != nil {
			plan.Close()
		}
	}
}

// feed runs one batch of random tokens and inputs.
type feed struct {
	phase         graph.Phase
	start, rows   int
	lengths       []int // of the sequences that are packed in it; nil continues one that starts at first
	first         int
	whole         bool  // each row sees its whole sequence
	offset        int   // added to every position
	axes          bool  // a token's three positions differ
	height, width int   // of a picture's grid, which has no tokens
	poisoned      bool  // the inputs are NaN, and the results are not checked
	picks         []int // nil for the last row and every third one before it
	// stretches, if any, put the rows in lanes.
	stretches []stretch
}

func decode(slot int) feed { return feed{phase: graph.Decode, start: slot, rows: 1} }

// packed feeds sequences of these lengths from slot 0.
func packed(whole bool, lengths ...int) feed {
	f := feed{lengths: lengths, whole: whole}
	for _, length := range lengths {
		f.rows += length
	}
	return f
}

func (f feed) String() string {
	if f.height > 0 {
		return fmt.Sprintf("a grid %d high and %d wide", f.height, f.width)
	}

	return fmt.Sprintf("%v of %d rows at slot %d", f.phase, f.rows, f.start)
}

// batch makes the rows, with tokens that every table of the program has.
func (f feed) batch(program *graph.Program, random *rand.Rand) *backend.Batch {
	batch, entries := &backend.Batch{Start: f.start, Picks: f.picks, Height: f.height, Width: f.width}, math.MaxInt32
	for _, n := range program.Nodes {
		if op, ok := n.Op.(graph.Lookup); ok && !op.ByPosition {
			entries = min(entries, op.Table.Rows())
		}
	}
	first, lengths := f.first, f.lengths
	if lengths == nil && f.rows > 0 {
		lengths = []int{f.start + f.rows - first}
	}
	for _, length := range lengths {
		for slot := max(first, f.start); slot < first+length; slot++ {
			position := f.offset + slot - first
			row := backend.Row{Token: random.IntN(entries), Position: [3]int{position, position, position}, First: first, End: slot + 1}
			if f.whole {
				row.End = first + length
			}
			if f.axes {
				row.Position = [3]int{position, position/7 + 2, position%7 + 5}
			}
			batch.Rows = append(batch.Rows, row)
		}
		first += length
		batch.Ends = append(batch.Ends, len(batch.Rows)-1)
	}
	if f.stretches != nil {
		f.spread(batch)
	}
	batch.TableRows = 1 + f.rows%7
	if f.rows > 2 {
		batch.Rows[0].Token, batch.Rows[1].Token = entries-1, 0
	}
	for i := (f.rows + 2) % 3; f.picks == nil && i < f.rows; i += 3 {
		batch.Picks = append(batch.Picks, i)
	}
	if f.phase == graph.Decode {
		batch.Picks = tabulate(f.rows, func(i int) int { return i })
	}
	return batch
}

func (f feed) perform(p *player) error {
	if p.plans[f.phase] == nil {
		p.programs[f.phase] = p.Program(f.phase)
		plan, err := p.device.Compile(p.ctx, p.programs[f.phase])
		if err != nil {
			return err
		}
		p.plans[f.phase] = plan
	}
	program, plan := p.programs[f.phase], p.plans[f.phase]
	batch := f.batch(program, p.random)
	if rows, picks := plan.Limits(batch.Keys()); rows < f.rows || picks < len(batch.Picks) {
		return fmt.Errorf("the plan takes only %d rows and %d picks", rows, picks)
	}
	batch.Inputs, batch.Force = p.inputs(program, batch), p.force != ""
	steps := plan.Steps(max(f.rows, f.height*f.width), len(batch.Picks))
	// What a batch leaves in a cache, a state or a held value passes its rounding on.
	p.rounded = p.rounded && (program.Has((*graph.Node).Remembers) || program.Has(graph.Is[graph.Hold])) ||
		slices.ContainsFunc(steps, func(step backend.Step) bool { return step.Rounds })
	note := func(list *[]record, n *graph.Node, name any, data []float32) {
		label, width := fmt.Sprintf("%s, %v", p.label, name), n.Width(batch.Keys())
		if n.Rows == graph.Pixels {
			width = len(data)
		}
		*list = append(*list, record{label, slices.Clone(data), width, readsCache(program, n), p.rounded})
	}
	batch.Observe = func(n *graph.Node, data []float32) error {
		note(&p.observed, n, program.Kept[n], data)
		if !batch.Force {
			p.spoil(data)
		} else if slices.ContainsFunc(program.Kept[n], func(name string) bool { return graph.Matches(p.force, name) }) {
			disturb(data)
		}
		return nil
	}
	batch.Edit = func(n *graph.Node, data []float32) error {
		note(&p.edited, n, fmt.Sprint("the input of change ", program.Edits[n]), data)
		disturb(data)
		return nil
	}
	if f.poisoned {
		batch.Observe = func(*graph.Node, []float32) error { return nil }
		batch.Edit = batch.Observe
		for _, data := range batch.Inputs {
			p.spoil(data)
		}
	}
	if p.options.Ran != nil {
		p.options.Ran(steps)
	}
	if program.Rows != graph.Pixels {
		return plan.Run(p.ctx, p.session, batch)
	}
	shares := []float64{0}
	batch.Progress = func(done float64) { shares = append(shares, done) }
	err := plan.Run(p.ctx, p.session, batch)
	if err == nil && !slices.IsSorted(append(shares, 1)) {
		err = fmt.Errorf("progress does not rise from 0 to 1: %v", shares[1:])
	}
	return err
}

func (p *player) inputs(program *graph.Program, batch *backend.Batch) map[string][]float32 {
	inputs := map[string][]float32{}
	for _, n := range program.Nodes {
		op, ok := n.Op.(graph.Input)
		if !ok {
			continue
		}
		width := n.Width(batch.Keys())
		data := make([]float32, batch.Count(n)*width)
		takes := program.Has(func(reader *graph.Node) bool { return graph.Is[graph.Take](reader) && reader.Inputs[1] == n })
		for i := range data {
			switch {
			case takes:
				data[i] = float32(p.random.IntN(batch.TableRows+1) - 1)
			case p.input == nil:
				data[i] = float32(p.random.NormFloat64())
			default:
				data[i] = float32(p.input(p.random, i/width))
			}
		}
		inputs[op.Name] = data
	}
	return inputs
}

// spoil overwrites a slice that a callback owns, which must change nothing.
func (p *player) spoil(data []float32) {
	for i := range data {
		data[i] = float32(math.NaN())
	}
	p.spoiled = append(p.spoiled, data)
}

// disturb is the host's change to a tensor. It leaves zeros and -Inf, which mark unseen slots, as they are.
func disturb(data []float32) {
	for i := range data {
		data[i] *= 0.5 + float32(i%5)/4
	}
}

// read reads the slots [from, to) of every cache.
type read struct{ from, to int }

func (r read) String() string { return fmt.Sprintf("reading slots %d to %d", r.from, r.to) }

func (r read) perform(p *player) error {
	for _, cache := range p.programs[graph.Prefill].Caches() {
		data, err := p.session.ReadCache(cache, r.from, r.to)
		if err != nil {
			return err
		}
		p.observed = append(p.observed, record{p.label + ", " + cache.Name, data, cache.Shape[0] * cache.Shape[1], true, p.rounded})
	}
	return nil
}

type snapshot struct{}

func (snapshot) String() string          { return "snapshot" }
func (snapshot) perform(p *player) error { return p.session.Snapshot() }

type restore struct{}

func (restore) String() string          { return "restore" }
func (restore) perform(p *player) error { return p.session.Restore() }
