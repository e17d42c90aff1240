package engine

import (
	"github.com/dopplernb/dopplernb/engine/internal/arch/families"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/nn"
)

// Family has a function of yours describe the model, in place of any built-in family. A model_type that has a preset
// keeps that preset's defaults. FamilySource gives a function to start from.
//
// For Load and With.
func Family(function nn.Family) Option {
	return option("Family", unless(function != nil, "the function is nil"), func(s *call.Settings) {
		s.SetFamily(function)
	})
}

// Preset says what a checkpoint leaves unsaid, in place of the preset that its model_type has or lacks. It takes the
// form of the built-in ones, as in {"extends": "llama", "constants": {"qkv_bias": true}}, as JSON text or the name of
// a file.
//
// For Load and With.
func Preset(jsonOrFile string) Option {
	return Option{"Preset", func(s *call.Settings) (err error) {
		s.Preset, err = jsonfile.TextOrFile(jsonOrFile)
		return err
	}}
}

// Code is Go source. A notebook shows it as it is.
type Code string

// String returns the source.
func (c Code) String() string { return string(c) }

// FamilySource returns the built-in family of a model_type, such as "llama", with every function that it calls,
// ready to paste into a cell, change, and give to Family.
func FamilySource(modelType string) (Code, error) {
	source, err := families.Source(modelType)
	return Code(source), err
}
