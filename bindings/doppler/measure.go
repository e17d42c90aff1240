package doppler

import (
	"errors"

	"github.com/dopplernb/dopplernb/engine"
)

// Subject is what Compare takes: a *Model, a *VAE or a *Trace.
type Subject interface{ subject() engine.Subject }

func (m *Model) subject() engine.Subject { return m.model }
func (t *Trace) subject() engine.Subject { return t.unwrap() }

// Comparison says where two runs part. OK is the verdict, First names the first tensor at fault, with its Phase and Kernel,
// Tensors has every tensor's error, and KL and Top1 measure the effect on logits.
type Comparison struct{ *engine.Comparison }

// Difference is one tensor's error, relative to the reference's largest value: Accumulated, and for its op Alone.
type Difference = engine.Difference

// Compare runs a prompt and some decode steps through two models, or a model and a trace, and lines their tensors up by name.
// With a trace, a nil prompt means the trace's own tokens. For VAEs the prompt is a picture or latents.
//
// Options: Tolerance, Steps, Keep, Layers.
func Compare(reference, candidate Subject, prompt any, options ...Option) *Comparison {
	if reference == nil || candidate == nil {
		check(errors.New("Compare takes two models or traces, but got nil"))
	}
	return &Comparison{must(engine.Compare(Context(), reference.subject(), candidate.subject(), prompt, reporting("Compare", options)...))}
}

// Require ends the cell, with the table of errors, unless the two runs agree.
func (c *Comparison) Require() { check(c.Comparison.Require()) }

type (
	// Profile is the time that each step of a model took.
	Profile = engine.Profile
	// StepTime is one step of a Profile, or a sum of steps.
	StepTime = engine.StepTime
)

// Profile times every step of a prompt's prefill and of decoding after it, on the device.
//
// Options: Steps.
func (m *Model) Profile(prompt any, options ...Option) *Profile {
	return must(m.model.Profile(Context(), prompt, reporting("Profile", options)...))
}

// Benchmark is a model's speed: Prefill and Decode each have Median, Lowest and Highest, in tokens a second.
type Benchmark struct{ *engine.Benchmark }

// Bench measures prefill and decode, after a run to warm up.
//
// Options: PromptTokens, MaxTokens, Depth, Repeats, and those of sampling.
func (m *Model) Bench(options ...Option) *Benchmark {
	return &Benchmark{must(m.model.Bench(Context(), reporting("Bench", options)...))}
}

// RequireWithin ends the cell if the model is slower than a baseline by more than a share, such as 0.05.
// It runs the two in turns, so that a busy machine slows both alike.
func (b *Benchmark) RequireWithin(baseline *Model, slack float64) {
	check(b.Benchmark.RequireWithin(Context(), baseline.model, slack))
}
