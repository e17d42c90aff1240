package webgpu

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

// forms gathers each kernel's standard WGSL. Sources that differ only in their sizes count as one form, but 0 and 1
// are not sizes like others: a browser refuses a constant division by zero even in a branch that is never taken.
type forms map[string]map[string]string

var anySize = regexp.MustCompile(`\b(?:[1-9]\d+|[2-9])u\b|[\d.]+e[-+]\d+f`)

func (f forms) add(t *testing.T, module *shader.Module) {
	if module.Features.Has(shader.Matrices) {
		return
	}
	source, err := module.Standard()
	require.NoError(t, err)
	if f[module.Kernel.Name] == nil {
		f[module.Kernel.Name] = map[string]string{}
	}
	f[module.Kernel.Name][anySize.ReplaceAllString(source, "n")] = source
}

// plan adds the kernels of a program's schedules on a path. It compiles nothing.
func (f forms) plan(t *testing.T, d *Device, program *graph.Program, path *kernelpath.Path, seen map[*pipeline]bool) {
	p := &plan{device: d, program: program, path: path}
	for _, rows := range []int{1, math.MaxInt} {
		s, err := p.newSchedule(p.sizeOf(min(rows, p.mostRows()), 1))
		if err != nil {
			continue // a kernel need not suit every case, but it must suit some
		}
		for _, pipeline := range s.pipelines {
			if !seen[pipeline] {
				seen[pipeline] = true
				f.add(t, pipeline.Module)
			}
		}
	}
}

// imaginary is a device that can only plan.
func imaginary(t *testing.T, adapterType string, features shader.Features) *Device {
	raw := &gpu.Device{BindingLimit: 1 << 30, WorkgroupBytes: 32768, Invocations: 1024, Bindings: 16}
	if raw.Features = features; features.Has(shader.Subgroups) {
		raw.SubgroupSize = 32
	}
	d, err := newDevice(raw, adapterType)
	require.NoError(t, err)
	d.platform.GuardLoops = false
	return d
}

// tests/test_webgpu.py runs this with DOPPLERNB_TEST_WGSL naming a folder, and has Chromium compile what it writes there:
// every portable kernel of the catalogue, as the contract suite's cases specialise it.
func TestEveryPortableKernelHasAStandardForm(t *testing.T) {
	found, seen, fast := forms{}, map[*pipeline]bool{}, pathNamed(t, "fast")
	var programs, layers []*graph.Program
	for _, c := range cases() {
		programs = append(programs, c.Program(graph.Prefill))
		if graph.Matches("model/* fusion/* norm/* experts/* picture/*", c.Name) {
			layers = append(layers, c.Program(graph.Prefill), c.Program(graph.Decode))
		}
	}
	d := imaginary(t, "discrete-gpu", shader.F16|shader.Subgroups|shader.PackedDot)
	plain, software := imaginary(t, "discrete-gpu", 0), imaginary(t, "cpu", 0)
	for _, program := range programs {
		found.plan(t, d, program, fast, seen)
	}
	for _, program := range layers {
		found.plan(t, d, program, pathNamed(t, "f16"), seen)
		found.plan(t, plain, program, fast, seen)
		found.plan(t, software, program, fast, seen)
	}

	folder := cmp.Or(os.Getenv("DOPPLERNB_TEST_WGSL"), t.TempDir())
	for _, name := range shader.Builtins() {
		k := shader.Builtin(name)
		if k.Features.Has(shader.Matrices) {
			continue
		}
		if found[name] == nil { // the platform never takes it
			everywhere := use(t, fast, kernelpath.Step{Tensor: "*"}, k)
			for _, program := range programs {
				if program.Has(func(n *graph.Node) bool { return kernelpath.Fits(k, n) }) {
					found.plan(t, d, program, everywhere, seen)
				}
			}
		}
		if found[name] == nil { // no graph has its op
			module, err := k.Sample(64, d.facts(k))
			require.NoError(t, err)
			found.add(t, module)
		}
		require.NotEmpty(t, found[name], name)
		for i, source := range slices.Sorted(maps.Values(found[name])) {
			require.NotRegexp(t, `(?m)^\s*(override|//!)`, source)
			require.NoError(t, os.WriteFile(filepath.Join(folder, fmt.Sprintf("%s.%d.wgsl", name, i)), []byte(source), 0o600))
		}
	}
}
