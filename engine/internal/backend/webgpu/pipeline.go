package webgpu

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

// pipeline is a kernel for one set of shapes and formats. All the layers and plans that match share it.
type pipeline struct {
	*shader.Module
	tuning  map[string]float64 // the constants that the op does not supply
	program *gpu.Program       // nil until compiled
}

type pipelineCache struct {
	sync.Mutex
	pipelines map[[3]string]*pipeline // by the kernel's name, its source, and all that specialises it
	programs  map[string]*gpu.Program // by final source
}

// specialise does not compile, so that a plan's new pipelines can be compiled together.
func (d *Device) specialise(k *shader.Kernel, supplied shapes, constants map[string]float64, tensors map[string]shader.Tensor) (*pipeline, error) {
	cache := &d.pipelines
	key := [3]string{k.Name, k.Source, fmt.Sprint(supplied, constants, tensors)}
	cache.Lock()
	defer cache.Unlock()
	if p := cache.pipelines[key]; p != nil {
		return p, nil
	}
	values := shader.Values{"WORKGROUP_BYTES": shader.Of(d.gpu.WorkgroupBytes), "WEIGHT_BITS": shader.Of(weightBits(tensors))}
	for name, value := range supplied {
		values[name] = shader.Of(value)
	}
	for name, value := range constants {
		if supplied[name] != nil {
			return nil, &shader.Error{Kernel: k.Name, Message: name + " comes from the model, and cannot be set"}
		}
		values[name] = shader.Of(value)
	}
	if shader.Builtin(k.Name) == k {
		if err := d.platform.tune(k, values); err != nil {
			return nil, err
		}
	}
	module, err := k.Specialise(values, tensors, d.platform.GuardLoops)
	if err != nil {
		return nil, err
	}
	p := &pipeline{Module: module, tuning: map[string]float64{}}
	for _, name := range k.Overrides() {
		if value := module.Values[name]; value != nil && supplied[name] == nil {
			p.tuning[name] = shader.Number(value)
		}
	}
	if cache.pipelines == nil {
		cache.pipelines, cache.programs = map[[3]string]*pipeline{}, map[string]*gpu.Program{}
	}
	cache.pipelines[key] = p
	return p, nil
}

// weightBits is the size of a value in the narrowest format among the tensors, for tuning to go by.
func weightBits(tensors map[string]shader.Tensor) int {
	bits := 32
	for _, t := range tensors {
		bits = min(bits, 8*t.Type.BlockBytes()/t.Type.BlockValues())
	}
	return bits
}

func (d *Device) compile(pipelines []*pipeline) error {
	cache := &d.pipelines
	cache.Lock()
	defer cache.Unlock()
	missing := map[string]*shader.Module{}
	for _, p := range pipelines {
		if p.program == nil && cache.programs[p.Source] == nil {
			missing[p.Source] = p.Module
		}
	}
	modules := slices.Collect(maps.Values(missing))
	programs, err := d.gpu.Compile(modules)
	if err != nil {
		return err
	}
	for i, module := range modules {
		cache.programs[module.Source] = programs[i]
	}
	for _, p := range pipelines {
		if p.program == nil {
			p.program = cache.programs[p.Source]
		}
	}
	return nil
}
