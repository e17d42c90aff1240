package doppler

import (
	"fmt"

	"github.com/dopplernb/dopplernb/bindings/internal/session"
	"github.com/dopplernb/dopplernb/bindings/internal/view"
	"github.com/dopplernb/dopplernb/engine"
)

// Model is a loaded model, or a variant of one. It shows as a card.
//
// Wherever a method takes a prompt, that is a string or an []int of token ids.
type Model struct {
	// Config holds its sizes: Layers, Heads, Width and the rest.
	Config ModelConfig
	model  *engine.Model
}

type (
	// ModelConfig describes a model.
	ModelConfig = engine.ModelConfig
	// Device is the backend and the hardware that run a model.
	Device = engine.Device
)

func wrapModel(m *engine.Model) *Model { return &Model{Config: m.Config, model: m} }

// Load loads a model from a Hugging Face id (with @revision, or :Q4_K_M for a GGUF file), a folder, a .gguf file or an RDRR folder.
// It takes a hardware GPU if there is one, else the CPU, and says which. Loading the same model again shares its weights.
//
// Options: Backend, RequireGPU, ContextLength and all that With takes.
func Load(source string, options ...Option) *Model {
	m := must(engine.Load(Context(), source, reporting(source, options)...))
	session.Host.Update("doppler "+source, view.Remark(fmt.Sprintf("Loaded %s on %v", source, m.Device())))
	return wrapModel(m)
}

// With returns a variant that shares m's weights where it can. m is unchanged.
//
// Options: Path, Use, Patch, Add, Quantize, LoRA, LoRAScale, Config, SetWeight, Pipeline, Backend.
func (m *Model) With(options ...Option) *Model {
	return wrapModel(must(m.model.With(Context(), reporting("With", options)...)))
}

// Close frees the model's memory at once. A model that no variable holds is freed later by itself.
func (m *Model) Close() { check(m.model.Close()) }

// Device says which backend and hardware run the model, and how many bytes are allocated there.
func (m *Model) Device() Device { return m.model.Device() }

// String describes the model in one line.
func (m *Model) String() string { return m.model.String() }

// Encode returns a text's token ids, with any special tokens that the tokenizer adds by default.
func (m *Model) Encode(text string) []int { return must(m.model.Encode(text)) }

// Decode returns the text of token ids.
func (m *Model) Decode(ids []int) string { return must(m.model.Decode(ids)) }

// Token returns the id of a text that is exactly one token, such as " Mary".
func (m *Model) Token(text string) int { return must(m.model.Token(text)) }

// Pieces returns the text of each token, for labels.
func (m *Model) Pieces(ids []int) []string { return m.model.Pieces(ids) }

// Logits returns the scores of the next token after each position of a prompt: [positions, vocabulary].
//
// Options: Positions, of which Positions(-1) computes only the last.
func (m *Model) Logits(prompt any, options ...Option) *Tensor {
	return must(m.model.Logits(Context(), prompt, reporting("Logits", options)...))
}

// Unembed applies the final norm and the output head to a residual stream [..., width], and returns logits [..., vocabulary].
func (m *Model) Unembed(x *Tensor, options ...Option) *Tensor {
	return must(m.model.Unembed(Context(), x, reporting("Unembed", options)...))
}

// Embed returns one vector for each text, as sentence-transformers computes it: [texts, width].
//
// Options: EmbedAs.
func (m *Model) Embed(texts []string, options ...Option) *Tensor {
	return must(m.model.Embed(Context(), texts, reporting("Embed", options)...))
}

// Weight returns a weight by its Hugging Face name, unpacked. A matrix is [out, in].
func (m *Model) Weight(name string) *Tensor { return must(m.model.Weight(name)) }

// WeightNames lists the names that Weight and SetWeight take.
func (m *Model) WeightNames() []string { return m.model.WeightNames() }

// Names lists the tensors that can be traced and patched, in the order they are computed.
func (m *Model) Names() []string { return m.model.Names() }
