package arch

import (
	"encoding/json"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/suggest"
)

// maxCount bounds every size in a config, so that a false one can neither overflow nor exhaust memory.
const maxCount = 1 << 24

// values is a JSON object in which each member of a nested object also stands under its dotted path.
type values map[string]any

func flatten(object map[string]any) values {
	flat := values{}
	var walk func(prefix string, object map[string]any, depth int)
	walk = func(prefix string, object map[string]any, depth int) {
		for key, value := range object {
			flat[prefix+key] = value
			if inner, ok := value.(map[string]any); ok && depth > 0 {
				walk(prefix+key+".", inner, depth-1)
			}
		}
	}
	walk("", object, 2) // as deep as rope_parameters.full_attention.rope_theta
	return flat
}

// Settings is a model's config. A value comes from the first of these to have it: the user's overrides,
// the preset's constants, config.json, the preset's defaults. Null is a value, and means "off".
type Settings struct {
	overrides values
	sources   []values
	spellings map[string][]string
	read      map[string]bool
	scope     string // goes before each key, as "vision_config." does
}

func readSettings(source Source) (*Settings, *preset) {
	var file map[string]any
	if err := jsonfile.Decode(source.Config, &file); err != nil {
		Fail("config.json: %w", err)
	}
	s := &Settings{overrides: readOverrides(source.Overrides), read: map[string]bool{}}
	stated := flatten(textConfig(file))
	s.sources = []values{s.overrides, stated}
	var architectures []string
	s.Decode("architectures", &architectures)
	if class := s.value("_class_name"); class != nil && !s.Has("model_type") {
		Fail("config.json describes diffusers' %v, not a language model; a VAE is opened by LoadVAE", class)
	}
	p := choose(source, s.Text("model_type"), architectures)

	for _, key := range slices.Sorted(maps.Keys(p.Required)) {
		if value, ok := p.Constants[key]; ok && !reflect.DeepEqual(value, p.Required[key]) {
			Fail("the preset has %s = %s, but a %s model is supported only with %s",
				key, show(value), p.Name, show(p.Required[key]))
		}
		if value := s.value(key); value != nil && !reflect.DeepEqual(value, p.Required[key]) {
			Fail("config.json has %s = %s, but a %s model is supported only with %s",
				key, show(value), p.Name, show(p.Required[key]))
		}
	}
	if s.Has("quantization_config") {
		Fail("config.json has a quantization_config (method %s), whose packing is not supported; "+
			"load the unquantised checkpoint with Quantize, or a GGUF file", show(s.value("quantization_config.quant_method")))
	}
	defaults := maps.Clone(p.Defaults)
	maps.DeleteFunc(defaults, func(key string, _ any) bool { return stated[key] != nil }) // a stated object is taken whole
	s.sources, s.spellings = []values{s.overrides, flatten(p.Constants), stated, flatten(defaults)}, p.Spellings
	return s, p
}

// textConfig returns the language model's part of a multimodal config, with the outer keys that bear on it.
// The outer model_type stays, because another wrapper may change what the same language model computes.
func textConfig(file map[string]any) map[string]any {
	text, ok := file["text_config"].(map[string]any)
	if !ok {
		return file
	}
	text["text_model_type"] = text["model_type"]
	for _, key := range []string{
		"model_type", "architectures", "tie_word_embeddings", "quantization_config", "layer_pipeline", "pooling",
		"vision_config", "image_token_id", "scale_factor",
	} {
		if value := file[key]; value != nil {
			text[key] = value
		}
	}
	return text
}

// readOverrides gives Go values the types that they would have in a file.
func readOverrides(overrides map[string]any) values {
	object := map[string]any{}
	for key, value := range overrides {
		data, err := json.Marshal(value)
		if err != nil {
			Fail("the value for config key %s is not one that JSON can hold: %w", key, err)
		}
		var plain any
		check(json.Unmarshal(data, &plain))
		object[strings.TrimPrefix(key, "text_config.")] = plain
	}
	return flatten(object)
}

func (s *Settings) requireOverridesRead(model string) {
	for _, key := range slices.Sorted(maps.Keys(s.overrides)) {
		if object, _ := s.overrides[key].(map[string]any); len(object) == 0 {
			s.requireRead([]string{key}, model)
		}
	}
}

// requireRead refuses a key that the user gave, and that nothing has read, nor any of its members.
func (s *Settings) requireRead(keys []string, model string) {
	for _, key := range keys {
		isMember := func(read string) bool { return strings.HasPrefix(read, key+".") && !s.overridden(key) }
		if !s.read[key] && !slices.ContainsFunc(slices.Collect(maps.Keys(s.read)), isMember) {
			near := suggest.Near(key, slices.Sorted(maps.Keys(s.read)))
			Fail("config key %q has no effect on this %s model; the nearest keys that it reads are %s",
				key, model, strings.Join(near, ", "))
		}
	}
}

func (s *Settings) overridden(key string) bool {
	_, ok := s.overrides[key]
	return ok
}

// spelling returns whichever of several keys for one thing is stated with the most authority, or else the first.
func (s *Settings) spelling(keys ...string) string {
	for _, source := range s.sources {
		found := ""
		for _, key := range keys {
			if value, ok := source[key]; ok {
				s.read[key] = true
				if found == "" || source[found] == nil && value != nil {
					found = key
				}
			}
		}
		if found != "" {
			return found
		}
	}
	return keys[0]
}

// find returns a key as the family spells it, and its value, which is nil if it is null or absent.
func (s *Settings) find(key string) (string, any) {
	key = s.scope + key
	s.read[key] = true
	if own := s.spellings[key]; own != nil && !s.overridden(key) {
		key = s.spelling(own...)
	}
	s.read[key] = true
	for _, source := range s.sources {
		if value, ok := source[key]; ok {
			return key, value
		}
	}
	return key, nil
}

func (s *Settings) value(key string) any {
	_, value := s.find(key)
	return value
}

// Has reports whether a key has a value other than null.
func (s *Settings) Has(key string) bool { return s.value(key) != nil }

// Refuse fails, saying what a key holds and what it should.
func (s *Settings) Refuse(key, wanted string) {
	key, value := s.find(key)
	switch {
	case s.overridden(key):
		Fail("config key %s was set to %s, but it must be %s", key, show(value), wanted)
	case value == nil:
		Fail("config.json has no value for %s, which must be %s", key, wanted)
	}
	Fail("config.json has %s = %s, but it must be %s", key, show(value), wanted)
}

// Whole returns a number that may be zero, as it is when absent.
func (s *Settings) Whole(key string) int {
	value := s.value(key)
	number, ok := value.(float64)
	if value != nil && (!ok || number != math.Trunc(number) || number < 0 || number > maxCount) {
		s.Refuse(key, "a whole number from 0 to "+show(maxCount))
	}
	return int(number)
}

// Count returns a size that must be stated.
func (s *Settings) Count(key string) int {
	n := s.Whole(key)
	if n == 0 {
		s.Refuse(key, "a positive whole number")
	}
	return n
}

// CountOr is Count for a size that may be left out.
func (s *Settings) CountOr(key string, fallback int) int {
	if !s.Has(key) {
		return fallback
	}
	return s.Count(key)
}

// Number returns a positive number that must be stated.
func (s *Settings) Number(key string) float64 {
	number, _ := s.value(key).(float64)
	if number <= 0 || number > math.MaxFloat32 {
		s.Refuse(key, "a positive number")
	}
	return number
}

// NumberOr takes zero, like null, for a number that is not stated.
func (s *Settings) NumberOr(key string, fallback float64) float64 {
	if value := s.value(key); value == nil || value == 0.0 {
		return fallback
	}
	return s.Number(key)
}

// Flag is false for a key with no value.
func (s *Settings) Flag(key string) bool { return typed[bool](s, key, "true or false") }

// Text is empty for a key with no value.
func (s *Settings) Text(key string) string { return typed[string](s, key, "a string") }

func typed[T any](s *Settings, key, wanted string) T {
	value := s.value(key)
	result, ok := value.(T)
	if !ok && value != nil {
		s.Refuse(key, wanted)
	}
	return result
}

// Decode reads a list or an object into target, and reports whether the key has a value.
func (s *Settings) Decode(key string, target any) bool {
	key, value := s.find(key)
	if value == nil {
		return false
	}
	data, err := json.Marshal(value)
	check(err)
	if !s.overridden(key) {
		if err := jsonfile.Decode(data, target); err != nil {
			Fail("config.json has %s = %s: %w", key, show(value), err)
		}
		return true
	}
	if err := decodeStrictly(data, target); err != nil {
		Fail("config key %s was set to %s: %w", key, show(value), err)
	}
	for member := range s.overrides {
		if strings.HasPrefix(member, key+".") {
			s.read[member] = true
		}
	}
	return true
}

// show writes a value as JSON, cut short for a message.
func show(value any) string {
	const longest = 80
	data, err := json.Marshal(value)
	check(err)
	if len(data) > longest {
		return strings.ToValidUTF8(string(data[:longest]), "") + "…"
	}
	return string(data)
}
