package runner

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Run is a prompt on its way through a model, in a session of its own.
type Run struct {
	model    *Model
	session  *session
	listener Listener
	prompt   Prompt
	done     int  // the slots that have run
	length   int  // of the prompt, without the tokens that were decoded after it
	reported bool // the listener has heard of a part of the prompt

	owner   string // if set, the next run of that variant may reuse the caches
	appends bool   // every cache is rewound by starting at an earlier slot
	marked  int

	filled   int  // the stretch with which the last slots ran
	refilled bool // the caches were filled again since the mark, which is lost
}

// Work says what is wanted from some rows. Its functions may be nil.
type Work struct {
	Phase graph.Phase
	Keep  []string
	// OnlyPicked has the kept tensors brought to the host at the rows that Wants chooses, where that is possible.
	OnlyPicked bool
	// Optional names the graph's optional inputs that Supply gives, beside those that it always gives.
	Optional []string
	Supply   func(*Inputs)
	// Derivatives, if set, extends the program. Each sequence has to run whole in one batch, which RunAll sees to.
	Derivatives *graph.Extension
	// Stateless says that the run ends with this work.
	Stateless bool
	// Wants chooses the slots whose logits, and other picked rows, are computed; nil chooses all.
	Wants func(slot int) bool
	// Observe receives the kept tensors, and owns their data. Names for one node get the same slice.
	Observe func(Rows) error
	// Force makes what Observe leaves in the data the tensor's value for the steps that follow.
	Force bool
	// Planned receives what each batch is about to run.
	Planned func(*graph.Program, []backend.Step)
	// Sampled receives the logits from which each token was chosen.
	Sampled func(logits []float32, token int)
	// Timed receives the time of each step.
	Timed func(phase graph.Phase, step backend.Step, batch *backend.Batch, elapsed time.Duration)

	shelf *Shelf // if set, it gets the kept tensors in place of Observe
}

func (w Work) request() graph.Request {
	return graph.Request{
		Phase: w.Phase, Inputs: slices.Clip(w.Optional), Keep: w.Keep, OnlyPicked: w.OnlyPicked, Stateless: w.Stateless,
		Extension: w.Derivatives,
	}
}

// Run does some work on the whole of a prompt, and keeps nothing for later.
func (m *Model) Run(ctx context.Context, prompt Prompt, work Work, listener Listener) error {
	r := m.Begin(prompt, listener)
	defer r.End()
	work.Stateless = true
	return r.Finish(ctx, work)
}

// Done is the number of slots that have run.
func (r *Run) Done() int { return r.done }

// Length is the number of slots in the prompt, with all that has been appended.
func (r *Run) Length() int { return r.prompt.Length }

// Tokens returns those that have run. Do not change them.
func (r *Run) Tokens() []int { return r.prompt.Tokens[:r.done] }

// Append continues the last sequence with more tokens, in place of any that have yet to run.
func (r *Run) Append(tokens ...int) {
	r.prompt.Tokens = append(r.Tokens(), tokens...)
	r.prompt.Length = len(r.prompt.Tokens)
}

// Finish runs the rest of the prompt.
func (r *Run) Finish(ctx context.Context, work Work) error { return r.Feed(ctx, r.prompt.Length, work) }

func (r *Run) plan(ctx context.Context, work Work, stretch int) (*Plan, error) {
	request := work.request()
	request.Stretch = stretch
	if work.Phase == graph.Prefill {
		request.Inputs = append(request.Inputs, r.prompt.Optional...)
	}
	return r.model.Plan(ctx, request)
}

// Next is the slot at which Finish would end its first batch.
func (r *Run) Next(ctx context.Context, work Work) (int, error) {
	stretch, end := r.stretch(r.prompt.Length, work.Phase)
	plan, err := r.plan(ctx, work, stretch)
	if err != nil {
		return 0, err
	}
	defer r.model.Pool.Return(plan)
	_, next, err := r.cut(plan, end, work)
	return next, err
}

// Feed runs the prompt as far as the slot end. Unless the graph is causal, a sequence has to end there.
func (r *Run) Feed(ctx context.Context, end int, work Work) error {
	if work.Phase == graph.Prefill {
		r.length = cmp.Or(r.prompt.Whole, r.prompt.Length)
	}
	if r.done == 0 && r.prompt.Sequence == nil {
		if err := cmp.Or(r.model.Admit(1), r.model.admit(0, r.length, r.prompt.Later)); err != nil {
			return err
		}
	}
	for {
		stretch, until := r.stretch(end, work.Phase)
		if r.done < until {
			if err := r.refill(ctx, stretch); err != nil {
				return err
			}
		}
		if err := r.feed(ctx, until, stretch, work); err != nil || until == end {
			return err
		}
	}
}

// feed is Feed, for slots that one plan can run.
func (r *Run) feed(ctx context.Context, end, stretch int, work Work) error {
	plan, err := r.plan(ctx, work, stretch)
	if err != nil {
		return err
	}
	defer r.model.Pool.Return(plan)
	for r.done < end {
		if err := ctx.Err(); err != nil {
			return err
		}
		batch, next, err := r.cut(plan, end, work)
		if err != nil {
			return err
		}
		// A prompt's optional inputs, which are its pictures, end with it.
		if len(plan.inputs) > 0 && r.prompt.Supply != nil && (work.Phase == graph.Prefill || r.prompt.Optional == nil) {
			if batch.Inputs, err = r.prompt.Supply(ctx, r.done, next); err != nil {
				return err
			}
		}
		if err := r.pass(plan, batch, next, work).run(ctx, r.session.Session); err != nil {
			return err
		}
		r.done = next
		if work.Phase == graph.Prefill && (r.reported || r.done < r.prompt.Length) {
			r.report(float64(r.done) / float64(r.prompt.Length))
		}
	}
	return nil
}

// pass returns that of the batch which ends at the slot end. Its one segment has slots for positions.
func (r *Run) pass(plan *Plan, batch *backend.Batch, end int, work Work) *pass {
	sequence := *cmp.Or(r.prompt.Sequence, &Sequence{})
	sequence.Observe = work.Observe
	segment := &Segment{Sequence: &sequence, Length: r.length - sequence.Continuation, From: r.done, To: end}
	return &pass{
		model: r.model, plan: plan, work: work, listener: r.listener,
		batch: batch, segments: []*Segment{segment}, prompt: &r.prompt,
	}
}

// report tells the listener what share of the prompt has run.
func (r *Run) report(share float64) {
	job := r.prompt.Job
	job.Total = cmp.Or(job.Total, int64(r.prompt.Length))
	job.Done = int64(math.Round(share * float64(job.Total)))
	r.reported = true
	r.listener.Report(job)
}

// Mark saves the run as it is, in place of any earlier mark.
func (r *Run) Mark() error {
	r.marked, r.refilled = 0, false
	if r.done == 0 {
		return nil
	}
	err := r.session.Snapshot()
	if err == nil {
		r.marked = r.done
	}
	return err
}

// Rewind goes back to the mark, or with none to the start.
func (r *Run) Rewind() error {
	r.done = r.marked
	if r.refilled {
		r.filled = stale
	}
	if r.marked == 0 || r.refilled {
		return nil
	}
	return r.session.Restore()
}

// ReadCache returns the last slots of a cache, as many as its readers can see.
func (r *Run) ReadCache(cache *graph.Cache) (record *Record, err error) {
	first := 0
	if cache.Window > 0 {
		first = max(0, r.done-cache.Window)
	}
	record = &Record{Name: cache.Name, Shape: cache.Shape, Positions: Span(first, r.done)}
	record.Data, err = r.session.ReadCache(cache, first, r.done)
	return record, err
}
