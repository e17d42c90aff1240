package arch

import (
	"cmp"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// ropeSettings finds RoPE's values in any of their spellings: rope_theta beside rope_scaling, as before
// transformers 5, or all of them in rope_parameters, which may hold an object for each layer type.
type ropeSettings struct {
	*Settings
	objects  []string // the prefixes of the objects that may hold a value
	thetaKey string   // the key outside them for the base
}

// ropeSettings reads the rotation of a model that has only one.
func (b *Builder) ropeSettings() ropeSettings {
	if b.Settings.Has("rope_parameters." + fullAttention) {
		b.Settings.Refuse("rope_parameters", "one set of values, since all "+b.Name+" layers rotate alike")
	}
	return ropeSettings{b.Settings, []string{"rope_scaling.", "rope_parameters."}, "rope_theta"}
}

// ropeSettingsFor reads the rotation of one layer type. The old spelling scales only the full-attention layers.
func (b *Builder) ropeSettingsFor(layerType string) ropeSettings {
	if b.Settings.Has("rope_parameters.rope_type") || b.Settings.Has("rope_parameters.rope_theta") {
		b.Settings.Refuse("rope_parameters", "an object for each layer type")
	}
	own := "rope_parameters." + layerType + "."
	if layerType == slidingAttention {
		return ropeSettings{b.Settings, []string{own}, "rope_local_base_freq"}
	}
	return ropeSettings{b.Settings, []string{"rope_scaling.", own}, "rope_theta"}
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
		if r.overridden(name) && !r.Has(name) {
			return name // the user's null turns scaling off, whatever the file says
		}
		if r.Has(name) {
			typed[map[string]any](r.Settings, name, "an object")
		}
		keys = append(keys, object+"rope_type", object+"type")
	}
	return r.spelling(keys...)
}

// Rotation returns that of heads of some size, in the layers of a type, or with no type in all.
func (b *Builder) Rotation(layerType string, headSize int) *graph.RoPE {
	if headSize < 1 || headSize > maxHeadSize {
		Fail("a rotation is of heads of 1 to %d values, not %d", maxHeadSize, headSize)
	}
	if layerType != "" {
		return b.rope(b.ropeSettingsFor(layerType), headSize)
	}
	rope := b.rope(b.ropeSettings(), headSize)
	if b.store.preset.RoPE.ThreeAxes {
		rope.Axes = b.interleavedAxes(len(rope.Frequencies))
	}
	return rope
}

func (b *Builder) rope(r ropeSettings, headSize int) *graph.RoPE {
	own := b.store.preset.RoPE
	thetaKey := r.key("rope_theta", r.thetaKey)
	if !r.Has(thetaKey) && !r.Has(r.thetaKey) {
		thetaKey = r.thetaKey // the name that a message should give
	}
	theta := r.Number(thetaKey)
	shareKey := r.key("partial_rotary_factor", "partial_rotary_factor")
	share := r.NumberOr(shareKey, 1)
	typeKey := r.typeKey()
	if share > 1 || share != 1 && !own.Partial && r.Text(typeKey) != "proportional" && !r.overridden(shareKey) {
		r.Refuse(shareKey, "1, or less in a family that rotates part of a head")
	}
	size := int(float64(headSize) * share)
	rope := &graph.RoPE{Frequencies: Frequencies(theta, size), Scale: 1}

	switch cmp.Or(own.Types[r.Text(typeKey)], r.Text(typeKey)) {
	case "":
		if key := r.key("factor"); !r.overridden(typeKey) && r.NumberOr(key, 1) != 1 {
			r.Refuse(key, "given with a rope_type that says how to scale")
		}
	case "default":
	case "linear":
		divide(rope.Frequencies, r.Number(r.key("factor")))
	case "proportional": // the frequencies of the whole head, of which the lowest stand still
		rope.Frequencies = Frequencies(theta, headSize)
		clear(rope.Frequencies[size/2:])
		divide(rope.Frequencies, r.NumberOr(r.key("factor"), 1))
		size = headSize
	case "dynamic":
		b.scaleDynamically(r, rope, theta, size)
	case "llama3":
		b.scaleLlama3(r, rope)
	case "longrope":
		b.scaleLongRoPE(r, rope, theta, size)
	case "yarn":
		b.scaleYaRN(r, rope, theta)
	default:
		r.Refuse(typeKey, "a supported RoPE type: default, dynamic, linear, llama3, longrope, proportional or yarn")
	}
	if size == 0 || size%2 != 0 {
		Fail("the config asks RoPE to rotate %d values of a head of %d, but it rotates pairs", size, headSize)
	}

	var divisors []float32
	if key := r.key("frequency_divisors"); r.Decode(key, &divisors) {
		if len(divisors) != len(rope.Frequencies) || slices.Min(divisors) <= 0 {
			r.Refuse(key, show(len(rope.Frequencies))+" positive numbers")
		}
		if rope.Dynamic != nil {
			r.Refuse(key, "absent with dynamic RoPE")
		}
		for i, divisor := range divisors {
			rope.Frequencies[i] /= divisor
		}
	}
	return rope
}

// Frequencies are those of a plain rotation. They are rounded to f32 wherever transformers rounds them, since a far
// position multiplies any difference.
func Frequencies(theta float64, size int) []float32 {
	result := make([]float32, size/2)
	for i := range result {
		result[i] = 1 / power(theta, i, size)
	}
	return result
}

func power(theta float64, pair, size int) float32 {
	return float32(math.Pow(theta, float64(float32(2*pair)/float32(size))))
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
func (b *Builder) trainedLength(r ropeSettings) float64 {
	const key = "original_max_position_embeddings"
	return float64(r.CountOr(r.key(key, key), r.Count("max_position_embeddings")))
}

// scaleDynamically raises the base for a sequence that is longer than the config states (dynamic NTK scaling).
func (b *Builder) scaleDynamically(r ropeSettings, rope *graph.RoPE, theta float64, size int) {
	factor, trained := r.Number(r.key("factor")), r.Count("max_position_embeddings")
	b.ContextLength = max(b.ContextLength, int(min(factor*float64(trained), maxCount)))
	rope.Dynamic = &graph.DynamicRoPE{Trained: trained, Frequencies: func(length int) []float32 {
		stretch := float32(factor)*float32(length)/float32(trained) - float32(factor-1)
		base := float32(theta) * float32(math.Pow(float64(stretch), float64(size)/float64(size-2)))
		return Frequencies(float64(base), size)
	}}
}

// scaleLongRoPE slows each pair by a factor of its own: by one list of them in a sequence that is within the trained
// length, and by another in one that is not (Ding et al. 2024).
func (b *Builder) scaleLongRoPE(r ropeSettings, rope *graph.RoPE, theta float64, size int) {
	slowed := func(member string) []float32 {
		var factors []float32
		if key := r.key(member); !r.Decode(key, &factors) || len(factors) != size/2 || size < 2 || slices.Min(factors) <= 0 {
			r.Refuse(key, show(size/2)+" positive numbers")
		}
		for i, factor := range factors {
			factors[i] = 1 / (factor * power(theta, i, size))
		}
		return factors
	}
	trained, long := b.trainedLength(r), slowed("long_factor")
	if key := "original_max_position_embeddings"; r.Has(key) && !r.overridden(r.key(key)) { // as in transformers, it wins
		trained = float64(r.Count(key))
	}
	rope.Frequencies = slowed("short_factor")
	rope.Dynamic = &graph.DynamicRoPE{Trained: int(trained), Switches: true, Frequencies: func(int) []float32 {
		return long
	}}

	factor := r.NumberOr(r.key("factor"), float64(r.Count("max_position_embeddings"))/trained)
	rope.Scale = float32(r.NumberOr(r.key("attention_factor"), math.Sqrt(1+math.Log(max(factor, 1))/math.Log(trained))))
}

// scaleLlama3 slows the pairs that turned only a few times within the trained length.
func (b *Builder) scaleLlama3(r ropeSettings, rope *graph.RoPE) {
	factor, low, high := r.Number(r.key("factor")), r.Number(r.key("low_freq_factor")), r.Number(r.key("high_freq_factor"))
	if high < low {
		r.Refuse(r.key("high_freq_factor"), "at least low_freq_factor")
	}
	for i, frequency := range rope.Frequencies {
		turns := b.trainedLength(r) * float64(frequency) / (2 * math.Pi)
		rope.Frequencies[i] = blend(frequency, factor, (turns-low)/(high-low))
	}
}

// scaleYaRN does so along a ramp over the pairs, and sharpens attention to make up for it (Peng et al. 2023).
func (b *Builder) scaleYaRN(r ropeSettings, rope *graph.RoPE, theta float64) {
	trained, pairs := b.trainedLength(r), float64(len(rope.Frequencies))
	factor := r.NumberOr(r.key("factor"), float64(r.Count("max_position_embeddings"))/trained)
	b.ContextLength = max(b.ContextLength, int(min(factor*trained, maxCount)))

	pairThatTurns := func(turns float64) float64 { return pairs * math.Log(trained/(2*math.Pi*turns)) / math.Log(theta) }
	first, last := pairThatTurns(r.NumberOr(r.key("beta_fast"), 32)), pairThatTurns(r.NumberOr(r.key("beta_slow"), 1))
	if key := r.key("truncate"); !r.Has(key) || r.Flag(key) {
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
	if own, all := r.NumberOr(r.key("mscale"), 0), r.NumberOr(r.key("mscale_all_dim"), 0); own != 0 && all != 0 {
		scale = sharpening(own) / sharpening(all)
	}
	rope.Scale = float32(r.NumberOr(r.key("attention_factor"), scale))
}

// interleavedAxes deals the rotated pairs to time, height and width in turn, until height and width have their share.
func (b *Builder) interleavedAxes(pairs int) []int {
	var shares []int
	if key := b.ropeSettings().key("mrope_section", "mrope_section"); !b.Settings.Decode(key, &shares) || len(shares) != 3 {
		b.Settings.Refuse(key, "three numbers")
	}
	axes := make([]int, pairs)
	for pair := range axes {
		if pair/3 < shares[pair%3] {
			axes[pair] = pair % 3
		}
	}
	return axes
}
