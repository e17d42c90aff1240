package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/suggest"
)

const (
	preFinalNorm = "pre_final_norm"
	finalNorm    = "final_norm"
)

var errEmptyPattern = errors.New(`the pattern is empty: name a tensor, such as "layer.*.layer_out"`)

// longForms are the tensors that are made only when they are asked for.
var longForms = []string{"attn_scores", "attn_probs", "head_out"}

// otherNames is what TransformerLens and Doppler's probes call tensors that have another name here.
var otherNames = map[string]string{
	"resid_pre": "layer_in", "resid_mid": "post_attn", "resid_post": "layer_out", "mlp_out": "ffn_out",
	"q": "q_proj", "k": "k_proj", "v": "v_proj", "rot_q": "q_rope", "rot_k": "k_rope",
	"pattern": "attn_probs", "z": "attn_out", "result": "head_out", "pre": "ffn_gate", "pre_linear": "ffn_up", "post": "ffn_act",
	"attn_input": "layer_in", "attn_normed": "post_input_norm", "ffn_normed": "ffn_in", "logits_final": "logits",
}

// match lists the model's tensors that fit a pattern, in order.
func (m *Model) match(pattern string) ([]string, error) { return match(pattern, m.names) }

// match lists the names that fit a pattern. Each of its alternatives has to fit some name.
func match(pattern string, names []string) ([]string, error) {
	alternatives := strings.Fields(pattern)
	if len(alternatives) == 0 {
		return nil, errEmptyPattern
	}
	fits := make([]bool, len(names))
	for _, one := range alternatives {
		found, literal := false, !strings.Contains(one, "*")
		for i, name := range names {
			if name == one || !literal && graph.Matches(one, name) {
				fits[i], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("no tensor matches %q; the nearest are %s", one, nearNames(one, names))
		}
	}
	var matched []string
	for i, name := range names {
		if fits[i] {
			matched = append(matched, name)
		}
	}
	return matched, nil
}

// stage is a tensor's name without its layer.
func stage(name string) string { return name[strings.LastIndex(name, ".")+1:] }

// nearNames lists what may have been meant. Unless one layer was named, it offers patterns for all of them.
func nearNames(pattern string, names []string) string {
	if !slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "layer.") }) {
		return strings.Join(suggest.Near(pattern, names), ", ")
	}
	layer, meant := "*", strings.TrimPrefix(stage(pattern), "hook_")
	if other, ok := otherNames[meant]; ok {
		meant = other
	}
	if parts := strings.Split(pattern, "."); len(parts) > 2 && slices.ContainsFunc(names, func(name string) bool {
		return strings.HasPrefix(name, "layer."+parts[1]+".")
	}) {
		layer = parts[1]
	}
	var stages []string
	spelling := map[string]string{}
	for _, name := range names {
		short := stage(name)
		if name != short && layer == "*" {
			name = "layer.*." + short
		}
		if spelling[short] == "" && (name == short || strings.HasPrefix(name, "layer."+layer+".")) {
			stages, spelling[short] = append(stages, short), name
		}
	}
	near := suggest.Near(meant, stages)
	for i, short := range near {
		near[i] = spelling[short]
	}
	return strings.Join(near, ", ")
}

// choose lists the names that fit a pattern and, if they belong to a layer, are in one of layers; nil is all of them.
func (m *Model) choose(pattern string, names []string, layers []int) ([]string, error) {
	matched, err := match(pattern, names)
	if err != nil || layers == nil {
		return matched, err
	}
	if layers, err = resolve("layer", layers, m.config.Layers); err != nil {
		return nil, err
	}
	matched = slices.DeleteFunc(matched, func(name string) bool {
		return name != stage(name) && !slices.ContainsFunc(layers, func(layer int) bool { return strings.HasPrefix(name, fmt.Sprintf("layer.%d.", layer)) })
	})
	if len(matched) == 0 {
		return nil, fmt.Errorf("no tensor in the layers %v matches %q", layers, pattern)
	}
	return matched, nil
}

// resolve checks indices into something of a length, and counts negative ones back from its end. Nil stays nil.
func resolve(what string, indices []int, length int) ([]int, error) {
	resolved := slices.Clone(indices)
	for i, index := range indices {
		if index < -length || index >= length {
			return nil, fmt.Errorf("there is no %s %d: they go from 0 to %d", what, index, length-1)
		}
		resolved[i] = (index + length) % length
	}
	return resolved, nil
}
