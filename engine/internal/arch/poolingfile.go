package arch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
)

// ReadPooling reads the modules of a folder that sentence-transformers saved. For any other path it returns nil.
func ReadPooling(folder string) (*Pooling, error) {
	list := filepath.Join(folder, "modules.json")
	if info, err := os.Stat(folder); err != nil || !info.IsDir() || !exists(list) {
		return nil, err
	}
	p := &Pooling{}
	err := Attempt(func() {
		var modules []struct{ Path, Type string }
		check(jsonfile.Read(list, &modules))
		for i, module := range modules {
			path := within(folder, cmp.Or(module.Path, "."))
			switch kind := lastName(module.Type); {
			case i == 0 && kind == "Transformer" && module.Path == "":
				p.readTextSettings(folder)
			case i == 1 && kind == "Pooling":
				p.readModes(path)
			case i > 1 && kind == "Dense":
				p.readDense(path)
			case i > 1 && kind == "Normalize":
				p.stages = append(p.stages, stage{})
			default:
				fail("module %d is %s in %q, but only a Transformer in the folder itself, then Pooling, then Dense and Normalize are supported",
					i, module.Type, module.Path)
			}
		}
		if p.modes == nil {
			fail("it has no Pooling module")
		}
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", list, err)
	}
	return p, nil
}

// lastName drops the package from a Python class's name, which has moved between versions.
func lastName(class string) string { return class[strings.LastIndex(class, ".")+1:] }

func (p *Pooling) readTextSettings(folder string) {
	var settings struct {
		MaxSeqLength   float64           `json:"max_seq_length"`
		ModelMaxLength float64           `json:"model_max_length"`
		LowerCase      bool              `json:"do_lower_case"`
		Prompts        map[string]string `json:"prompts"`
		DefaultPrompt  string            `json:"default_prompt_name"`
	}
	read := func(name string) {
		if file := filepath.Join(folder, name); exists(file) {
			check(jsonfile.Read(file, &settings))
		}
	}
	read("tokenizer_config.json")
	settings.LowerCase = false // the tokenizer's own key of this name is its normaliser's business
	read("sentence_bert_config.json")
	read("config_sentence_transformers.json")

	// A tokenizer with no limit states an enormous one.
	if limit := cmp.Or(settings.MaxSeqLength, settings.ModelMaxLength); limit > 0 && limit <= maxCount {
		p.MaxTokens = int(limit)
	}
	p.LowerCase, p.Prompts = settings.LowerCase, settings.Prompts
	var ok bool
	if p.Prompt, ok = p.Prompts[settings.DefaultPrompt]; !ok && settings.DefaultPrompt != "" {
		fail("the default_prompt_name %q is not among the prompts", settings.DefaultPrompt)
	}
}

// olderModeKeys are the flags that stood for pooling_mode before, in the order in which their results are joined.
var olderModeKeys = [][2]string{
	{"cls_token", "cls"}, {"max_tokens", "max"}, {"mean_tokens", "mean"},
	{"mean_sqrt_len_tokens", "mean_sqrt_len_tokens"}, {"weightedmean_tokens", "weightedmean"}, {"lasttoken", "lasttoken"},
}

func (p *Pooling) readModes(folder string) {
	var config map[string]json.RawMessage
	check(jsonfile.Read(filepath.Join(folder, "config.json"), &config))
	p.SkipsPrompt = string(config["include_prompt"]) == "false"

	var modes []string
	if stated := config["pooling_mode"]; stated != nil && json.Unmarshal(stated, &modes) != nil {
		modes = []string{""}
		check(jsonfile.Decode(stated, &modes[0]))
	}
	if len(modes) == 0 {
		for _, older := range olderModeKeys {
			if string(config["pooling_mode_"+older[0]]) == "true" {
				modes = append(modes, older[1])
			}
		}
	}
	if len(modes) == 0 {
		modes = []string{"mean"}
	}
	p.setModes(modes...)
}

func (p *Pooling) readDense(folder string) {
	config := struct {
		Bias       bool
		Activation string `json:"activation_function"`
		Residual   bool   `json:"use_residual"`
		Input      string `json:"module_input_name"`
	}{Bias: true, Activation: "Tanh", Input: "sentence_embedding"}
	check(jsonfile.Read(filepath.Join(folder, "config.json"), &config))
	if config.Residual || config.Input != "sentence_embedding" {
		fail("%s has a residual or works on each token, neither of which is supported", folder)
	}
	tensors := readTensors(folder)
	weight, bias := tensors["linear.weight"], tensors["linear.bias"]
	if weight == nil || config.Bias != (bias != nil) || len(tensors) > 2 || len(tensors) == 2 && bias == nil {
		fail("%s holds %s, but needs linear.weight, and linear.bias if its config has a bias", folder, sortedKeys(tensors))
	}
	p.addDense(weight, bias, strings.ToLower(lastName(config.Activation)))
}
