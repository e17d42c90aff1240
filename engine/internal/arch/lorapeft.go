package arch

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// peftConfig is the keys of PEFT's LoraConfig that are used.
type peftConfig struct {
	Type         string          `json:"peft_type"`
	Rank         int             `json:"r"`
	Alpha        *float64        `json:"lora_alpha"`
	Stabilised   bool            `json:"use_rslora"`
	RankPattern  map[string]int  `json:"rank_pattern"`
	AlphaPattern json.RawMessage `json:"alpha_pattern"`
	Start        any             `json:"init_lora_weights"`

	Targets  any                `json:"target_modules"` // a list of names, or a pattern
	Excluded any                `json:"exclude_modules"`
	Layers   jsonfile.List[int] `json:"layers_to_transform"`

	Saved   jsonfile.List[string] `json:"modules_to_save"`
	KeepTie bool                  `json:"ensure_weight_tying"`
}

var (
	peftUsed = strings.Fields(`peft_type r lora_alpha use_rslora rank_pattern alpha_pattern init_lora_weights
		target_modules exclude_modules layers_to_transform modules_to_save ensure_weight_tying`)
	// peftHarmless are the keys that describe an adapter or its training, or that the tensors themselves bear out.
	peftHarmless = strings.Fields(`auto_mapping base_model_name_or_path revision task_type peft_version inference_mode
		bias fan_in_fan_out layers_pattern lora_dropout megatron_config megatron_core runtime_config qalora_group_size
		astra_config corda_config eva_config loftq_config lora_ga_config monteclora_config velora_config`)
	// peftVariants are the keys that, when set, make an adapter compute something other than plain LoRA.
	peftVariants = strings.Fields(`use_dora use_qalora use_bdlora lora_bias layer_replication trainable_token_indices
		target_parameters alora_invocation_tokens arrow_config kasa_config`)
	// plainStarts are the initialisations that leave the base weights alone.
	plainStarts = []string{"gaussian", "eva", "orthogonal", "mica", "nora"}
)

func (a *Adapter) readPEFT(file string) {
	a.Folder = filepath.Dir(file)
	config := a.readPEFTConfig(file)
	path := filepath.Join(a.Folder, "adapter_model.safetensors")
	if older := filepath.Join(a.Folder, "adapter_model.bin"); !exists(path) && exists(older) {
		path = older
	}
	halves := map[string]*weights.Tensor{}
	for name, t := range readTensors(path) {
		if strings.Contains(strings.ToLower(name), ".lora_") {
			halves[name] = t
		} else {
			a.putWhole(name, t, config)
		}
	}
	if len(config.Saved) > 0 && len(a.copies)+len(a.overwrites) == 0 && !config.savesOnlyTaskHeads() {
		Fail("%s has modules_to_save = %s, but %s holds none of them",
			peftConfigFile, show(config.Saved), filepath.Base(path))
	}
	a.pair(halves, config.scale)
	a.dropUntargeted(config)
}

func (a *Adapter) readPEFTConfig(file string) *peftConfig {
	config, all := &peftConfig{}, map[string]any{}
	check(jsonfile.Read(file, config))
	check(jsonfile.Read(file, &all))
	if config.Type != "LORA" || config.Alpha == nil {
		Fail("%s has peft_type %q and lora_alpha %s, but needs LORA and a number",
			peftConfigFile, config.Type, show(config.Alpha))
	}
	if start, ok := config.Start.(string); ok && !slices.Contains(plainStarts, strings.ToLower(start)) {
		Fail("%s has init_lora_weights = %q, which changes the base weights; have PEFT convert the adapter to plain LoRA",
			peftConfigFile, start)
	}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		switch value := show(all[key]); {
		case slices.Contains(peftUsed, key), slices.Contains(peftHarmless, key):
		case value == "null", value == "false", value == "[]":
		case slices.Contains(peftVariants, key):
			Fail("%s has %s = %s, which is not supported; merge this adapter with PEFT instead",
				peftConfigFile, key, value)
		case value != "{}":
			warning := fmt.Sprintf("%s has %s = %s, which is not known and has no effect", file, key, value)
			a.Warnings = append(a.Warnings, warning)
		}
	}
	return config
}

// savesOnlyTaskHeads is for the names that PEFT lists whether or not a model has such modules.
func (c *peftConfig) savesOnlyTaskHeads() bool {
	return !slices.ContainsFunc(c.Saved, func(module string) bool { return module != "classifier" && module != "score" })
}

var wholeName = regexp.MustCompile(
	`^(?:base_model\.model\.)?(.*?)(?:\.(base_layer|original_module|modules_to_save)(?:\.default)?)?(\.[^.]*)?$`)

// putWhole files a tensor that stands in for one of the model's.
func (a *Adapter) putWhole(stored string, t *weights.Tensor, config *peftConfig) {
	match := wholeName.FindStringSubmatch(stored)
	if match == nil {
		Fail("the tensor %q is no weight of a module", stored)
	}
	module, wrapper, name := match[1], match[2], match[1]+match[3]
	saved := slices.ContainsFunc(config.Saved, func(end string) bool { return strings.HasSuffix(module, end) })
	kind := a.overwrites
	if wrapper == "modules_to_save" || wrapper == "" && saved {
		kind = a.copies
	}
	if wrapper == "" || kind[name] == nil { // PEFT may save a tensor under both names, and loads the plain one
		kind[name] = t
	}
	a.keepsTie = config.KeepTie
}

func (c *peftConfig) scale(module string, rank int) float64 {
	if rank != c.Rank && len(c.RankPattern) == 0 {
		Fail("%s has rank %d, but %s says %d", module, rank, peftConfigFile, c.Rank)
	}
	alpha := alphaFor(module, c.AlphaPattern, *c.Alpha)
	if c.Stabilised {
		return alpha / math.Sqrt(float64(rank))
	}
	return alpha / float64(rank)
}

// dropUntargeted leaves out, as PEFT does, the modules that the file holds but the config does not ask for.
func (a *Adapter) dropUntargeted(c *peftConfig) {
	isTarget, isExcluded := moduleTest("target_modules", c.Targets), moduleTest("exclude_modules", c.Excluded)
	pattern, isPattern := c.Targets.(string)
	everything := c.Targets == nil || strings.EqualFold(pattern, "all-linear")
	var dropped []string
	for _, module := range slices.Sorted(maps.Keys(a.deltas)) {
		tied := c.KeepTie && (strings.HasSuffix(module, "lm_head") || a.deltas[module].ofTable)
		if isExcluded(module) || !tied && (!everything && !isTarget(module) || !isPattern && !c.hasLayerOf(module)) {
			dropped = append(dropped, module)
			delete(a.deltas, module)
		}
	}
	if dropped == nil {
		return
	}
	reason := fmt.Sprintf("the target_modules, exclude_modules or layers_to_transform of %s leave out %s",
		filepath.Join(a.Folder, peftConfigFile), some(dropped))
	if len(a.deltas) == 0 {
		Fail("%s, which is all that the adapter changes", reason)
	}
	a.Warnings = append(a.Warnings, reason+", so the adapter's tensors for those are not applied")
}

var layerNumber = regexp.MustCompile(`\.(\d+)\.`)

// hasLayerOf applies layers_to_transform, from which a target that is named in full is exempt.
func (c *peftConfig) hasLayerOf(module string) bool {
	if names, _ := c.Targets.([]any); len(c.Layers) == 0 || slices.Contains(names, any(module)) {
		return true
	}
	match := layerNumber.FindStringSubmatch(module)
	return match != nil && slices.ContainsFunc(c.Layers, func(layer int) bool { return strconv.Itoa(layer) == match[1] })
}

// moduleTest reads a key that is a list of the ends of modules' names, or one Python pattern for whole names.
func moduleTest(key string, value any) func(module string) bool {
	pattern, isPattern := value.(string)
	if !isPattern {
		ends, _ := value.([]any)
		return func(module string) bool {
			return slices.ContainsFunc(ends, func(end any) bool {
				return strings.HasSuffix("."+module, fmt.Sprintf(".%v", end))
			})
		}
	}
	re, err := regexp2.Compile(`^(?:`+pattern+`)$`, regexp2.RE2) // Go's own has no look-ahead
	if err != nil {
		Fail("%s: %s: %w", peftConfigFile, key, err)
	}
	re.MatchTimeout = time.Second
	return func(module string) bool {
		matches, err := re.MatchString(module)
		if err != nil {
			Fail("%s: %s: %w", peftConfigFile, key, err)
		}
		return matches
	}
}

// alphaFor returns the value of the first pattern, in the file's order, that matches the end of a module's name.
func alphaFor(module string, patterns json.RawMessage, fallback float64) float64 {
	decoder := json.NewDecoder(bytes.NewReader(patterns))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return fallback
	}
	for decoder.More() {
		pattern, err := decoder.Token()
		check(err)
		var alpha float64
		matches, err := regexp.MatchString(fmt.Sprintf(`^(.*\.)?(%s)$`, pattern), module)
		if err = cmp.Or(err, decoder.Decode(&alpha)); err != nil {
			Fail("%s: alpha_pattern %q: %w", peftConfigFile, pattern, err)
		}
		if matches {
			return alpha
		}
	}
	return fallback
}
