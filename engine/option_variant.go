package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

var errNilTensor = errors.New("the tensor is nil")

// Backend runs a model on "webgpu", "cpu" or "xla". Naming webgpu accepts a software adapter. For Load and With.
func Backend(name string) Option {
	return option("Backend", inVariant, func(s *settings) error {
		if !slices.Contains([]string{webgpuBackend, cpuBackend, xlaBackend}, name) {
			return fmt.Errorf("there is no backend %q: use webgpu, cpu or xla", name)
		}
		s.backend = name
		return nil
	})
}

// RequireGPU fails unless the model's device is a hardware GPU. For Load and With.
func RequireGPU() Option {
	return option("RequireGPU", inVariant, func(s *settings) error {
		s.requireGPU = true
		return nil
	})
}

// ContextLength is the most tokens that a text may have; by default, what the model's config states.
// Caches grow as they are used, so a long context costs nothing until it is filled. For Load and With.
func ContextLength(tokens int) Option {
	return count("ContextLength", inVariant, tokens, 1, func(s *settings) *int { return &s.contextLength })
}

// Quantize stores a model's matrices as "q4_k" or "q8_0". The embedding table and the output head become q8_0 in either case,
// and a matrix that is already quantised to no more bytes stays as it is. For Load and With.
func Quantize(format string) Option {
	return option("Quantize", inVariant, func(s *settings) error {
		t, ok := map[string]weights.Type{"q4_k": weights.Q4K, "q8_0": weights.Q8_0}[strings.ToLower(format)]
		if !ok {
			return fmt.Errorf("weights cannot be quantised to %q: use q4_k or q8_0, or load a GGUF file for other types", format)
		}
		s.quantize = &t
		return nil
	})
}

// Config overrides a key of the model's config.json; a dot reaches into an object. A key that the model does not read
// is an error. For Load and With.
func Config(key string, value any) Option {
	// A copy, since each later variant reads the value again, and the caller may have changed a map or a slice by then.
	var copied any
	text, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(text, &copied)
	}
	return option("Config", inVariant, func(s *settings) error {
		if err != nil {
			return fmt.Errorf("the value of %s cannot be written in a config.json: %w", key, err)
		}
		s.overrides = with(s.overrides, key, copied)
		return nil
	})
}

// SetWeight replaces a weight, which keeps the name and shape that Model.Weight gives it. For Load and With.
func SetWeight(name string, value *tensor.Tensor) Option {
	return option("SetWeight", inVariant, func(s *settings) error {
		if value == nil {
			return errNilTensor
		}
		s.replaced = with(s.replaced, name, replacement{serial.Add(1), weights.FromFloats(name, value.Floats(), value.Shape()...)})
		return nil
	})
}

// with returns a copy of a map with one more entry.
func with[V any](old map[string]V, key string, value V) map[string]V {
	entries := map[string]V{}
	maps.Copy(entries, old)
	entries[key] = value
	return entries
}

// LoRA attaches an adapter: a PEFT folder or Hugging Face id, or Doppler's JSON. Adapters stack. For Load and With.
func LoRA(source string) Option {
	return option("LoRA", inVariant, func(s *settings) error {
		s.adapters = append(slices.Clip(s.adapters), adapter{id: serial.Add(1), source: source, scale: 1})
		return nil
	})
}

// LoRAScale sets the strength of the last adapter attached: 1 is as it was trained, and 0 removes it. For Load and With.
func LoRAScale(scale float64) Option {
	return option("LoRAScale", inVariant, func(s *settings) error {
		last := len(s.adapters) - 1
		switch {
		case last < 0:
			return errors.New("the model has no adapter: attach one with LoRA first")
		case math.IsNaN(scale) || math.IsInf(scale, 0):
			return fmt.Errorf("got %v, but it must be finite", scale)
		case scale == 0:
			s.adapters = s.adapters[:last]
		default:
			s.adapters = slices.Clone(s.adapters)
			s.adapters[last].scale = scale
		}
		return nil
	})
}

// Pipeline rearranges or skips the parts of each layer. It takes Doppler's layer pipeline, {"steps": [...], "overrides": [...]},
// as JSON text or the name of a file, and beats one in the kernel path. For Load and With.
func Pipeline(jsonOrFile string) Option {
	return option("Pipeline", inVariant, func(s *settings) (err error) {
		s.pipeline, err = readJSON(jsonOrFile)
		return err
	})
}

// readJSON returns text that looks like JSON, and otherwise the file of that name.
func readJSON(jsonOrFile string) ([]byte, error) {
	if text := strings.TrimSpace(jsonOrFile); strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[") {
		return []byte(text), nil
	}
	return jsonfile.Bytes(jsonOrFile)
}

// Progress is the state of a download, or of a run that takes several batches.
type Progress struct {
	Task        string // a file's name, "prefill", "embedding", "pictures", "encoding" or "decoding"
	Unit        string // "bytes", "tokens", "tiles" or "pixels"
	Done, Total int64
}

// OnProgress reports long jobs. Given to Load or With it lasts, and given to any other call it is for that call.
func OnProgress(report func(Progress)) Option {
	return option("OnProgress", inAny, func(s *settings) error {
		s.onProgress = report
		return nil
	})
}

// OnWarning receives what is worth knowing but is no error, such as an f16 overflow that was redone in f32.
// Given to Load or With it lasts, and given to any other call it is for that call.
func OnWarning(warn func(message string)) Option {
	return option("OnWarning", inAny, func(s *settings) error {
		s.onWarning = warn
		return nil
	})
}

// Quiet turns off OnText and OnProgress.
func Quiet() Option {
	return option("Quiet", inAny, func(s *settings) error {
		s.onText, s.onProgress = nil, nil
		return nil
	})
}
