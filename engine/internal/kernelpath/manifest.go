package kernelpath

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
)

// inference is the part of an RDRR manifest's block of that name that picks kernels.
type inference struct {
	DefaultKernelPath json.RawMessage
	Session           *session
	SessionDefaults   *session
	Pipeline          json.RawMessage
	Execution         *struct {
		InlineKernelPath *bool
		// doppler.execution/v0
		Steps []struct {
			Op, Phase, Kernel, Entry string
			Layers                   any
			Constants                map[string]any
		}
		// doppler.execution/v1
		Kernels                              map[string]Step
		PreLayer, Decode, Prefill, PostLayer []json.RawMessage
	}
}

type session struct {
	Compute struct {
		Defaults struct{ ActivationDtype string }
	}
	KVCache struct{ KVDtype string }
}

// FromManifest returns the path that the inference block of an RDRR manifest describes, or nil if it describes none.
func FromManifest(block json.RawMessage) (*Path, error) {
	var in inference
	if len(block) == 0 {
		return nil, nil
	}
	if err := jsonfile.Decode(block, &in); err != nil {
		return nil, err
	}
	steps, err := in.steps()
	if err != nil {
		return nil, err
	}
	var id string
	switch {
	case steps != nil:
		s := cmp.Or(in.Session, in.SessionDefaults, &session{})
		return file{
			ID: "manifest", Name: "The manifest's execution steps", Pipeline: in.Pipeline,
			ActivationDtype: cmp.Or(s.Compute.Defaults.ActivationDtype, "f32"), KVDtype: s.KVCache.KVDtype,
			Decode: &stepList{Steps: []Step{{Op: "linear", Kernel: Auto}}}, Edits: steps,
		}.build()
	case json.Unmarshal(in.DefaultKernelPath, &id) != nil && in.DefaultKernelPath != nil:
		return Parse(in.DefaultKernelPath)
	case id != "":
		return Named(id)
	}
	return nil, nil
}

func (in *inference) steps() ([]Step, error) {
	e := in.Execution
	if e == nil || e.InlineKernelPath != nil && !*e.InlineKernelPath {
		return nil, nil
	}
	var steps []Step
	for _, s := range e.Steps {
		if s.Op == "cast" { // storage types follow the session's, so a cast has nothing to do
			continue
		}
		step := Step{Op: s.Op, Phase: s.Phase, Kernel: s.Kernel, Entry: s.Entry, Constants: s.Constants}
		layers, isList := s.Layers.([]any)
		if !isList && s.Layers != nil && s.Layers != "all" {
			return nil, fmt.Errorf(`execution step %s has the layers %v, which is neither a list nor "all"`, s.Op, s.Layers)
		}
		for _, layer := range layers {
			index, ok := layer.(float64)
			if !ok {
				return nil, fmt.Errorf("execution step %s has the layer %v, which is not a number", s.Op, layer)
			}
			step.Layers = append(step.Layers, int(index))
		}
		steps = append(steps, step)
	}
	for i, list := range [][]json.RawMessage{e.PreLayer, e.Decode, e.Prefill, e.PostLayer} {
		more, err := in.tuples(list, []string{"", "decode", "prefill", ""}[i], nil)
		if err != nil {
			return nil, err
		}
		steps = append(steps, more...)
	}
	order := map[bool]int{true: 1}
	slices.SortStableFunc(steps, func(a, b Step) int { return order[roles[a.Op].preferred] - order[roles[b.Op].preferred] })
	return steps, nil
}

// tuples reads v1's steps, each [op, kernel's key, weights] or a group {layers, steps}.
func (in *inference) tuples(list []json.RawMessage, phase string, layers []int) ([]Step, error) {
	var steps []Step
	for _, raw := range list {
		var tuple []string
		var group struct {
			Layers []int
			Steps  []json.RawMessage
		}
		switch {
		case json.Unmarshal(raw, &tuple) == nil && len(tuple) >= 2:
			step, ok := in.Execution.Kernels[tuple[1]]
			if !ok {
				return nil, fmt.Errorf("execution step %s names the kernel %q, which the manifest does not list", tuple[0], tuple[1])
			}
			step.Op, step.Phase, step.Layers = tuple[0], phase, layers
			steps = append(steps, step)
		case json.Unmarshal(raw, &group) == nil && group.Layers != nil && layers == nil:
			if _, err := jsonfile.DecodeWritten(raw, &group); err != nil {
				return nil, fmt.Errorf("in a group of execution steps, %w", err)
			}
			more, err := in.tuples(group.Steps, phase, group.Layers)
			if err != nil {
				return nil, err
			}
			steps = append(steps, more...)
		default:
			return nil, fmt.Errorf("the execution step %s is neither [op, kernel] nor {layers, steps}", raw)
		}
	}
	return steps, nil
}
