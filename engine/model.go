// Package engine loads language models and runs them on WebGPU, the CPU or XLA, with every tensor open to reading and
// change.
//
// [Load] gives a [Model], and [Model.With] a variant of it: another kernel path, a patch, an adapter, quantised weights.
// Models are immutable and safe for concurrent use. Callbacks run on the goroutine of the call, and may use any model.
// Results are plain data on the host. The package prints nothing: see [OnProgress], [OnWarning] and [OnText].
//
// A prompt is a string, which is encoded as [Model.Encode] does, or token ids as an []int.
package engine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/hub"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// ErrClosed is returned for any use of a model after Close.
var ErrClosed = runner.ErrClosed

// Phase tells a prompt from the tokens generated after it.
type Phase = graph.Phase

const (
	// PrefillPhase runs a prompt, many tokens at a time.
	PrefillPhase = graph.Prefill
	// DecodePhase generates, one token at a time.
	DecodePhase = graph.Decode
)

// Model is a loaded model, or a variant of one. A notebook shows it as a card.
//
// Wherever a method takes a prompt, that is a string or an []int of token ids.
type Model struct {
	// Config holds the model's sizes: Layers, Heads, Width and the rest.
	// Changing it changes nothing: that is what the option Config is for.
	Config ModelConfig

	model *model.Model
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

func wrapModel(m *model.Model, err error) (*Model, error) {
	if err != nil {
		return nil, err
	}
	c := m.Transformer
	config := ModelConfig{
		Source: m.Source, Architecture: m.Name, Layers: c.Layers, Width: c.Width, Inner: c.Inner,
		Heads: c.Heads, CacheHeads: c.KVHeads, HeadSize: c.HeadSize, Experts: c.Experts, ExpertsPerToken: c.ExpertsPerToken,
		Vocabulary: c.Vocabulary, ContextLength: cmp.Or(m.ContextLength, c.ContextLength),
	}
	config.Parameters, config.WeightBytes, config.Format = m.Size()
	return &Model{Config: config, model: m}, nil
}

// Load readies a model on a device. The source is a Hugging Face id (owner/repo, with @revision or :Q4_K_M if wanted),
// a checkpoint's folder, a .gguf file or an RDRR folder. Loads of the same files share their weights.
//
// With no Backend, it takes the one in DOPPLERNB_BACKEND, else a hardware GPU, else the CPU.
func Load(ctx context.Context, source string, options ...Option) (*Model, error) {
	return wrapModel(load(ctx, model.Transformer, source, "Load", options))
}

func load(ctx context.Context, kind *model.Kind, source, in string, options []Option) (*model.Model, error) {
	s := &call.Settings{}
	s.Kind = kind
	if err := take(s, in, options); err != nil {
		return nil, err
	}
	return model.Load(ctx, source, s.Variant)
}

// CacheFolder is where downloads go: the standard Hugging Face cache, which HF_HOME and HF_HUB_CACHE move.
func CacheFolder() string { return hub.FromEnvironment().Cache }

// With returns a variant of the model, which is itself unchanged. It allocates nothing on the device: the variant's
// plans are compiled when it first runs, and share every weight that the options leave alone.
func (m *Model) With(ctx context.Context, options ...Option) (*Model, error) {
	return wrapModel(within(m, "With", options, func(s *call.Settings) (*model.Model, error) {
		return m.model.With(ctx, s.Variant)
	}))
}

// Vision returns the model's vision tower, as a variant whose prompt is an image.Image: for Trace, Compare and Profile.
// Its tensors have a layer's usual names, and a row for each patch, tile after tile.
func (m *Model) Vision(ctx context.Context) (*Model, error) {
	return wrapModel(within(m, "", nil, func(*call.Settings) (*model.Model, error) { return m.model.Tower(ctx) }))
}

// String describes the model in one line.
func (m *Model) String() string {
	return summary(m.Config.Source, m.Config.Architecture, m.Config.Parameters, m.Config.Format, m.Device())
}

func summary(source, architecture string, parameters int64, format string, on Device) string {
	count, unit := float64(parameters)/1e6, "M"
	if count >= 999.5 {
		count, unit = count/1e3, "B"
	}
	return fmt.Sprintf("%s: %s, %.3g%s parameters in %s, on %v", source, architecture, count, unit, format, on)
}

// Close frees the model's memory: at once, or as soon as the calls that are running have ended. Closing what Load
// returned closes its variants too; closing a variant frees only what no other model uses. A model that no
// variable holds is freed later by itself.
func (m *Model) Close() error {
	if m.model != nil {
		m.model.Close()
	}
	return nil
}

// Names lists the tensors that can be traced and patched, in the order in which the model computes them.
func (m *Model) Names() []string { return m.model.Graph.Names() }

// Edits describes the model's edits, additions, patches and splices, in the order in which they apply.
func (m *Model) Edits() []string { return convert(m.model.Changes, model.Change.String) }

// WeightNames lists the model's weights under the checkpoint's names, in the order of their first use.
// Weight and SetWeight take those names.
func (m *Model) WeightNames() []string { return m.model.WeightNames() }

// Weight returns a weight by its Hugging Face name, with or without its family's prefix, such as "model.". It is as the
// model uses it, after Quantize and SetWeight, but without adapters: if one changes it, that is a warning, and
// MergedWeight has it with them. A matrix is [out, in], unpacked and unpermuted.
func (m *Model) Weight(name string) (*tensor.Tensor, error) {
	return within(m, "", nil, func(*call.Settings) (*tensor.Tensor, error) { return weight(m.model, name) })
}

func weight(m *model.Model, name string) (*tensor.Tensor, error) {
	w, err := m.Weight(name)
	if err != nil {
		return nil, err
	}
	if w.Adapted() {
		m.Warn(fmt.Sprintf("Weight gives %s without what its LoRA adapters change: MergedWeight includes that", w.Name))
	}
	return runner.Adopt(w.Base().Floats(), w.Base().Shape...), nil
}

// MergedWeight is Weight with the model's adapters merged in, at their scales. A model that has these for weights,
// and no adapters, computes the same. An adapter may make a tied output head differ from the embedding table.
func (m *Model) MergedWeight(name string) (*tensor.Tensor, error) {
	return within(m, "", nil, func(*call.Settings) (*tensor.Tensor, error) {
		w, err := m.model.Weight(name)
		if err != nil {
			return nil, err
		}
		return runner.Adopt(w.Merged(), w.Tensor.Shape...), nil
	})
}
