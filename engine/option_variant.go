package engine

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/device"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/names"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Backend runs a model on "webgpu", "cpu" or "xla". Naming webgpu accepts a software adapter.
//
// For Load, With, LoadVAE, VAE.With, Apply and Train.
func Backend(name string) Option {
	known := slices.Contains([]string{device.WebGPU, device.CPU, device.XLA}, name)
	fault := unless(known, "there is no backend %q: use webgpu, cpu or xla", name)
	return option("Backend", fault, func(s *call.Settings) { s.Backend = name })
}

// RequireGPU fails unless the model's device is a hardware GPU, where there would be a fall back to the CPU.
//
// For Load, With, LoadVAE, VAE.With, Apply and Train.
func RequireGPU() Option {
	return option("RequireGPU", nil, func(s *call.Settings) { s.RequireGPU = true })
}

// ContextLength is the most tokens that a text may have; by default, what the model's config states.
// Caches grow as they are used, so a long context costs nothing until it is filled.
//
// For Load and With.
func ContextLength(tokens int) Option {
	return option("ContextLength", atLeast(tokens, 1), func(s *call.Settings) { s.ContextLength = tokens })
}

// Quantize stores a model's matrices as "q4_k" or "q8_0". The embedding table and the output head become q8_0 in either
// case, and a matrix that is already quantised to no more bytes stays as it is. QuantizeWeights makes exceptions.
//
// For Load and With.
func Quantize(format string) Option {
	t, ok := map[string]weights.Type{"q4_k": weights.Q4K, "q8_0": weights.Q8_0}[strings.ToLower(format)]
	fault := unless(ok, "weights cannot be quantised to %q: use q4_k or q8_0, or load a GGUF file for other types", format)
	return option("Quantize", fault, func(s *call.Settings) { s.Quantize = &t })
}

// QuantizeWeights gives the matrices that match a pattern a type of their own: "q4_k", "q8_0", "f16", "bf16", "f32", or
// "none" for the one that they have. The pattern is over WeightNames, as in "*.v_proj.* *.down_proj.*". It beats
// Quantize, in either order, and a later pattern beats an earlier one. A tied output head follows its embedding table
// unless it is named.
//
// For Load and With.
func QuantizeWeights(pattern, format string) Option {
	return Option{"QuantizeWeights", func(s *call.Settings) error { return s.Pack(pattern, format) }}
}

// Config overrides a key of the model's config.json, as in Config("rope_theta", 1e6); a dot reaches into an object.
// A key that the model does not read is an error. Given to LoadAutoencoder, it is for the autoencoder's config.
//
// For Load, With, LoadVAE, VAE.With and LoadAutoencoder.
func Config(key string, value any) Option {
	// A copy, since each later variant reads the value again, and the caller may have changed a map or a slice by then.
	var copied any
	text, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(text, &copied)
	}
	fault := unless(err == nil, "the value of %s cannot be written in a config.json: %w", key, err)
	return option("Config", fault, func(s *call.Settings) { s.Overrides = with(s.Overrides, key, copied) })
}

// SetWeight replaces a weight, which is named as for Weight and keeps its shape.
//
// For Load, With, LoadVAE and VAE.With.
func SetWeight(name string, value *tensor.Tensor) Option {
	return option("SetWeight", given(value), func(s *call.Settings) {
		s.SetWeight(name, weights.FromFloats(name, value.Floats(), value.Shape()...))
	})
}

func given(x *tensor.Tensor) error { return unless(x != nil, "%w", call.ErrNilTensor) }

// LoRA attaches an adapter: a PEFT folder or Hugging Face id, or Doppler's JSON. Adapters stack. If its folder has a
// tokenizer or a chat template, the variant uses those. An adapter that lies beside a model's weights is attached by Load.
//
// For Load and With.
func LoRA(source string) Option {
	return option("LoRA", nil, func(s *call.Settings) { s.Attach(source) })
}

// LoRAScale sets the strength of the last adapter attached: 1 is as it was trained, and 0 removes it.
//
// For Load and With.
func LoRAScale(scale float64) Option {
	return Option{"LoRAScale", func(s *call.Settings) error { return s.ScaleAdapter(scale) }}
}

// Pipeline rearranges or skips the parts of each layer. It takes Doppler's layer pipeline,
// {"steps": [...], "overrides": [...]}, as JSON text or the name of a file, and beats one in the kernel path.
//
// For Load and With.
func Pipeline(jsonOrFile string) Option {
	return Option{"Pipeline", func(s *call.Settings) (err error) {
		s.Pipeline, err = jsonfile.TextOrFile(jsonOrFile)
		return err
	}}
}

// Site tells a Patch where it is: the tensor's Name, its Layer, the Phase, and Start, the position of its first row.
type Site struct {
	Name  string
	Layer int // -1 outside the layers
	Phase Phase
	Start int // the position of the first row

	Rows         int // how many positions, from Start on, the patch is given
	PromptLength int // in tokens; those that are generated come after it
	Prompt       int // its index among a call's many; a patch is given one prompt's rows at a time
}

// Row returns the index of a position's row in what the patch is given, and whether it is there at all: a long prompt
// comes in pieces, and each generated token alone. A negative position counts back from the end of the prompt.
func (s Site) Row(position int) (row int, ok bool) {
	if position < 0 {
		position += s.PromptLength
	}
	row = position - s.Start
	return row, 0 <= row && row < s.Rows
}

// Patch replaces each tensor that matches a pattern with what edit returns, which must have the same shape.
// x is the tensor as Trace gives it, for one run of tokens, the first at position at.Start: a part of the prompt, or one
// generated token. In a VAE it is the whole tensor, or one tile of it. Patches stack, in order.
// To change one position, find its row with at.Row.
//
// For Load, With, LoadVAE and VAE.With.
func Patch(pattern string, edit func(x *tensor.Tensor, at Site) *tensor.Tensor) Option {
	change := model.Patch(pattern, func(x *tensor.Tensor, at model.Site) *tensor.Tensor { return edit(x, Site(at)) })
	return option("Patch", unless(edit != nil, "the function is nil"), func(s *call.Settings) {
		s.Changes = append(slices.Clip(s.Changes), change)
	})
}

// Add adds a vector to every row of each tensor that matches a pattern. Unlike Patch it runs on the device, at full
// speed. The vector has the shape of a row, or of a row's last axes; in a VAE, a value for each channel.
//
// For Load, With, LoadVAE and VAE.With.
func Add(pattern string, vector *tensor.Tensor) Option {
	return option("Add", given(vector), func(s *call.Settings) {
		s.Changes = append(slices.Clip(s.Changes), model.Addition(pattern, vector))
	})
}

// Path runs a model on a kernel path: a built-in one by its id (see Paths), a file, or a *KernelPath. It replaces the
// one before, and any kernels in that. Unless a Backend is named, it moves the model to webgpu, on a software adapter
// if need be. The other backends take only "exact", which is what they do anyway.
//
// For Load, With, LoadVAE, VAE.With, Apply and Train.
func Path(idOrFileOrValue any) Option {
	return Option{"Path", func(s *call.Settings) (err error) {
		if name, ok := idOrFileOrValue.(string); ok {
			s.Path, err = kernelpath.Open(name)
			return err
		}
		if p, ok := idOrFileOrValue.(*KernelPath); ok && p != nil && p.path != nil {
			s.Path = p.path
			return nil
		}
		return fmt.Errorf("got %T, but a path is an id, a file's name or a *KernelPath from ReadPath", idOrFileOrValue)
	}}
}

// Use puts a kernel into the model's path, at the tensors that match a pattern, in some phases or else in both.
//
// For Load, With, LoadVAE and VAE.With.
func Use(kernel *Shader, pattern string, phases ...Phase) Option {
	return Option{"Use", func(s *call.Settings) error {
		parsed, err := kernel.parse()
		if err != nil {
			return err
		}
		if strings.TrimSpace(pattern) == "" {
			return names.ErrEmptyPattern
		}
		path, err := s.PathOrDefault()
		if err != nil {
			return err
		}
		s.Path, err = path.Place(kernelpath.Step{Tensor: pattern}, parsed, phases...)
		return err
	}}
}

// Vision gives options to a model's vision tower alone, such as a Patch of one of the tower's tensors or a kernel for
// it. The tower otherwise follows the model's backend, path and weights, but not its Patch, Add and Use.
//
// For Load and With.
func Vision(options ...Option) Option {
	options = slices.Clone(options)
	apply := func(v *model.Variant) error {
		s := call.Settings{Variant: *v}
		err := take(&s, "With", options)
		*v = s.Variant
		return err
	}
	return option("Vision", nil, func(s *call.Settings) {
		if len(options) > 0 {
			s.TowerOptions = append(slices.Clip(s.TowerOptions), apply)
		}
	})
}
