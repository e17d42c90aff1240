package runner

import (
	"context"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Sample runs the rest of the prompt, and chooses the token that follows it from the graph's first output.
func (r *Run) Sample(ctx context.Context, work Work, sampling backend.Sampling) (int, error) {
	var logits []float32
	output, last, asked := r.model.Graph.Outputs[0], r.prompt.Length-1, work
	shared := slices.Contains(work.Keep, output)
	if !shared {
		work.Keep = append(slices.Clip(work.Keep), output)
	}
	work.Wants = func(slot int) bool { return slot == last || asked.Wants != nil && asked.Wants(slot) }
	work.Observe = func(rows Rows) error {
		if end := len(rows.Positions) - 1; rows.Name == output && rows.Positions[end] == last {
			logits = rows.Row(end)
			if shared {
				logits = slices.Clone(logits)
			}
		}
		if asked.Observe == nil || rows.Name == output && !shared {
			return nil
		}
		return asked.Observe(rows)
	}
	if err := r.Finish(ctx, work); err != nil {
		return 0, err
	}
	if work.Sampled == nil {
		return sampling.Sample(logits, r.Tokens(), r.done)
	}
	token, err := sampling.Sample(slices.Clone(logits), r.Tokens(), r.done)
	if err == nil {
		work.Sampled(logits, token)
	}
	return token, err
}

// Decode feeds token, samples the next and so on, until emit returns false or limit tokens are out.
// The device runs ahead of the host if it can, once the sampling's bans are over, and if nothing is kept or patched.
func (r *Run) Decode(
	ctx context.Context, token, limit int, work Work, sampling backend.Sampling, emit func(token int) bool,
) error {
	work.Phase = graph.Decode
	mayRunAhead := len(work.Keep) == 0 && work.Timed == nil && work.Sampled == nil && !r.model.Edits()
	more := true
	take := func(next int) bool {
		token, more = next, emit(next)
		limit--
		return more
	}
	for more && limit > 0 {
		r.Append(token)
		if steps := r.steady(limit); mayRunAhead && steps > 0 && sampling.Bans.Over(r.prompt.Length) {
			var err error
			if mayRunAhead, err = r.runAhead(ctx, steps, sampling, take); err != nil {
				return err
			}
			continue
		}
		next, err := r.Sample(ctx, work, sampling)
		if err != nil {
			return err
		}
		take(next)
	}
	return nil
}

// runAhead has the device decode from the token that was appended last, and reports whether it is able to.
func (r *Run) runAhead(
	ctx context.Context, limit int, sampling backend.Sampling, emit func(token int) bool,
) (able bool, err error) {
	plan, err := r.model.Plan(ctx, graph.Request{Phase: graph.Decode, Keep: r.model.Graph.Outputs[:1], Stretch: r.filled})
	if err != nil {
		return false, err
	}
	defer r.model.Pool.Return(plan)
	decoder, ok := plan.Plan.(backend.Decoder)
	if !ok || len(plan.inputs) > 0 {
		return false, nil
	}
	return true, decoder.Decode(ctx, r.session.Session, &backend.Run{
		Start: r.done, Row: r.prompt.row(r.model.Graph, r.done), Limit: limit,
		Sampling: sampling, Seen: slices.Clone(r.prompt.Tokens), Warn: r.listener.Warn,
		Emit: func(next int) bool {
			r.done++
			r.Append(next)
			return emit(next)
		},
	})
}
