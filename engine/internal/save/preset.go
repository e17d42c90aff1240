package save

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/gguf"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// A user's Family and Preset are not saved. But a Preset's values can go into the config, and a built-in family may
// then make the same model of it.

// reading is the checkpoint's config with the Preset's values in it, as they are stated for one model_type.
type reading struct {
	config    []byte
	modelType string
	known     bool     // whether a built-in preset has that type
	unstated  []string // the Preset's constants that the config does not have
	family    string   // the id of the built-in preset, if it makes the same model of the config
}

// chooseReading keeps the config's model_type, but for GGUF takes any other that gives the same model.
func (s *saving) chooseReading(isGGUF bool) (err error) {
	s.reading = &reading{config: s.Files().Config, family: s.Transformer.Family}
	if s.Family == nil && s.Preset == nil {
		return nil
	}
	source := s.overridden(s.Files().Config)
	stated, err := arch.ReadStated(source)
	if err != nil {
		return err
	}
	s.own, _ = arch.Build(source) // without it, no other counts as the same
	_, value := stated.Find("model_type")
	modelType, _ := value.(string)
	if s.reading, err = s.readAs(modelType); err == nil && isGGUF && s.reading.family == "" {
		s.reading = cmp.Or(s.builtInReading(), s.reading)
	}
	return err
}

// builtInReading returns one for a model_type that makes the same model, or nil.
func (s *saving) builtInReading() *reading {
	for _, modelType := range append(strings.Fields(s.parent()), gguf.Families()...) {
		if r, err := s.readAs(modelType); err == nil && r.family != "" {
			return r
		}
	}
	return nil
}

// parent is the preset that the user's extends, if any.
func (s *saving) parent() string {
	var header struct{ Extends string }
	_ = jsonfile.Decode(s.Preset, &header) // it has been loaded, unless there is none
	return header.Extends
}

// source is how the saved model will be loaded: with the user's Family and Preset only if it needs them.
func (s *saving) source(config []byte, set *weights.Set) arch.Source {
	source := s.Bare(config, set)
	if s.reading.family != "" {
		source.Family, source.Preset = nil, nil
	}
	return source
}

// overridden is the model's checkpoint under some config, with the user's Config options.
func (s *saving) overridden(config []byte) arch.Source {
	source := s.Bare(config, s.Files().Weights)
	source.Overrides = s.Overrides
	return source
}

// builtIn is overridden with a model_type, and with no Family or Preset.
func (s *saving) builtIn(config []byte, modelType string) (source arch.Source, err error) {
	if modelType != "" {
		config, err = withSetting(config, "model_type", modelType)
	}
	source = s.overridden(config)
	source.Family, source.Preset, source.Overrides = nil, nil, maps.Clone(s.Overrides)
	delete(source.Overrides, "model_type")
	return source, err
}

func (s *saving) readAs(modelType string) (*reading, error) {
	r := &reading{config: s.Files().Config, modelType: modelType}
	source, err := s.builtIn(r.config, modelType)
	if err != nil {
		return nil, err
	}
	usual, unknown := arch.ReadStated(source)
	r.known = unknown == nil
	if !r.known && s.parent() != "" { // what is inherited is another family's, and may mean something else to this one
		source.Preset = fmt.Appendf(nil, `{"extends": %q}`, s.parent())
		usual, _ = arch.ReadStated(source) // if that fails, nothing counts as inherited
	}
	if s.Preset != nil {
		if err := s.statePreset(r, usual); err != nil {
			return nil, err
		}
	}
	if source, err = s.builtIn(r.config, modelType); err != nil {
		return nil, err
	}
	if m := s.buildAlike(source); m != nil {
		r.family = m.Transformer.Family
	}
	return r, nil
}

// statePreset writes the Preset's values, but for those that the usual preset has anyway, or would not read.
func (s *saving) statePreset(r *reading, usual arch.Stated) error {
	own, err := arch.ReadStated(s.overridden(r.config))
	if err != nil {
		return err
	}
	file, err := decodeConfig(r.config)
	if err != nil {
		return err
	}
	values := object{}
	maps.Copy(values, own.Defaults)
	maps.Copy(values, own.Constants)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value := values[key]
		_, isConstant := own.Constants[key]
		fixed, isFixed := usual.Constants[key]
		stated, isStated := textPart(file)[key]
		_, isSwitch := value.(bool)
		if isFixed && reflect.DeepEqual(fixed, value) {
			continue
		}
		if !isConstant && (isFixed || isStated || reflect.DeepEqual(usual.Defaults[key], value)) {
			continue
		}
		// A port turns such a switch to say in our families' terms what the file says in its own.
		translates := !r.known && isSwitch && isStated && stated != value
		if isFixed || translates {
			r.unstated = append(r.unstated, key)
			continue
		}
		config, err := withSetting(r.config, key, value)
		if err != nil {
			return err
		}
		if isConstant || s.buildAlike(s.overridden(config)) != nil { // a default yields to any spelling of its key
			r.config = config
		}
	}
	return nil
}

func withSetting(text []byte, key string, value any) ([]byte, error) {
	config, err := decodeConfig(text)
	if err != nil {
		return nil, err
	}
	settings := object{}
	flatten(settings, key, value)
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		place(config, key, settings[key])
	}
	return json.Marshal(config)
}

// buildAlike returns a source's model if it is the user's own, and else nil.
// The steps must also be joined alike and read the same weights, which one family's two graphs need not show.
func (s *saving) buildAlike(source arch.Source) *arch.Model {
	other, err := arch.Build(source)
	if err != nil || s.own == nil || s.own.Transformer.ContextLength != other.Transformer.ContextLength {
		return nil
	}
	if compareGraphs(s.own.Graph, other.Graph, math.MaxInt) != nil {
		return nil
	}
	if !slices.Equal(wiring(s.own.Graph), wiring(other.Graph)) {
		return nil
	}
	return other
}

// noteReload says what Load needs beside a folder that no built-in family reads rightly.
func (s *saving) noteReload() {
	r := s.reading
	if r.family != "" {
		return
	}
	source := s.overridden(r.config)
	source.Preset = nil
	options := "Family and Preset"
	switch {
	case s.Family == nil:
		options = "Preset"
	case s.Preset == nil || s.buildAlike(source) != nil:
		options = "Family"
	}
	why := fmt.Sprintf("the built-in %q computes something else", r.modelType)
	if !r.known {
		why = fmt.Sprintf("no built-in family reads this config, whose model_type is %q", r.modelType)
	}
	if r.unstated != nil && options != "Family" {
		why += ", and config.json does not have the Preset's " + strings.Join(r.unstated, ", ")
	}
	advice := ""
	if other := s.builtInReading(); other != nil {
		advice = fmt.Sprintf(`. Saved with Config("model_type", %q), it needs no option`, other.modelType)
	}
	s.notice("Load needs its %s again, since %s; any other program will run what model_type names%s",
		options, why, advice)
}
