package train

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/metric"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/names"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/engine/tensor"
	"github.com/dopplernb/dopplernb/internal/atomicfile"
)

// The parts of PEFT's names for an adapter's two matrices, around that of their module.
const (
	peftPrefix = "base_model.model."
	downSuffix = ".lora_A.weight"
	upSuffix   = ".lora_B.weight"
)

// trainedMark sets the names of the matrices apart from those of any adapter that the model has already.
const trainedMark = "trained "

// LoRA trains an adapter of the modules that match a pattern, to lower a metric's mean. Its scale is one.
func LoRA(
	ctx context.Context, m *model.Model, prompts any, pattern string, rank int, x metric.Metric, s *call.Settings,
) (*Result, error) {
	start, err := startLoRA(m, pattern, rank, s)
	if err != nil {
		return nil, err
	}
	// An architecture may cut up a module's outputs. So in the model each row of an up matrix holds its own number.
	numbered := map[string]*weights.Tensor{}
	for name, w := range start {
		numbered[name] = w.Renamed(trainedMark + name)
		if strings.HasSuffix(name, upSuffix) {
			values := make([]float32, w.Rows()*rank)
			for i := range values {
				values[i] = float32(i / rank)
			}
			numbered[name] = weights.FromFloats(trainedMark+name, values, w.Shape...)
		}
	}
	adapter, err := arch.NewAdapter(numbered)
	if err != nil {
		return nil, err
	}
	v := m.Variant
	v.AttachMade(adapter)
	return onPrompts(ctx, m, v, prompts, x, s, start, func(b *graph.Builder, w *weights.Tensor) (*graph.Node, bool) {
		name, own := strings.CutPrefix(w.Name, trainedMark)
		if !own {
			return nil, false
		}
		held := b.Held(heldWeight+name, start[name].Shape...)
		if w == numbered[name] {
			return held, false
		}
		numbers := w.Transposed().RowRange(0, 1).Reshaped(w.Rows())
		return b.Gather(held, b.Constant(numbers)), false
	})
}

// startLoRA gives the down matrices PEFT's uniform values, and the up matrices zeros, unless the settings have others.
func startLoRA(m *model.Model, pattern string, rank int, s *call.Settings) (map[string]*weights.Tensor, error) {
	modules, err := targets(m, pattern)
	if err != nil {
		return nil, err
	}
	start, random := map[string]*weights.Tensor{}, shuffler(s)
	for _, module := range slices.Sorted(maps.Keys(modules)) {
		out, in := modules[module].Rows(), modules[module].Columns()
		if rank < 1 || rank > max(out, in) {
			return nil, fmt.Errorf("the rank is %d, but for %s it must be from 1 to %d", rank, module, max(out, in))
		}
		values := make([]float32, rank*in)
		for i := range values {
			values[i] = float32((2*random.Float64() - 1) / math.Sqrt(float64(in)))
		}
		down, up := peftPrefix+module+downSuffix, peftPrefix+module+upSuffix
		start[down] = weights.FromFloats(down, values, rank, in)
		start[up] = weights.FromFloats(up, make([]float32, out*rank), out, rank)
	}
	if s.Start != nil && len(s.Start) != len(start) {
		return nil, fmt.Errorf("StartFrom has %d matrices, but this adapter has %d", len(s.Start), len(start))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Start)) {
		x := s.Start[name]
		if x == nil || start[name] == nil {
			return nil, fmt.Errorf("StartFrom: this adapter has no matrix %s, or that is nil", name)
		}
		if !slices.Equal(x.Shape(), start[name].Shape) {
			return nil, fmt.Errorf("StartFrom: %s has shape %v, but at rank %d it needs %v",
				name, x.Shape(), rank, start[name].Shape)
		}
		start[name] = weights.FromFloats(name, x.Floats(), x.Shape()...)
	}
	return start, nil
}

// targets finds the layers' linear modules whose names, as transformers has them, end as a part of the pattern does.
func targets(m *model.Model, pattern string) (map[string]*weights.Tensor, error) {
	if strings.TrimSpace(pattern) == "" {
		return nil, errors.New(`name the modules to adapt, as in "q_proj v_proj"`)
	}
	found := map[string]*weights.Tensor{}
	for one := range strings.FieldsSeq(pattern) {
		var ends []string
		fits := false
		for _, w := range m.Weights {
			module, _ := strings.CutSuffix(w.Name, ".weight")
			if len(w.Aliases) > 1 && w.Name == w.Aliases[0] { // the file leaves out the family's prefix
				module = strings.TrimSuffix(w.Aliases[1], ".weight")
			}
			if w.Kind != arch.Matrix || len(w.Tensor.Shape) != 2 || strings.Contains(module, "experts") {
				continue
			}
			if ends = append(ends, names.Stage(module)); graph.Matches(one+" *."+one, module) {
				found[module], fits = w.Tensor, true
			}
		}
		if !fits {
			return nil, fmt.Errorf("no linear module is named %q; the model's names end in %s",
				one, strings.Join(slices.Compact(slices.Sorted(slices.Values(ends))), ", "))
		}
	}
	return found, nil
}

// SaveLoRA writes an adapter's matrices, under PEFT's names, and its config to a folder.
func SaveLoRA(folder string, matrices map[string]*tensor.Tensor, base string) error {
	var modules []string
	rank := 0
	for name, x := range matrices {
		if module, ok := strings.CutSuffix(strings.TrimPrefix(name, peftPrefix), downSuffix); ok && x != nil {
			modules, rank = append(modules, module), x.Dim(0)
		}
	}
	if modules == nil || 2*len(modules) != len(matrices) {
		return errors.New("these are not the weights of a LoRA: save a module's with SaveTensors")
	}
	slices.Sort(modules)
	config, err := json.MarshalIndent(map[string]any{
		"peft_type": "LORA", "task_type": "CAUSAL_LM", "base_model_name_or_path": base,
		"r": rank, "lora_alpha": rank, "lora_dropout": 0, "bias": "none", "target_modules": modules,
	}, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(folder, 0o750); err != nil {
		return err
	}
	if err := tensor.SaveAll(filepath.Join(folder, "adapter_model.safetensors"), matrices); err != nil {
		return err
	}
	return atomicfile.WriteBytes(filepath.Join(folder, "adapter_config.json"), config)
}
