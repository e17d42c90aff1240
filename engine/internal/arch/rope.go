package arch

import (
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// ropeSettings finds RoPE's values in any of their spellings: rope_theta beside rope_scaling, as before
// transformers 5, or all of them in rope_parameters, which may hold an object for each layer type.
type ropeSettings struct {
	*settings
	objects  []string // the prefixes of the objects that may hold a value
	thetaKey string   // the key outside them for the base
}

// ropeSettings reads the rotation of a model that has only one.
func (b *builder) ropeSettings() ropeSettings {
	if b.config.has("rope_parameters." + fullAttention) {
		b.config.refuse("rope_parameters", "one set of values, since all "+b.Name+" layers rotate alike")
	}
	return ropeSettings{b.config, []string{"rope_scaling.", "rope_parameters."}, "rope_theta"}
}

// ropeSettingsFor reads the rotation of one layer type. The old spelling scales only the full-attention layers.
func (b *builder) ropeSettingsFor(layerType string) ropeSettings {
	if b.config.has("rope_parameters.rope_type") || b.config.has("rope_parameters.rope_theta") {
		b.config.refuse("rope_parameters", "an object for each layer type")
	}
	own := "rope_parameters." + layerType + "."
	if layerType == slidingAttention {
		return ropeSettings{b.config, []string{own}, "rope_local_base_freq"}
	}
	return ropeSettings{b.config, []string{"rope_scaling.", own}, "rope_theta"}
}

// key returns the spelling in use of a member of the objects, or of one of the keys outside them.
func (r ropeSettings) key(member string, outside ...string) string {
	var keys []string
	for _, object := range r.objects {
		keys = append(keys, object+member)
	}
	return r.spelling(append(keys, outside...)...)
}

func (r ropeSettings) typeKey() string {
	var keys []string
	for _, object := range r.objects {
		name := object[:len(object)-1]
		if r.overridden(name) && !r.has(name) {
			return name // the user's null turns scaling off, whatever the file says
		}
		if r.has(name) {
			typed[map[string]any](r.settings, name, "an object")
		}
		keys = append(keys, object+"rope_type", object+"type")
	}
	return r.spelling(keys...)
}

// rope returns the rotation of heads of that size. Only in a family that may rotate part of a head is partial set.
func (b *builder) rope(r ropeSettings, headSize int, partial bool) *graph.RoPE {
	theta := r.number(r.key("rope_theta", r.thetaKey))
	shareKey := r.key("partial_rotary_factor", "partial_rotary_factor")
	share := r.numberOr(shareKey, 1)
	typeKey := r.typeKey()
	if share > 1 || share != 1 && !partial && r.text(typeKey) != "proportional" && !r.overridden(shareKey) {
		r.refuse(shareKey, "1, or less in a family that rotates part of a head")
	}
	size := int(float64(headSize) * share)
	rope := &graph.RoPE{Frequencies: frequencies(theta, size), Scale: 1}

	switch r.text(typeKey) {
	case "":
		if key := r.key("factor"); !r.overridden(typeKey) && r.numberOr(key, 1) != 1 {
			r.refuse(key, "given with a rope_type that says how to scale")
		}
	case "default":
	case "linear":
		divide(rope.Frequencies, r.number(r.key("factor")))
	case "proportional": // the frequencies of the whole head, of which the lowest stand still
		rope.Frequencies = frequencies(theta, headSize)
		clear(rope.Frequencies[size/2:])
		divide(rope.Frequencies, r.numberOr(r.key("factor"), 1))
		size = headSize
	case "dynamic":
		b.scaleDynamically(r, rope, theta, size)
	case "llama3":
		b.scaleLlama3(r, rope)
	case "yarn":
		b.scaleYaRN(r, rope, theta)
	default:
		r.refuse(typeKey, "a supported RoPE type: default, dynamic, linear, llama3, proportional or yarn")
	}
	if size == 0 || size%2 != 0 {
		fail("the config asks RoPE to rotate %d values of a head of %d, but it rotates pairs", size, headSize)
	}

	var divisors []float32
	if key := r.key("frequency_divisors"); r.decode(key, &divisors) {
		if len(divisors) != len(rope.Frequencies) || slices.Min(divisors) <= 0 {
			r.refuse(key, show(len(rope.Frequencies))+" positive numbers")
		}
		if rope.Dynamic != nil {
			r.refuse(key, "absent with dynamic RoPE")
		}
		for i, divisor := range divisors {
			rope.Frequencies[i] /= divisor
		}
	}
	return rope
}

// frequencies rounds to f32 wherever transformers does, since a far position multiplies any difference.
func frequencies(theta float64, size int) []float32 {
	result := make([]float32, size/2)
	for i := range result {
		result[i] = 1 / float32(math.Pow(theta, float64(float32(2*i)/float32(size))))
	}
	return result
}

func divide(frequencies []float32, factor float64) {
	for i := range frequencies {
		frequencies[i] /= float32(factor)
	}
}

// blend moves a frequency from its slowed value, at zero and below, to its own, at one and above.
func blend(frequency float32, factor, kept float64) float32 {
	kept = min(max(kept, 0), 1)
	return float32(float64(frequency) * (kept + (1-kept)/factor))
}

// trainedLength is the context that the model had before it was stretched.
func (b *builder) trainedLength(r ropeSettings) float64 {
	const key = "original_max_position_embeddings"
	return float64(r.countOr(r.key(key, key), r.count("max_position_embeddings")))
}

// scaleDynamically raises the base for a sequence that is longer than the config states (dynamic NTK scaling).
func (b *builder) scaleDynamically(r ropeSettings, rope *graph.RoPE, theta float64, size int) {
	factor, trained := r.number(r.key("factor")), r.count("max_position_embeddings")
	b.ContextLength = max(b.ContextLength, int(min(factor*float64(trained), maxCount)))
	rope.Dynamic = &graph.DynamicRoPE{Trained: trained, Frequencies: func(length int) []float32 {
		stretch := float32(factor)*float32(length)/float32(trained) - float32(factor-1)
		base := float32(theta) * float32(math.Pow(float64(stretch), float64(size)/float64(size-2)))
		return frequencies(float64(base), size)
	}}
}

// scaleLlama3 slows the pairs that turned only a few times within the trained length.
func (b *builder) scaleLlama3(r ropeSettings, rope *graph.RoPE) {
	factor, low, high := r.number(r.key("factor")), r.number(r.key("low_freq_factor")), r.number(r.key("high_freq_factor"))
	if high < low {
		r.refuse(r.key("high_freq_factor"), "at least low_freq_factor")
	}
	for i, frequency := range rope.Frequencies {
		turns := b.trainedLength(r) * float64(frequency) / (2 * math.Pi)
		rope.Frequencies[i] = blend(frequency, factor, (turns-low)/(high-low))
	}
}

// scaleYaRN does so along a ramp over the pairs, and sharpens attention to make up for it (Peng et al. 2023).
func (b *builder) scaleYaRN(r ropeSettings, rope *graph.RoPE, theta float64) {
	trained, pairs := b.trainedLength(r), float64(len(rope.Frequencies))
	factor := r.numberOr(r.key("factor"), float64(r.count("max_position_embeddings"))/trained)
	b.ContextLength = max(b.ContextLength, int(min(factor*trained, maxCount)))

	pairThatTurns := func(turns float64) float64 { return pairs * math.Log(trained/(2*math.Pi*turns)) / math.Log(theta) }
	first, last := pairThatTurns(r.numberOr(r.key("beta_fast"), 32)), pairThatTurns(r.numberOr(r.key("beta_slow"), 1))
	if key := r.key("truncate"); !r.has(key) || r.flag(key) {
		first, last = math.Floor(first), math.Ceil(last)
	}
	if first, last = max(first, 0), min(last, 2*pairs-1); first == last {
		last += 0.001
	}
	for i, frequency := range rope.Frequencies {
		rope.Frequencies[i] = blend(frequency, factor, (last-float64(i))/(last-first))
	}

	sharpening := func(weight float64) float64 { return 1 + 0.1*weight*math.Log(max(factor, 1)) }
	scale := sharpening(1)
	if own, all := r.numberOr(r.key("mscale"), 0), r.numberOr(r.key("mscale_all_dim"), 0); own != 0 && all != 0 {
		scale = sharpening(own) / sharpening(all)
	}
	rope.Scale = float32(r.numberOr(r.key("attention_factor"), scale))
}

// interleavedAxes deals the rotated pairs to time, height and width in turn, until height and width have their share.
func (b *builder) interleavedAxes(pairs int) []int {
	var shares []int
	if key := b.ropeSettings().key("mrope_section", "mrope_section"); !b.config.decode(key, &shares) || len(shares) != 3 {
		b.config.refuse(key, "three numbers")
	}
	axes := make([]int, pairs)
	for pair := range axes {
		if pair/3 < shares[pair%3] {
			axes[pair] = pair % 3
		}
	}
	return axes
}
