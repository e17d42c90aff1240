package webgpu

import (
	"fmt"
	"go/constant"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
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
	programs  map[string]*compiled    // by final source
	releases  int
	mostIdle  int
}

type compiled struct {
	program  *gpu.Program
	users    int
	released int // when it last lost one, in the cache's releases
}

// mostIdlePrograms is enough to go back and forth between many models and paths without compiling again.
const mostIdlePrograms = 512

// hints is what the platform's tuning may know beyond a kernel's shapes.
type hints struct {
	mostRows int  // of a batch
	oneRow   bool // the plan decodes one sequence, whatever its batches' class of size
	split    bool
}

// facts gives the constants that describe the device, but for those that a kernel has of its own.
func (d *Device) facts(k *shader.Kernel) shader.Values {
	subgroup, tile := max(d.gpu.SubgroupSize, 1), d.gpu.MatrixTile
	if !d.gpu.Features.Has(k.Features) {
		subgroup, tile = 8, 8 // so that it gets as far as compiling, which says what is lacking
	}
	values := shader.Values{shader.SubgroupSize: shader.Of(subgroup), shader.MatrixTile: shader.Of(tile)}
	maps.DeleteFunc(values, func(name string, _ constant.Value) bool { return k.Declares(name) })
	values["WORKGROUP_BYTES"] = shader.Of(d.gpu.WorkgroupBytes)
	return values
}

// specialise does not compile, so that a plan's new pipelines can be compiled together.
func (d *Device) specialise(
	k *shader.Kernel, supplied shapes, constants map[string]float64, tensors map[string]shader.Tensor, h hints,
) (*pipeline, error) {
	cache := &d.pipelines
	key := [3]string{k.Name, k.Source, fmt.Sprint(supplied, constants, tensors, h)}
	cache.Lock()
	defer cache.Unlock()
	if p := cache.pipelines[key]; p != nil {
		return p, nil
	}
	values := d.facts(k)
	values["WEIGHT_BITS"] = shader.Of(weightBits(tensors))
	if !k.Declares("WEIGHT_RUNS") {
		values["WEIGHT_RUNS"] = shader.Of(allMatrices(tensors, func(t shader.Tensor) bool { return shader.HasRuns(t.Type, t.Width) }))
	}
	for name, value := range supplied {
		values[name] = shader.Of(value)
	}
	for name, value := range constants {
		if supplied[name] != nil {
			return nil, &shader.Error{Kernel: k.Name, Message: name + " comes from the model, and cannot be set"}
		}
		values[name] = shader.Of(value)
	}
	builtin := shader.Builtin(k.Name) == k
	if builtin {
		if h.split && k.Declares("TERMS") && values["TERMS"] == nil {
			values["TERMS"] = shader.Of(terms(tensors))
		}
		rows := h.mostRows
		total, sharing := outputs(supplied, tensors)
		if supplied["OUTER"] == true { // the batch's rows are its depth
			rows = supplied["M"].(int)
		}
		known := shader.Values{
			"SOME_ROWS": shader.Of(rows <= d.platform.SomeRows), "MOST_ROWS": shader.Of(rows),
			"OUTPUTS": shader.Of(total), "SHARING": shader.Of(sharing), "RESULTS": shader.Of(rows * total),
			"ONE_ROW": shader.Of(h.oneRow), "ONE_LOAD": shader.Of(d.lanesForOneLoad(supplied, constants)),
		}
		if err := d.platform.tune(k, values, known); err != nil {
			return nil, err
		}
	}
	module, err := k.Specialise(values, tensors, d.platform.GuardLoops)
	if err != nil {
		return nil, err
	}
	module.Unchecked = builtin && slices.Contains(d.platform.Unchecked, k.Name)
	p := &pipeline{Module: module, tuning: map[string]float64{}}
	for _, name := range k.Overrides() {
		if value := module.Values[name]; value != nil && supplied[name] == nil {
			p.tuning[name] = shader.Number(value)
		}
	}
	cache.pipelines[key] = p
	return p, nil
}

// lanesForOneLoad is the whole subgroups that take a product's row of K values at eight a lane, or as many lanes as
// the TEAMS that a path sets leave room for.
func (d *Device) lanesForOneLoad(supplied shapes, constants map[string]float64) int {
	columns, _ := supplied["K"].(int)
	const leastRun = 32 // a GPU runs lanes together even where the runtime has no subgroups
	lanes := roundUp((columns+7)/8, max(leastRun, d.gpu.SubgroupSize))
	room := d.gpu.Invocations / max(1, int(constants["TEAMS"]))
	return max(1, min(lanes, room))
}

// outputs gives the rows in all of a product's matrices, and how many of those share a tile, for tuning to go by.
func outputs(supplied shapes, tensors map[string]shader.Tensor) (total, sharing int) {
	if sharing = 1; tensors["w_up"].Width > 0 {
		sharing = 2
	}
	for matrix, rows := range map[string]string{"w": "N", "w_gate": "N", "w_up": "N", "w_q": "N_Q", "w_k": "N_K", "w_v": "N_V"} {
		if count, ok := supplied[rows].(int); ok && tensors[matrix].Width > 0 {
			total += count
		}
	}
	return total, sharing
}

// isMatrix reports whether an operand's name is that of a product's weights.
func isMatrix(name string) bool { return name == "w" || strings.HasPrefix(name, "w_") }

func allMatrices(tensors map[string]shader.Tensor, holds func(shader.Tensor) bool) bool {
	for name, t := range tensors {
		if isMatrix(name) && !holds(t) {
			return false
		}
	}
	return true
}

// terms is the number of products that make up a split one: 16-bit weights have no low half.
func terms(tensors map[string]shader.Tensor) int {
	if allMatrices(tensors, func(t shader.Tensor) bool { return t.Type == weights.F16 || t.Type == weights.BF16 }) {
		return 2
	}
	return 3
}

// weightBits is the size of a value in the narrowest format among the tensors, for tuning to go by.
func weightBits(tensors map[string]shader.Tensor) int {
	bits := 32
	for _, t := range tensors {
		bits = min(bits, 8*t.Type.BlockBytes()/t.Type.BlockValues())
	}
	return bits
}

// compile readies pipelines, which stay so until they are given to release.
func (d *Device) compile(pipelines []*pipeline) error {
	cache := &d.pipelines
	cache.Lock()
	defer cache.Unlock()
	missing := map[string]*shader.Module{}
	for _, p := range pipelines {
		if err := d.checkFeatures(p.Module); err != nil {
			return err
		}
		if cache.programs[p.Source] == nil {
			missing[p.Source] = p.Module
		}
	}
	modules := slices.Collect(maps.Values(missing))
	programs, err := d.gpu.Compile(modules)
	if err != nil {
		return err
	}
	for i, module := range modules {
		cache.programs[module.Source] = &compiled{program: programs[i]}
	}
	for _, p := range pipelines {
		c := cache.programs[p.Source]
		if c.users++; p.program != c.program {
			p.program = c.program // running plans read it, but then it is the same
		}
	}
	return nil
}

// release undoes compile. When too many programs are idle, the half that has been so for longest is freed.
func (d *Device) release(pipelines []*pipeline) {
	cache := &d.pipelines
	cache.Lock()
	defer cache.Unlock()
	cache.releases++
	for _, p := range pipelines {
		c := cache.programs[p.Source]
		c.users, c.released = c.users-1, cache.releases
	}
	idle := slices.DeleteFunc(slices.Collect(maps.Keys(cache.programs)), func(source string) bool { return cache.programs[source].users > 0 })
	if len(idle) <= cache.mostIdle {
		return
	}
	slices.SortFunc(idle, func(a, b string) int { return cache.programs[b].released - cache.programs[a].released })
	for _, source := range idle[cache.mostIdle/2:] {
		d.gpu.Free(cache.programs[source].program)
		delete(cache.programs, source)
	}
	maps.DeleteFunc(cache.pipelines, func(_ [3]string, p *pipeline) bool { return cache.programs[p.Source] == nil })
}
