// Package names finds the tensors that a user's pattern means, and says what was perhaps meant when there are none.
package names

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/suggest"
)

// ErrEmptyPattern is the error for a pattern that names nothing.
var ErrEmptyPattern = errors.New(`the pattern is empty: name a tensor, such as "layer.*.layer_out"`)

// otherNames is what TransformerLens and Doppler's probes call tensors that have another name here.
var otherNames = map[string]string{
	"resid_pre": "layer_in", "resid_mid": "post_attn", "resid_post": "layer_out", "mlp_out": "ffn_out",
	"q": "q_proj", "k": "k_proj", "v": "v_proj", "rot_q": "q_rope", "rot_k": "k_rope",
	"pattern": "attn_probs", "z": "attn_out", "result": "head_out", "pre": "ffn_gate", "pre_linear": "ffn_up", "post": "ffn_act",
	"attn_input": "layer_in", "attn_normed": "post_input_norm", "ffn_normed": "ffn_in", "logits_final": "logits",
}

// Ours returns the name here of what TransformerLens or Doppler's probes call stage.
func Ours(stage string) string { return cmp.Or(otherNames[stage], stage) }

// Match lists the names that fit a pattern. Each of its alternatives has to fit some name.
func Match(pattern string, names []string) ([]string, error) {
	alternatives := strings.Fields(pattern)
	if len(alternatives) == 0 {
		return nil, ErrEmptyPattern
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

// Stage is the last part of a tensor's name.
func Stage(name string) string { return name[strings.LastIndex(name, ".")+1:] }

// nearNames lists what may have been meant. Unless one layer was named, it offers patterns for all of them.
func nearNames(pattern string, names []string) string {
	if !slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "layer.") }) {
		return strings.Join(suggest.Near(pattern, names), ", ")
	}
	layer, meant := "*", Ours(strings.TrimPrefix(Stage(pattern), "hook_"))
	if parts := strings.Split(pattern, "."); len(parts) > 2 && slices.ContainsFunc(names, func(name string) bool {
		return strings.HasPrefix(name, "layer."+parts[1]+".")
	}) {
		layer = parts[1]
	}
	var stages []string
	spelling := map[string]string{}
	for _, name := range names {
		short := Stage(name)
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

// Summary lists a few of some names for a message, with one pattern for all the layers that have a name.
func Summary(names []string) string {
	const most = 6
	var patterns []string
	for _, name := range slices.Backward(names) { // what is nearest the output matters most
		if strings.HasPrefix(name, "layer.") && slices.ContainsFunc(names, func(other string) bool {
			return other != name && Stage(other) == Stage(name)
		}) {
			name = "layer.*." + Stage(name)
		}
		if !slices.Contains(patterns, name) {
			patterns = append(patterns, name)
		}
		if len(patterns) > most {
			patterns[most] = "…"
			break
		}
	}
	return strings.Join(patterns, ", ")
}

// InLayers keeps the names outside the layers, and those in some of a model's layers, of which it has count.
func InLayers(names []string, layers []int, count int) ([]string, error) {
	layers, err := Resolve("layer", layers, count)
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		within := func(layer int) bool { return strings.HasPrefix(name, fmt.Sprintf("layer.%d.", layer)) }
		return strings.HasPrefix(name, "layer.") && !slices.ContainsFunc(layers, within)
	}), err
}

// Resolve checks indices into something of a length, and counts negative ones back from its end. Nil stays nil.
func Resolve(what string, indices []int, length int) ([]int, error) {
	resolved := slices.Clone(indices)
	for i, index := range indices {
		if index < -length || index >= length {
			return nil, fmt.Errorf("there is no %s %d: they go from 0 to %d", what, index, length-1)
		}
		resolved[i] = (index + length) % length
	}
	return resolved, nil
}
