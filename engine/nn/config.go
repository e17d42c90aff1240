package nn

import (
	"github.com/dopplernb/dopplernb/engine/internal/arch"
)

// Config is a checkpoint's config.json, under its preset and the option Config. A value of the wrong kind is an error
// that names its key. In a key, a dot reaches into an object.
type Config struct {
	// num_hidden_layers, hidden_size and intermediate_size
	Layers, Width, Inner int
	// num_attention_heads, num_key_value_heads and head_dim
	Heads, KVHeads, HeadSize int
	// hidden_act
	Activation string

	builder *Builder
}

func newConfig(b *Builder, c arch.Config) *Config {
	return &Config{
		Layers: c.Layers, Width: c.Width, Inner: c.Inner, Heads: c.Heads, KVHeads: c.KVHeads, HeadSize: c.HeadSize,
		Activation: c.Activation, builder: b,
	}
}

// Config returns the checkpoint's. A family that works out Inner, KVHeads or HeadSize by a rule of its own sets them.
func (b *Builder) Config() *Config {
	b.checkpoint("Config")
	return b.config
}

func (c *Config) family() *arch.Builder { return c.builder.checkpoint("Config") }

// Has reports whether a key has a value other than null.
func (c *Config) Has(key string) bool { return c.family().Settings.Has(key) }

// Flag is false for a key with no value.
func (c *Config) Flag(key string) bool { return c.family().Settings.Flag(key) }

// Text is empty for a key with no value.
func (c *Config) Text(key string) string { return c.family().Settings.Text(key) }

// Count is a positive whole number, which must be stated.
func (c *Config) Count(key string) int { return c.family().Settings.Count(key) }

// Whole is a whole number that may be zero, as it is for a key with no value.
func (c *Config) Whole(key string) int { return c.family().Settings.Whole(key) }

// Number is a positive number, which must be stated.
func (c *Config) Number(key string) float64 { return c.family().Settings.Number(key) }

// NumberOr is fallback for a key that is zero or has no value.
func (c *Config) NumberOr(key string, fallback float64) float64 {
	return c.family().Settings.NumberOr(key, fallback)
}

// Decode reads any other value into what target points to, as encoding/json does, and reports whether there is one.
func (c *Config) Decode(key string, target any) bool { return c.family().Settings.Decode(key, target) }

// Refuse ends the load with an error that says what a key holds, and that it must be what is wanted.
func (c *Config) Refuse(key, wanted string) { c.family().Settings.Refuse(key, wanted) }

// LayerTypes is the config's layer_types, each of which must be "full_attention" or other.
// If it has none, isOther chooses.
func (c *Config) LayerTypes(other string, isOther func(index int) bool) []string {
	return c.family().LayerTypes(other, isOther)
}

// Rotation is what rope_theta and rope_scaling, or rope_parameters, describe for heads of a size.
func (c *Config) Rotation(headSize int) Rotation {
	return c.RotationIn("", headSize)
}

// RotationIn is Rotation for a config that has one for each layer type.
func (c *Config) RotationIn(layerType string, headSize int) Rotation {
	return Rotation{op: *c.family().Rotation(layerType, headSize)}
}
