package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/cost"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// Trace keeps the tensors that match a pattern, such as "decoder.up_blocks.*.resnets.0", each [channels, height, width].
// The input is latents, which go through the decoder, or a picture, which goes through the encoder and then the decoder.
// Only as much of the VAE runs as those tensors need.
func (v *VAE) Trace(ctx context.Context, input any, pattern string, options ...Option) (*Trace, error) {
	s, err := v.begin(inTrace, options)
	if err != nil {
		return nil, err
	}
	defer v.model.leave()
	h, from, err := v.accept(input)
	if err != nil {
		return nil, err
	}
	names, err := v.choose(pattern, h, v.model.names)
	if err != nil {
		return nil, err
	}
	t := &Trace{records: make([]*runner.Record, len(names))}
	err = v.walk(ctx, h, s, runner.PictureWork{Picture: from, Keep: names, Observe: func(name string, p runner.Picture) error {
		t.records[slices.Index(names, name)] = p.Record(name)
		return nil
	}})
	if err != nil {
		return nil, err
	}
	return t, nil
}

// from lists the tensors from a half's input on.
func (v *VAE) from(h half) []string { return v.model.names[slices.Index(v.model.names, h.input):] }

// choose lists those of names that fit a pattern, and that an input to a half leads to.
func (v *VAE) choose(pattern string, h half, names []string) ([]string, error) {
	chosen, err := match(pattern, slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(v.from(h), name) }))
	if _, anywhere := match(pattern, names); err != nil && anywhere == nil {
		return nil, fmt.Errorf("%q names tensors of the encoder, which latents do not go through: give a picture", pattern)
	}
	return chosen, err
}

// walk is paint from a half's input on, through as many halves as the kept tensors lie in.
func (v *VAE) walk(ctx context.Context, h half, s *settings, work runner.PictureWork) error {
	keep, observe, start := work.Keep, work.Observe, work.Picture
	total := int64(start.Height * start.Width / (v.model.nodes[h.input].Zoom * v.model.nodes[h.input].Zoom) * v.model.vae.Scale * v.model.vae.Scale)
	work.Warn, work.Progress = s.warn, func(done float64) {
		s.report(Progress{Task: h.task, Unit: "pixels", Done: int64(done * float64(total)), Total: total})
	}
	if h == encoder {
		split := slices.IndexFunc(keep, func(name string) bool { return slices.Contains(v.from(decoder), name) })
		if split < 0 {
			return v.paint(ctx, h, work)
		}
		first := work
		first.Keep, first.Observe = append(slices.Clone(keep[:split]), encoder.output), func(name string, p runner.Picture) error {
			if name == encoder.output {
				work.Picture = p
			}
			if !slices.Contains(keep, name) {
				return nil
			}
			return observe(name, p)
		}
		if err := v.paint(ctx, h, first); err != nil {
			return err
		}
		h, work.Keep = decoder, keep[split:]
	}
	return v.paint(ctx, h, work)
}

// Profile times each step of decoding latents, or of encoding a picture, after a run to warm up. All are in PrefillPhase.
// FLOPs are those of the plain sums, so a kernel that needs fewer, as Winograd's does, can seem to pass the device's limit.
func (v *VAE) Profile(ctx context.Context, input any, options ...Option) (*Profile, error) {
	s, err := v.begin(inProfile, options)
	if err != nil {
		return nil, err
	}
	defer v.model.leave()
	h, from, err := v.accept(input)
	if err != nil {
		return nil, err
	}
	p := &Profile{}
	if p.Limits, err = measure(ctx, v.model.device); err != nil {
		return nil, err
	}
	work := runner.PictureWork{Picture: from, Keep: []string{h.output}, Observe: func(string, runner.Picture) error { return nil }}
	work.Timed = func(step backend.Step, batch *backend.Batch, elapsed time.Duration) {
		timed := labelStep(PrefillPhase, step)
		timed.Calls, timed.Time = 1, elapsed
		timed.Bytes, timed.FLOPs = cost.Batch{Picks: 1, Cells: batch.Height * batch.Width}.Of(step.Nodes)
		p.Steps = append(p.Steps, timed)
	}
	for range 2 {
		p.Steps = nil
		if err := v.walk(ctx, h, s, work); err != nil {
			return nil, err
		}
	}
	p.Device = v.Device()
	return p, nil
}
