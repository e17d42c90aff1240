package gguf

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/foreign"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/tokenizer"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Source is a model to be written, in transformers' terms.
type Source struct {
	Name, Family string // the second is its preset's id
	Graph        *graph.Graph
	Setting      func(key string) any       // of its config, with the family's defaults
	Tensors      map[string]*weights.Tensor // matrices are [out, in], and a tied head is absent

	Layers, Width, Inner, Heads, KVHeads, HeadSize int
	Vocabulary, Context, Experts, ExpertsPerToken  int

	Tokenizer                *tokenizer.Tokenizer // or nil
	Templates, SpecialTokens map[string]string
	EndTokens                []int
	Sampling                 Sampling
}

// Sampling is the generation settings that GGUF has. A nil one is not stated.
type Sampling struct {
	Temperature, TopP, MinP, Penalty *float64
	TopK                             *int
	Suppressed                       []int
}

// Draft is a GGUF file that is yet to be written. It does to a model what llama.cpp's converter does, and may drop
// settings as that does, so hold what Read gives against the model.
type Draft struct {
	Notices []string
	Decoded []string // the packed tensors that have to be written as F32

	*Source
	translation // for its tensors, what it does to them, and its error
	entries     []entry
}

type entry struct {
	key   string
	value any
}

// Families lists the ids of the presets that can be written.
func Families() []string { return slices.Sorted(maps.Keys(writers)) }

// NewDraft lays a model out as a GGUF file.
func NewDraft(source *Source) (*Draft, error) {
	w, ok := writers[source.Family]
	if !ok {
		return nil, fmt.Errorf("it has no architecture for the family %s, only for %s",
			source.Family, strings.Join(Families(), ", "))
	}
	if source.Family == "gemma3" && !source.Graph.Causal {
		w.architecture = "gemma-embedding"
	}
	d := &Draft{Source: source}
	d.metadata, d.stored = &metadata{architecture: w.architecture}, map[string]*weights.Tensor{}
	d.set("general.architecture", w.architecture)
	d.set("general.type", "model")
	d.writeName()
	d.set("general.quantization_version", 2)
	d.placeTensors(families[w.architecture].names)
	if d.err != nil {
		return nil, d.err
	}
	d.writeDimensions()
	d.writePooling()
	w.adjust(d)
	d.fitBlocks()
	d.writeTokenizer()
	d.writeSampling()
	return d, d.err
}

// set states a key, or states it anew. Its value is of one of valueTypes.
func (d *Draft) set(key string, value any) {
	d.unset(key)
	d.entries = append(d.entries, entry{d.full(key), value})
}

func (d *Draft) unset(keys ...string) {
	for _, key := range keys {
		d.entries = slices.DeleteFunc(d.entries, func(e entry) bool { return e.key == d.full(key) })
	}
}

// setting returns a number of the config, or zero.
func (d *Draft) setting(key string) float64 {
	number, _ := d.Setting(key).(float64)
	return number
}

func (d *Draft) writeDimensions() {
	d.set(".block_count", d.Layers)
	d.set(".context_length", d.Context)
	d.set(".vocab_size", d.Vocabulary)
	d.set(".embedding_length", d.Width)
	d.set(".feed_forward_length", d.Inner)
	d.set(".attention.head_count", d.Heads)
	d.set(".attention.head_count_kv", d.KVHeads)
	d.set(".attention.key_length", d.HeadSize)
	d.set(".attention.value_length", d.HeadSize)
	if norm, _ := first[graph.Norm](d.Graph, nil); norm.Centre {
		d.set(".attention.layer_norm_epsilon", float64(norm.Epsilon))
	} else {
		d.set(".attention.layer_norm_rms_epsilon", float64(norm.Epsilon))
	}
	if !d.Graph.Causal {
		d.set(".attention.causal", false)
	}
	if d.Experts > 0 {
		d.set(".expert_count", d.Experts)
		d.set(".expert_used_count", d.ExpertsPerToken)
	}
	if inner := d.setting("moe_intermediate_size"); d.Experts > 0 && inner > 0 {
		d.set(".expert_feed_forward_length", int(inner))
	}
}

// first returns a graph's first op of some type, among the layers that wanted accepts, or with nil anywhere.
func first[Op any](g *graph.Graph, wanted func(layer int) bool) (op Op, found bool) {
	for _, n := range g.Nodes {
		if op, ok := n.Op.(Op); ok && (wanted == nil || wanted(n.Layer)) {
			return op, true
		}
	}
	return op, false
}

// slides lists, for each layer, whether its attention has a window.
func (d *Draft) slides() []bool {
	slides := make([]bool, d.Layers)
	for _, n := range d.Graph.Nodes {
		if op, ok := n.Op.(graph.Attention); ok && n.Layer >= 0 {
			slides[n.Layer] = op.Window > 0
		}
	}
	return slides
}

// ropeParameters gathers the settings of a layer type's rotation, from any of their spellings.
func (d *Draft) ropeParameters(layerType string) foreign.Object {
	rope := foreign.Object{}
	for _, key := range []string{"rope_theta", "original_max_position_embeddings", "mrope_section"} {
		rope[key] = d.Setting(key)
	}
	own, _ := d.Setting("rope_parameters").(foreign.Object)
	if nested, ok := own[layerType].(foreign.Object); ok {
		own = nested
	}
	scaling, _ := d.Setting("rope_scaling").(foreign.Object)
	if layerType == foreign.SlidingAttention {
		rope["rope_theta"], scaling = d.Setting("rope_local_base_freq"), nil
	}
	maps.Copy(rope, own)
	maps.Copy(rope, scaling)
	rope["rope_type"] = cmp.Or(rope["rope_type"], rope["type"], any("default"))
	return rope
}

// writeRope states the rotation of the layers that have no window, or of all if there is only one.
func (d *Draft) writeRope() {
	slides, rope := d.slides(), d.ropeParameters(foreign.FullAttention)
	op, found := first[graph.RoPE](d.Graph, func(layer int) bool { return layer >= 0 && !slides[layer] })
	if !found {
		op, _ = first[graph.RoPE](d.Graph, nil)
	}
	number := func(key string) float64 {
		x, _ := rope[key].(float64)
		return x
	}
	theta, kind := number("rope_theta"), rope["rope_type"]
	d.set(".rope.freq_base", theta)
	d.set(".rope.dimension_count", cmp.Or(2*len(op.Frequencies), d.HeadSize)) // there may be no layer of attention
	switch {
	case kind == "llama3", kind == "proportional", rope["frequency_divisors"] != nil:
		d.stored["rope_freqs.weight"] = divisors(theta, op.Frequencies)
	case op.Dynamic != nil && kind != "dynamic": // longrope, which Phi-3 has called by other names
		d.set(".rope.scaling.type", "longrope")
		d.set(".rope.scaling.original_context_length", op.Dynamic.Trained)
		d.set(".rope.scaling.attn_factor", float64(op.Scale))
		d.stored["rope_factors_short.weight"] = divisors(theta, op.Frequencies)
		d.stored["rope_factors_long.weight"] = divisors(theta, op.Dynamic.Frequencies(op.Dynamic.Trained+1))
	case kind == "default":
	case kind == "linear":
		d.set(".rope.scaling.type", "linear")
		d.set(".rope.scaling.factor", number("factor"))
	case kind == "yarn":
		trained := cmp.Or(number("original_max_position_embeddings"), d.setting("max_position_embeddings"))
		d.writeYaRN(rope, cmp.Or(number("factor"), d.setting("max_position_embeddings")/trained), trained, op.Scale)
	default:
		d.fail("it has no RoPE of the type %v", kind)
	}
}

// divisors returns what a base's frequencies are divided by to give these.
func divisors(theta float64, frequencies []float32) *weights.Tensor {
	const still = 1e30 // as the converter has it
	values := make([]float32, len(frequencies))
	for i, frequency := range frequencies {
		plain := 1 / float32(math.Pow(theta, float64(float32(i)/float32(len(values)))))
		values[i] = min(plain/frequency, still)
	}
	return weights.FromFloats("", values, len(values))
}

func (d *Draft) writeYaRN(rope foreign.Object, factor, trained float64, scale float32) {
	d.set(".rope.scaling.type", "yarn")
	d.set(".rope.scaling.factor", factor)
	d.set(".rope.scaling.original_context_length", int(trained))
	usual := len(d.entries)
	for i, key := range []string{"beta_fast", "beta_slow"} {
		if value, ok := rope[key].(float64); ok && value != []float64{32, 1}[i] {
			d.set(".rope.scaling.yarn_"+key, value)
		}
	}
	if scale != float32(1+0.1*math.Log(max(factor, 1))) {
		d.set(".rope.scaling.yarn_attn_factor", float64(scale))
	}
	if rope["truncate"] == false {
		d.set(".rope.scaling.yarn_truncate", false)
	}
	if len(d.entries) > usual {
		d.Notices = append(d.Notices, "its YaRN's unusual settings are written, but llama.cpp may not apply them")
	}
}

// writePooling states how an embedding is made. The graph has the dense layers, which are not among the weights.
func (d *Draft) writePooling() {
	pool, found := first[graph.Pool](d.Graph, nil)
	if !found {
		return
	}
	kind := slices.Index([]graph.PoolMode{graph.PoolMean, graph.PoolFirst, graph.PoolLast}, pool.Modes[0])
	if kind < 0 || len(pool.Modes) > 1 {
		d.fail("it pools only by the mean, the first token or the last")
	}
	d.set(".pooling_type", kind+1)
	next := 2
	for _, n := range d.Graph.Nodes {
		if op, ok := n.Op.(graph.Linear); ok && n.Role == "dense_proj" {
			name := fmt.Sprint("dense_", next)
			d.stored[name+".weight"] = op.Weight
			d.set("."+name+"_feat_in", op.Weight.Columns())
			d.set("."+name+"_feat_out", op.Weight.Rows())
			next++
		}
	}
}

func (d *Draft) writeSampling() {
	const prefix = "general.sampling."
	s := d.Sampling
	for _, setting := range []struct {
		key   string
		value *float64
	}{{"temp", s.Temperature}, {"top_p", s.TopP}, {"min_p", s.MinP}, {"penalty_repeat", s.Penalty}} {
		if setting.value != nil {
			d.set(prefix+setting.key, *setting.value)
		}
	}
	if s.TopK != nil {
		d.set(prefix+"top_k", int32(*s.TopK))
	}
	if len(s.Suppressed) > 0 {
		d.set(ggml+"suppress_tokens", signed(s.Suppressed))
	}
}

func signed(numbers []int) []int32 {
	result := make([]int32, len(numbers))
	for i, n := range numbers {
		result[i] = int32(n)
	}
	return result
}
