// Package call holds what options write to, for the packages that do a call's work.
package call

import (
	"errors"
	"image"
	"math/rand/v2"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Settings is a model's lasting choices, and those of one call. A nil pointer or slice, or a zero count,
// leaves the default.
type Settings struct {
	model.Variant

	MaxTokens                  int
	Temperature, TopP, Penalty *float64
	TopK, Seed                 *int
	Stops                      []string
	EndTokens                  []int
	OnText                     func(string)
	TemplateValues             map[string]any
	EmbedAs                    string
	Pictures                   []image.Image

	Keep              string
	Layers, Positions []int
	PositionsEach     [][]int // at most one of it and Positions is set

	Seeds    []int
	LogProbs bool

	Heads   []int
	Phase   *graph.Phase
	By      []string
	Editing bool // these are an Edit's own settings

	// Differentiated is a metric.Metric, or nil.
	Differentiated any
	HoldPatches    bool
	PathSteps      int // of integrated gradients

	LearningRate *float64
	BatchSize    int
	Start        map[string]*tensor.Tensor

	Tolerance *float64
	Steps     *int
	NameMap   map[string]string

	PromptTokens, Repeats int
	Depth                 *int
	Budget                time.Duration

	TileSide int
}

// ErrNilTensor is the error for a tensor that a user left nil.
var ErrNilTensor = errors.New("the tensor is nil")

// DefaultSteps is the number of decode steps in a comparison or a profile.
const DefaultSteps = 4

// First returns the first value that is stated, or else fallback.
func First[T any](fallback T, values ...*T) T {
	for _, value := range values {
		if value != nil {
			return *value
		}
	}
	return fallback
}

// Of returns the settings for one of many prompts.
func (s *Settings) Of(prompt int) *Settings {
	own := *s
	if s.PositionsEach != nil {
		own.Positions, own.PositionsEach = s.PositionsEach[prompt], nil
	}
	if s.Seeds != nil {
		own.Seed, own.Seeds = &s.Seeds[prompt], nil
	}
	return &own
}

// CheckCount refuses options that have data for each of another number of prompts.
func (s *Settings) CheckCount(prompts int) error {
	if s.PositionsEach != nil && len(s.PositionsEach) != prompts {
		return Miscounted("PositionsEach", len(s.PositionsEach), "list", prompts)
	}
	if s.Seeds != nil && len(s.Seeds) != prompts {
		return Miscounted("SeedEach", len(s.Seeds), "seed", prompts)
	}
	return nil
}

// Sampling settles how tokens are chosen, from the options and then from what the checkpoint states.
func (s *Settings) Sampling(stated checkpoint.Generation) backend.Sampling {
	const defaultTopK = 50
	seed := uint64(First(rand.Int(), s.Seed))
	sampling := backend.Sampling{
		TopP: 1, Penalty: float32(First(1, s.Penalty, stated.RepetitionPenalty)), Seed: uint32(seed ^ seed>>32),
	}
	if s.Temperature != nil || s.TopK != nil || s.TopP != nil || First(false, stated.Sample) {
		sampling.Temperature = float32(First(1, s.Temperature, stated.Temperature))
	}
	if sampling.Temperature > 0 {
		sampling.TopK = max(First(defaultTopK, s.TopK, stated.TopK), 0)
		sampling.TopP = float32(First(1, s.TopP, stated.TopP))
		sampling.MinP = float32(First(0, stated.MinP))
	}
	return sampling
}
