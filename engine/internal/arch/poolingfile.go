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
				p.readModelSettings(folder)
			case i == 1 && kind == "Pooling":
				p.readModes(path)
			case i > 1 && kind == "Dense":
				p.readDense(path)
			case i > 1 && kind == "Normalize":
				p.readNormalize(path)
			default:
				Fail("module %d is %s in %q, but only a Transformer in the folder itself, then Pooling, then Dense and Normalize are supported",
					i, module.Type, module.Path)
			}
		}
		if p.modes == nil {
			Fail("it has no Pooling module")
		}
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", list, err)
	}
	return p, nil
}

// lastName drops the package from a Python class's name, which has moved between versions.
func lastName(class string) string { return class[strings.LastIndex(class, ".")+1:] }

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

// routing is the features that a module reads and writes.
type routing struct {
	Input  string `json:"module_input_name"`
	Output string `json:"module_output_name"`
}

const sentenceFeature = "sentence_embedding"

// changesEmbedding is false for a module whose result goes under another name, which an embedding does not include.
func (r routing) changesEmbedding(folder string) bool {
	input := cmp.Or(r.Input, sentenceFeature)
	writes := cmp.Or(r.Output, input) == sentenceFeature
	if writes && input != sentenceFeature {
		Fail("%s makes the embedding from %s, which is not supported", folder, input)
	}
	return writes
}

func (p *Pooling) readNormalize(folder string) {
	var config routing
	readIfThere(filepath.Join(folder, "config.json"), &config)
	if config.changesEmbedding(folder) {
		p.stages = append(p.stages, stage{})
	}
}

func (p *Pooling) readDense(folder string) {
	config := struct {
		Bias       bool
		Activation string `json:"activation_function"`
		Residual   bool   `json:"use_residual"`
		routing
	}{Bias: true, Activation: "Tanh"}
	check(jsonfile.Read(filepath.Join(folder, "config.json"), &config))
	if !config.changesEmbedding(folder) {
		return
	}
	if config.Residual {
		Fail("%s has a residual, which is not supported", folder)
	}
	tensors := readTensors(folder)
	weight, bias := tensors["linear.weight"], tensors["linear.bias"]
	if weight == nil || config.Bias != (bias != nil) || len(tensors) > 2 || len(tensors) == 2 && bias == nil {
		Fail("%s holds %s, but needs linear.weight, and linear.bias if its config has a bias",
			folder, sortedKeys(tensors))
	}
	p.addDense(weight, bias, strings.ToLower(lastName(config.Activation)))
}
