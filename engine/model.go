// Package engine loads language models and runs them on WebGPU, the CPU or XLA, with every tensor open to reading and change.
//
// [Load] gives a [Model], and [Model.With] a variant of it: another kernel path, a patch, an adapter, quantised weights.
// Models are immutable and safe for concurrent use. Callbacks run on the goroutine of the call, and may use any model.
// Results are plain data on the host. The package prints nothing: see [OnProgress], [OnWarning] and [OnText].
//
// A prompt is a string, which is encoded as [Model.Encode] does, or token ids as an []int.
package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/suggest"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// ErrClosed is returned for any use of a model after Close.
var ErrClosed = runner.ErrClosed

// Phase tells a prompt from the tokens generated after it.
type Phase = graph.Phase

// The phases.
const (
	PrefillPhase = graph.Prefill
	DecodePhase  = graph.Decode
)

// Model is a loaded model, or a variant of one.
type Model struct {
	// Config describes the model. Changing it changes nothing: that is what the option Config is for.
	Config ModelConfig

	variant
	*form
	family *family
	device backend.Device
	runner runner.Model
	claim  *claim // keeps the plans of the model's weights and path
	free   func() // nil if the model holds nothing but what its parent does
	closed atomic.Bool
	tower  atomic.Pointer[Model] // nil until a picture is read
}

// ModelConfig is a model's main figures. Where layers differ, they are those that its config states for the whole.
type ModelConfig struct {
	Source       string // as given to Load
	Architecture string // such as "Qwen3"
	Format       string // the types of the matrices, the commonest first, such as "Q4_K, Q6_K"

	Layers, Width, Inner        int
	Heads, CacheHeads, HeadSize int
	Experts, ExpertsPerToken    int // zero in a dense model
	Vocabulary, ContextLength   int

	Parameters, WeightBytes int64
}

// String describes the model in one line.
func (m *Model) String() string {
	count, unit := float64(m.Config.Parameters)/1e6, "M"
	if count >= 999.5 {
		count, unit = count/1e3, "B"
	}
	return fmt.Sprintf("%s: %s, %.3g%s parameters in %s, on %v", m.Config.Source, m.Config.Architecture, count, unit, m.Config.Format, m.Device())
}

// Close frees the model's memory: at once, or as soon as the calls that are running have ended. Closing what Load returned
// closes its variants too; closing a variant frees only what no other model uses. A model that becomes garbage is closed as well.
func (m *Model) Close() error {
	if !m.closed.Swap(true) && m.free != nil {
		m.free()
	}
	return nil
}

// enter keeps the model's memory and files in place until leave.
func (m *Model) enter() error {
	if m == nil || m.family == nil {
		return errors.New("the model is empty: make it with Load")
	}
	if m.closed.Load() {
		return ErrClosed
	}
	return m.runner.Pool.Enter()
}

func (m *Model) leave() { m.runner.Pool.Leave() }

// begin enters the model for a call, and reads the call's options. If it succeeds, leave must follow.
func (m *Model) begin(in call, options []Option) (*settings, error) {
	if err := m.enter(); err != nil {
		return nil, err
	}
	s := &settings{variant: m.variant}
	err := s.take(in, options)
	if err == nil && in&(inSampling|inLogits|inUnembed) != 0 {
		err = m.requireLogits()
	}
	if err != nil {
		m.leave()
		return nil, err
	}
	return s, nil
}

func (m *Model) requireLogits() error {
	if !m.described.Config.Logits {
		return fmt.Errorf("%s has no output head, so it gives no logits or text: use Embed or Trace", m.family.name)
	}
	return nil
}

// output is the name of the model's last tensor.
func (m *Model) output() string {
	if m.vae != nil {
		return decoder.output
	}
	if m.described.Config.Logits {
		return runner.Logits
	}
	return finalNorm
}

// phases lists the phases that the model has.
func (m *Model) phases() []Phase {
	if m.described.Config.Logits && m.described.Config.Causal {
		return []Phase{PrefillPhase, DecodePhase}
	}
	return []Phase{PrefillPhase}
}

// withPlan lends the plan that computes the model's output in a phase, and also any other tensors named.
func (m *Model) withPlan(ctx context.Context, phase Phase, use func(backend.Plan) error, also ...string) error {
	if err := checkPhases(phase); err != nil {
		return err
	}
	if err := m.enter(); err != nil {
		return err
	}
	defer m.leave()
	if !slices.Contains(m.phases(), phase) {
		return fmt.Errorf("%s generates nothing, so it has only PrefillPhase", m.family.name)
	}
	plan, err := m.runner.Plan(ctx, phase, append(also, m.output()), false)
	if err != nil {
		return err
	}
	defer m.runner.Pool.Return(plan)
	return use(plan.Plan)
}

// Names lists the tensors that can be traced and patched, in the order in which the model computes them.
func (m *Model) Names() []string { return slices.Clone(m.names) }

// WeightNames lists the model's weights under the checkpoint's names, in the order of their first use.
func (m *Model) WeightNames() []string { return weightNames(m.described.Weights) }

func weightNames(all []arch.Weight) []string {
	names := make([]string, len(all))
	for i, w := range all {
		names[i] = w.Name
	}
	return names
}

// Weight returns a weight as the model uses it, after Quantize and SetWeight but without adapters.
// A matrix is [out, in], unpacked and unpermuted.
func (m *Model) Weight(name string) (*tensor.Tensor, error) {
	if err := m.enter(); err != nil {
		return nil, err
	}
	defer m.leave()
	w, err := findWeight(m.described.Weights, name)
	if err != nil {
		return nil, err
	}
	return adopted(w.Tensor.Floats(), w.Tensor.Shape...), nil
}

func findWeight(all []arch.Weight, name string) (arch.Weight, error) {
	if i := slices.IndexFunc(all, func(w arch.Weight) bool { return w.Name == name }); i >= 0 {
		return all[i], nil
	}
	return arch.Weight{}, fmt.Errorf("the model has no weight named %q; the nearest are %s", name, strings.Join(suggest.Near(name, weightNames(all)), ", "))
}
