package save

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/foreign"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// layOut returns the weights as transformers holds them, and takes from the config what only our readers write there.
func (s *saving) layOut() []*weights.Tensor {
	outIn := s.config["linear_layout"] == "out_in" // GPT-2, from GGUF
	delete(s.config, "linear_layout")
	var tensors []*weights.Tensor
	var decoded []string
	widened := false
	for _, w := range s.weights {
		t, old := w.value, s.stored(w.Name)
		if isPacked(t) {
			t, decoded = t.As(weights.F32), append(decoded, w.Name)
		}
		if w.Transposed || outIn && w.Kind == arch.Matrix {
			t = t.Transposed()
		}
		switch {
		case strings.HasSuffix(w.Name, ".conv1d.weight"), strings.HasSuffix(w.Name, ".conv.conv.weight"):
			t = t.Reshaped(t.Rows(), 1, t.Columns())
		case old != nil && len(old.Shape) != len(t.Shape): // they differ in axes of length one
			t = t.Reshaped(old.Shape...)
		}
		widened = widened || old != nil && t.Type != old.Type
		tensors = append(tensors, t.Renamed(w.Name))
	}
	if decoded != nil {
		s.notice("safetensors has no quantised types, so %s are written as their decoded values, in F32; "+
			"a .gguf file keeps them packed", some(decoded))
	}
	if widened || s.Files().IsForeign() {
		s.widen()
	}
	return append(fuseExperts(tensors), s.spare()...)
}

// widen has transformers load the weights as F32, where it would round them to the type that the config states.
func (s *saving) widen() {
	s.config["dtype"] = "float32"
	for _, value := range s.config {
		if part, ok := value.(object); ok && part["dtype"] != nil {
			part["dtype"] = "float32"
		}
	}
	if s.config["torch_dtype"] != nil {
		s.config["torch_dtype"] = "float32"
	}
}

// fuseExperts joins GGUF's two stacks of experts into the one that transformers has, [experts, 2 × inner, width].
func fuseExperts(tensors []*weights.Tensor) (fused []*weights.Tensor) {
	for _, t := range tensors {
		if strings.HasSuffix(t.Name, ".experts.up_proj") {
			continue
		}
		if block, ok := strings.CutSuffix(t.Name, ".experts.gate_proj"); ok {
			isUp := func(other *weights.Tensor) bool { return other.Name == block+".experts.up_proj" }
			up, inner := tensors[slices.IndexFunc(tensors, isUp)], t.Shape[1]
			var parts []*weights.Tensor
			for from := 0; from < t.Rows(); from += inner {
				parts = append(parts, t.RowRange(from, from+inner), up.RowRange(from, from+inner))
			}
			t = weights.Concat(block+".experts.gate_up_proj", parts...).Reshaped(t.Shape[0], 2*inner, t.Columns())
		}
		fused = append(fused, t)
	}
	return fused
}

// respell completes a config that GGUF or RDRR gave, and puts its rotations in terms that transformers knows.
func (s *saving) respell() error {
	text, err := json.Marshal(s.config)
	if err != nil {
		return err
	}
	if stated, err := arch.ReadStated(arch.Source{Config: text}); err == nil && s.Files().IsForeign() && s.Generates() {
		s.config["architectures"] = stated.Classes[:min(len(stated.Classes), 1)]
	}
	if s.Files().IsForeign() {
		s.config["pad_token_id"] = nil // a class's default may lie outside the table
	}
	rope, _ := textPart(s.config)["rope_parameters"].(object)
	if full, ok := rope[foreign.FullAttention].(object); ok {
		rope = full
	}
	if rope["frequency_divisors"] != nil {
		replaceDivisors(rope, s.Transformer.ContextLength)
	}
	for key, value := range s.config {
		if number, ok := value.(json.Number); ok && number == "0" && strings.HasSuffix(key, "softcapping") {
			s.config[key] = nil
		}
	}
	markFloats(s.config)
	return nil
}

func number(value any) float64 {
	text, _ := json.Marshal(value) // it came from JSON
	x, _ := strconv.ParseFloat(string(text), 64)
	return x
}

// replaceDivisors names the scaling that a GGUF file keeps only as a divisor for each frequency.
func replaceDivisors(rope object, context int) {
	const still = 1e20 // a divisor that stops a pair
	listed, _ := rope["frequency_divisors"].([]any)
	divisors := make([]float64, len(listed))
	for i, value := range listed {
		divisors[i] = number(value)
	}
	delete(rope, "frequency_divisors")
	factor, pairs := slices.Max(divisors), float64(len(divisors))
	if factor > still {
		turning := slices.IndexFunc(divisors, func(divisor float64) bool { return divisor > still })
		rope["rope_type"], rope["partial_rotary_factor"] = "proportional", float64(turning)/pairs
		return
	}
	const low, high, trained = 1.0, 4.0, 8192 // as in every Llama 3
	isLlama3 := true
	for i, divisor := range divisors {
		turns := trained / (2 * math.Pi * math.Pow(number(rope["rope_theta"]), float64(i)/pairs))
		kept := min(max((turns-low)/(high-low), 0), 1)
		isLlama3 = isLlama3 && math.Abs(divisor*(kept+(1-kept)/factor)-1) < tolerance
	}
	if isLlama3 {
		rope["rope_type"], rope["factor"], rope["original_max_position_embeddings"] = "llama3", factor, trained
		rope["low_freq_factor"], rope["high_freq_factor"] = low, high
		return
	}
	rope["rope_type"], rope["short_factor"], rope["long_factor"] = "longrope", divisors, divisors
	rope["factor"], rope["attention_factor"], rope["original_max_position_embeddings"] = 1.0, 1.0, context
}

// floatEndings end the keys for which transformers wants a float, even of a whole number.
var floatEndings = []string{
	"theta", "factor", "freq", "_eps", "epsilon", "softcapping", "multiplier", "_pct", "beta_fast", "beta_slow",
	"temperature", "top_p", "repetition_penalty",
}

// markFloats has such numbers written with a point, as Go does not.
func markFloats(config object) {
	for key, value := range config {
		if inner, ok := value.(object); ok {
			markFloats(inner)
		}
		isFloat := slices.ContainsFunc(floatEndings, func(end string) bool { return strings.HasSuffix(key, end) })
		text, _ := json.Marshal(value) // it came from JSON
		if _, err := strconv.Atoi(string(text)); err == nil && isFloat && key != "scale_factor" {
			config[key] = json.Number(string(text) + ".0")
		}
	}
}
