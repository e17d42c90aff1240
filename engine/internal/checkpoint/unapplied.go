package checkpoint

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// unappliedKeys are the settings that change what transformers or llama.cpp generates, and that nothing here applies.
// GenerationConfig's other keys are either in Generation, or are harmless: they choose caches, outputs or speed-ups,
// or only tune something that is listed here, as length_penalty tunes num_beams.
var unappliedKeys = map[string]struct {
	idle    string // the value, besides null and an empty one, with which it does nothing
	sampled bool   // it does nothing to greedy generation
}{
	"constraints":                      {},
	"dola_layers":                      {},
	"encoder_no_repeat_ngram_size":     {idle: "0"},
	"encoder_repetition_penalty":       {idle: "1"},
	"epsilon_cutoff":                   {idle: "0", sampled: true},
	"eta_cutoff":                       {idle: "0", sampled: true},
	"exponential_decay_length_penalty": {},
	"force_words_ids":                  {},
	"forced_bos_token_id":              {},
	"forced_eos_token_id":              {},
	"guidance_scale":                   {idle: "1"},
	"max_time":                         {},
	"num_beams":                        {idle: "1"},
	"num_return_sequences":             {idle: "1"},
	"penalty_alpha":                    {idle: "0"},
	"remove_invalid_values":            {idle: "false"},
	"sequence_bias":                    {},
	"token_healing":                    {idle: "false"},
	"top_h":                            {sampled: true},
	"typical_p":                        {idle: "1", sampled: true},
	"watermarking_config":              {},

	// GGUF's
	"mirostat":         {idle: "0", sampled: true},
	"penalty_last_n":   {},
	"sampler_sequence": {sampled: true},
	"xtc_probability":  {idle: "0", sampled: true},
}

func (g *Generation) noteUnapplied(stated map[string]any) {
	for key, rule := range unappliedKeys {
		value, _ := json.Marshal(stated[key]) // it came from JSON
		if slices.Contains([]string{"null", "[]", "{}", rule.idle}, string(value)) {
			continue
		}
		if g.unapplied == nil {
			g.unapplied = map[string]string{}
		}
		g.unapplied[key] = string(value)
	}
}

// Warning names the settings that a sampled or a greedy generation goes without. It is empty if there are none.
func (g *Generation) Warning(sampled bool) string {
	var settings []string
	for _, key := range slices.Sorted(maps.Keys(g.unapplied)) {
		if sampled || !unappliedKeys[key].sampled {
			settings = append(settings, fmt.Sprintf("%s = %.40s", key, g.unapplied[key]))
		}
	}
	if settings == nil {
		return ""
	}
	return "these of the model's generation settings are not applied, so its own library may give another text: " +
		strings.Join(settings, ", ")
}
