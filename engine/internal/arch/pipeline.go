package arch

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
)

// pipeline is a user's order for the parts of a layer, in Doppler's form. Layers for which it has no steps keep their own.
type pipeline struct {
	Steps     []step
	Overrides []struct {
		Layers []int
		Steps  []step
	}
}

// step reads the slot Src and writes the slot Dst, both of which are "state" unless named.
type step struct {
	Op, Phase     string
	Src, Dst      string
	Name          string // the slot of save and load
	A, B          string // the slots of residual_add
	Residual      string // a slot that is added to the result of attention or rmsnorm
	SkipInputNorm bool
	Weight        string // which norm
	Variant       string
	ProbeStage    string // a further name for the result

	ToDtype, FromDtype, InputDtype, OutputDtype string
}

const stateSlot = "state"

// readPipeline takes the user's pipeline, or else the checkpoint's.
func (b *Builder) readPipeline(data []byte) {
	var text json.RawMessage
	if data != nil {
		if err := jsonfile.Decode(data, &text); err != nil {
			Fail("layer pipeline: %w", err)
		}
	} else if !b.Settings.Decode("layer_pipeline", &text) {
		return
	}
	if err := jsonfile.DecodeStrictly(text, &b.pipeline); err != nil {
		Fail("layer pipeline: %w", err)
	}
	if b.pipeline == nil {
		return
	}
	if len(b.pipeline.Steps)+len(b.pipeline.Overrides) == 0 {
		Fail("the layer pipeline has neither steps nor overrides")
	}
	for i, override := range b.pipeline.Overrides {
		if len(override.Layers) == 0 || len(override.Steps) == 0 {
			Fail(`override %d of the layer pipeline needs both layers and steps; to skip a layer, give it [{"op": "noop"}]`, i+1)
		}
	}
}

func (p *pipeline) requireLayers(count int) {
	if p == nil {
		return
	}
	for _, override := range p.Overrides {
		for _, index := range override.Layers {
			if index < 0 || index >= count {
				Fail("the layer pipeline overrides layer %d, but the model has layers 0 to %d", index, count-1)
			}
		}
	}
}

// stepsFor returns nil for a layer that keeps its own order. The first override that lists a layer wins.
func (p *pipeline) stepsFor(index int) []step {
	if p == nil {
		return nil
	}
	for _, override := range p.Overrides {
		if slices.Contains(override.Layers, index) {
			return override.Steps
		}
	}
	if len(p.Steps) == 0 {
		return nil
	}
	return p.Steps
}

// phases returns those in which the step runs.
func (s step) phases() ([]graph.Phase, error) {
	switch s.Phase {
	case "", "both":
		return []graph.Phase{graph.Prefill, graph.Decode}, nil
	case "prefill":
		return []graph.Phase{graph.Prefill}, nil
	case "decode":
		return []graph.Phase{graph.Decode}, nil
	}
	return nil, fmt.Errorf("the phase is %q, but must be prefill, decode or both", s.Phase)
}

// stepKeys lists, for each op, the keys that it reads besides those that all ops share.
var stepKeys = map[string][]string{
	"save": {"name"}, "load": {"name"}, "noop": nil, "conv": nil,
	"attention": {"residual", "skipInputNorm"}, "rmsnorm": {"weight", "residual"}, "ffn": {"variant"},
	"residual_add": {"a", "b"}, "cast": {"toDtype", "fromDtype"},
}

// validate refuses what is wrong with a step in any layer.
func (s step) validate() error {
	keys, ok := stepKeys[s.Op]
	if !ok {
		return errors.New("the op is unknown; the ops are " + sortedKeys(stepKeys))
	}
	stated := map[string]bool{
		"name": s.Name != "", "a": s.A != "", "b": s.B != "", "residual": s.Residual != "", "skipInputNorm": s.SkipInputNorm,
		"weight": s.Weight != "", "variant": s.Variant != "", "toDtype": s.ToDtype != "", "fromDtype": s.FromDtype != "",
	}
	for key, isStated := range stated {
		needed := slices.Contains(keys, key) && (key == "name" || key == "weight" || key == "toDtype")
		if isStated && !slices.Contains(keys, key) {
			return fmt.Errorf("the op does not take %q", key)
		} else if needed && !isStated {
			return fmt.Errorf("the op needs %q", key)
		}
	}
	for _, dtype := range []string{s.ToDtype, s.FromDtype, s.InputDtype, s.OutputDtype} {
		if cmp.Or(dtype, "f32") != "f32" && dtype != "f16" {
			return fmt.Errorf("the type is %q, but must be f16 or f32", dtype)
		}
	}
	if strings.ContainsAny(s.ProbeStage, "* \t\n") {
		return fmt.Errorf("the probeStage %q cannot be a tensor's name", s.ProbeStage)
	}
	return nil
}
