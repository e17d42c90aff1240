package vae

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
)

// Bounds far past any real VAE's, so that a false config cannot exhaust memory.
const (
	mostStages   = 10
	mostLayers   = 64
	mostChannels = 1 << 14
)

const classKey = "_class_name"

// classes makes each kind of VAE with diffusers' defaults.
var classes = map[string]func() class{"AutoencoderKL": newKL, "AutoencoderDC": newDC, "AutoencoderTiny": newTiny}

// inert lists the keys that change nothing in a VAE's result.
var inert = []string{"sample_size", "force_upcast", "latent_magnitude", "latent_shift"}

// Describes reports whether a config.json is that of any autoencoder, even one that cannot be run.
func Describes(data []byte) bool {
	var config map[string]any
	if jsonfile.Decode(data, &config) != nil {
		return false
	}
	name, _ := config[classKey].(string)
	return strings.Contains(name, "Autoencoder")
}

// readConfig refuses any key that it does not know, since that may be one that changes the result.
func readConfig(data []byte, overrides map[string]any) (name string, c class, err error) {
	var config map[string]any
	if err := jsonfile.Decode(data, &config); err != nil {
		return "", nil, fmt.Errorf("config.json: %w", err)
	}
	name, _ = config[classKey].(string)
	if classes[name] == nil {
		return "", nil, unknownClass(name, config)
	}
	maps.Copy(config, overrides)
	maps.DeleteFunc(config, func(key string, value any) bool {
		return value == nil || strings.HasPrefix(key, "_") || slices.Contains(inert, key)
	})
	if data, err = json.Marshal(config); err != nil {
		return "", nil, fmt.Errorf("the %s's config: %w", name, err)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	c = classes[name]()
	if err = decoder.Decode(c); err == nil {
		var channels int
		channels, _, err = c.check()
		err = errors.Join(err, within("latent_channels", 1, mostChannels, channels), checkLatents(c.latents(), channels))
	}
	if err != nil {
		return "", nil, fmt.Errorf("the %s's config: %w", name, err)
	}
	return name, c, nil
}

func unknownClass(name string, config map[string]any) error {
	if config["model_type"] != nil {
		return fmt.Errorf("config.json describes a transformers model of type %v, not a VAE: open it with Load", config["model_type"])
	}
	return fmt.Errorf("config.json has %s %q, but the VAEs that can be run are %s", classKey, name, strings.Join(slices.Sorted(maps.Keys(classes)), ", "))
}

// common is the keys that all classes have.
type common struct {
	In       int     `json:"in_channels"`
	Channels int     `json:"latent_channels"`
	Scaling  float64 `json:"scaling_factor"`
}

func checkLatents(l arch.Latents, channels int) error {
	switch {
	case l.Scaling == 0 || slices.Contains(l.Std, 0):
		return errors.New("scaling_factor and latents_std cannot be zero")
	case len(l.Mean) != len(l.Std) || l.Mean != nil && len(l.Mean) != channels:
		return fmt.Errorf("latents_mean has %d values and latents_std %d, but both need one for each of the %d channels", len(l.Mean), len(l.Std), channels)
	case l.Mean != nil && l.Shift != 0:
		return errors.New(`it has both latents_mean and shift_factor, which no diffusers pipeline applies together: drop one, as with Config("shift_factor", 0)`)
	}
	return nil
}

func within(key string, least, most int, values ...int) error {
	for _, value := range values {
		if value < least || value > most {
			return fmt.Errorf("%s has %d, but it must be from %d to %d", key, value, least, most)
		}
	}
	return nil
}

func among(key string, values []string, known ...string) error {
	for _, value := range values {
		if !slices.Contains(known, value) {
			return fmt.Errorf("%s has %q, but only %s can be run", key, value, strings.Join(known, ", "))
		}
	}
	return nil
}

func rgb(channels ...int) error {
	if slices.ContainsFunc(channels, func(c int) bool { return c != colours }) {
		return fmt.Errorf("its pictures have %v channels, but only VAEs of RGB pictures can be run", channels)
	}
	return nil
}

// stages checks a list of widths, and the lengths of the lists that go with it.
func stages(key string, widths []int, lengths ...int) error {
	if len(widths) < 1 || len(widths) > mostStages || slices.ContainsFunc(lengths, func(length int) bool { return length != len(widths) }) {
		return fmt.Errorf("%s has %d entries and the lists that go with it %v, but all need the same number, from 1 to %d", key, len(widths), lengths, mostStages)
	}
	return within(key, 1, mostChannels, widths...)
}

// halvings is the scale of a VAE with that many stages.
func halvings(stages int) int { return 1 << min(max(stages-1, 0), mostStages) }

var activations = map[string]graph.Activation{"silu": graph.SiLU, "swish": graph.SiLU, "relu": graph.ReLU, "gelu": graph.GELU}

func knownActivations(key string, names ...string) error {
	return among(key, names, slices.Sorted(maps.Keys(activations))...)
}

// perStage is a config's value that is either one for all stages, or a list.
type perStage = jsonfile.List[string]

func forStage(values perStage, stage int) string { return values[min(stage, len(values)-1)] }

// stagesOf is the number of stages that values stands for, where there should be that many.
func stagesOf(values perStage, stages int) int {
	if len(values) == 1 {
		return stages
	}
	return len(values)
}
