package save

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/foreign"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
)

type object = foreign.Object

// outerKeys are read beside a multimodal config's text_config, and not in it.
var outerKeys = []string{
	"model_type", "architectures", "tie_word_embeddings", "pooling", "vision_config", "image_token_id", "scale_factor",
}

// ropeMembers are the keys that have moved into rope_parameters.
var ropeMembers = []string{"rope_theta", "partial_rotary_factor", "mrope_section"}

// textPart returns the language model's part of a config.
func textPart(config object) object {
	if text, ok := config["text_config"].(object); ok {
		return text
	}
	return config
}

func decodeConfig(file []byte) (config object, err error) {
	var text json.RawMessage
	if err := jsonfile.Decode(file, &text); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber() // transformers refuses 1 where it wants 1.0
	err = decoder.Decode(&config)
	return config, err
}

// foldedConfig returns the reading's config with the overrides in it, each where the file would state it.
func (s *saving) foldedConfig() (object, error) {
	text := s.reading.config
	config, err := decodeConfig(text)
	if err != nil {
		return nil, err
	}
	overrides := object{}
	for key, value := range s.Overrides {
		flatten(overrides, strings.TrimPrefix(key, "text_config."), value)
	}
	source := s.source(text, nil)
	if modelType := s.reading.modelType; modelType != "" {
		overrides["model_type"], source.Overrides = modelType, object{"model_type": modelType}
	}
	stated, unknown := arch.ReadStated(source)
	part := textPart(config)
	for _, key := range slices.Sorted(maps.Keys(overrides)) {
		value := overrides[key]
		inRope := part["rope_parameters"] != nil && slices.Contains(ropeMembers, key)
		if unknown == nil && !inRope {
			key, _ = stated.Find(key)
		}
		place(config, key, value)
	}
	if types, ok := part["layer_types"].([]any); ok && len(types) > s.Transformer.Layers {
		part["layer_types"] = types[:s.Transformer.Layers]
	}
	if config["layer_pipeline"] != nil || part["layer_pipeline"] != nil {
		return nil, errors.New(`its config has a layer_pipeline, which neither transformers nor llama.cpp follows; ` +
			`Config("layer_pipeline", nil) gives a model that can be saved`)
	}
	return config, nil
}

// place puts a setting in the part of a config in which it is read.
func place(config object, key string, value any) {
	if first, _, _ := strings.Cut(key, "."); slices.Contains(outerKeys, first) {
		put(config, key, value)
	} else {
		putSetting(textPart(config), key, value)
	}
}

// flatten adds a value under its key or, of an object, each member under its dotted path, as overrides are read.
func flatten(flat object, key string, value any) {
	members, _ := value.(object)
	if len(members) == 0 || key == "pooling" || key == "per_layer_config" { // these two are read whole
		flat[key] = value
		return
	}
	for name, member := range members {
		flatten(flat, key+"."+name, member)
	}
}

// put sets the member at a dotted path, and makes the objects on the way.
func put(config object, path string, value any) {
	key, rest, nested := strings.Cut(path, ".")
	if !nested {
		config[key] = value
		return
	}
	inner, ok := config[key].(object)
	if !ok {
		inner = object{}
		config[key] = inner
	}
	if rest == "type" || rest == "rope_type" { // two spellings, which must not disagree
		delete(inner, "type")
		rest = "rope_type"
	}
	put(inner, rest, value)
}

// putSetting is put, but gives RoPE's values the spelling that the config has: rope_parameters, as since
// transformers 5, or else rope_theta and rope_scaling, which every version reads.
func putSetting(config object, key string, value any) {
	parameters, modern := config["rope_parameters"].(object)
	member, isNew := strings.CutPrefix(key, "rope_parameters.")
	if !modern && isNew {
		switch member = strings.TrimPrefix(member, foreign.FullAttention+"."); member {
		case "rope_theta", "partial_rotary_factor":
			key = member
		case foreign.SlidingAttention + ".rope_theta":
			key = "rope_local_base_freq"
		default:
			key = "rope_scaling." + member
		}
	}
	if !modern || isNew {
		put(config, key, value)
		return
	}
	own := "rope_parameters."
	if parameters[foreign.FullAttention] != nil {
		own += foreign.FullAttention + "."
	}
	if _, stated := config[key]; stated {
		config[key] = value
	}
	switch member, scales := strings.CutPrefix(key, "rope_scaling."); {
	case scales:
		put(config, own+member, value)
	case key == "rope_scaling": // null
		put(config, own+"rope_type", "default")
	case key == "rope_local_base_freq":
		put(config, "rope_parameters."+foreign.SlidingAttention+".rope_theta", value)
	case slices.Contains(ropeMembers, key):
		put(config, own+key, value)
	default:
		put(config, key, value)
	}
}
