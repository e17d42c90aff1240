package sparse

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/adopt"
	"github.com/dopplernb/dopplernb/engine/nn"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// readWeights returns a file's under SAELens's names, with every constant scale folded in.
func (p *plan) readWeights(file string, warn func(string)) (nn.Weights, error) {
	w, err := tensor.Reader{OnWarning: warn}.ReadAll(file)
	if err != nil {
		return nil, err
	}
	for lower, name := range map[string]string{"w_enc": "W_enc", "w_dec": "W_dec"} {
		if w[lower] != nil && w[name] == nil {
			w[name] = w[lower]
			delete(w, lower)
		}
	}
	for _, name := range []string{"scaling_factor", "finetuning_scaling_factor"} {
		if w[name] != nil && slices.ContainsFunc(adopt.Values(w[name]), func(x float32) bool { return x != 1 }) {
			return nil, fmt.Errorf("%s: its %s is not all ones, and a fine-tuned scale cannot be loaded: "+
				"multiply W_dec's rows by it, and save the rest", file, name)
		}
		delete(w, name)
	}
	if err := p.check(w); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if p.unitDecoder {
		norms := w["W_dec"].Norm(1)
		w["W_enc"] = w["W_enc"].Mul(norms)
		w["b_enc"] = w["b_enc"].Mul(norms)
		w["W_dec"] = w["W_dec"].Div(norms.Add(norms.Equal(0)).Unsqueeze(1))
	}
	if p.inputScale != 1 {
		w["W_enc"] = w["W_enc"].Mul(p.inputScale)
		w["W_dec"] = w["W_dec"].Div(p.inputScale)
		w["b_dec"] = w["b_dec"].Div(p.inputScale)
	}
	return w, nil
}

// check refuses weights that are missing, unused, of a wrong shape or not finite.
func (p *plan) check(w nn.Weights) error {
	wanted := []string{"W_dec", "W_enc", "b_dec", "b_enc"}
	if p.jumps {
		wanted = append(wanted, "threshold")
	}
	if found := slices.Sorted(maps.Keys(w)); !slices.Equal(found, wanted) {
		const most = 12
		return fmt.Errorf("it holds %s, but an autoencoder of this architecture has just %s: check its config",
			strings.Join(found[:min(len(found), most)], ", "), strings.Join(wanted, ", "))
	}
	features := p.features
	if features == 0 {
		features = w["b_enc"].Len()
	}
	if features == 0 {
		return errors.New("it has no features")
	}
	if p.k > features {
		return fmt.Errorf("it has %d features, but its config keeps the top %d", features, p.k)
	}
	shapes := map[string][]int{
		"W_enc": {p.width, features}, "b_enc": {features}, "threshold": {features},
		"W_dec": {features, p.width}, "b_dec": {p.width},
	}
	for _, name := range wanted {
		if !slices.Equal(w[name].Shape(), shapes[name]) {
			return fmt.Errorf("%s has shape %v, but %d features of %s need %v: load the model that it was trained on",
				name, w[name].Shape(), features, p.name, shapes[name])
		}
		// An infinite threshold only turns a feature off.
		if slices.ContainsFunc(adopt.Values(w[name]), func(x float32) bool {
			return math.IsNaN(float64(x)) || math.IsInf(float64(x), 0) && name != "threshold"
		}) {
			return fmt.Errorf("%s has values that are not finite: the file is damaged, or its training diverged", name)
		}
	}
	return nil
}
