package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/suggest"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// KernelError is a fault in a kernel's source. It has the fields Kernel, Message, Line and Column.
// The last two count from one, and are zero where they are not known.
type KernelError = shader.Error

// Shader is a WGSL kernel, with values for some of its override constants.
type Shader struct {
	Name      string
	Op        string // what it computes, from its header; empty if it only runs alone
	Source    string
	Constants map[string]float64
	// Contract lists, as WGSL comments, the constants and tensors that the host gives the kernel.
	Contract string

	parsed *shader.Kernel
	source string // Source as it was handed out
	err    error  // from Set, which has no way to return one
}

func newShader(parsed *shader.Kernel, source string) *Shader {
	return &Shader{Name: parsed.Name, Op: parsed.Op, Source: source, Contract: webgpu.Contract(parsed), parsed: parsed, source: source}
}

// Kernel compiles WGSL into a kernel named "custom", on a software adapter if there is no GPU. A fault in it is a *KernelError.
func Kernel(source string) (*Shader, error) {
	parsed, err := shader.Parse("custom", source)
	if err != nil {
		return nil, err
	}
	if ops := kernelpath.KernelOps(); parsed.Op != "" && !slices.Contains(ops, parsed.Op) {
		return nil, &KernelError{Kernel: parsed.Name, Message: fmt.Sprintf("there is no op %q; the nearest are %s", parsed.Op, strings.Join(suggest.Near(parsed.Op, ops), ", "))}
	}
	device, err := webgpu.Open(webgpu.Options{AllowSoftware: true})
	if err == nil {
		err = device.Vet(parsed)
	}
	if err != nil {
		return nil, err
	}
	return newShader(parsed, source), nil
}

// BuiltinKernels lists the names of the kernels that come with the engine.
func BuiltinKernels() []string { return shader.Builtins() }

// BuiltinKernel returns one of the kernels that come with the engine. Model.KernelAt gives one as a model really runs it.
func BuiltinKernel(name string) (*Shader, error) {
	parsed := shader.Builtin(name)
	if parsed == nil {
		return nil, fmt.Errorf("there is no built-in kernel %q; the nearest are %s", name, strings.Join(suggest.Near(name, shader.Builtins()), ", "))
	}
	return newShader(parsed, parsed.Source), nil
}

// String gives the kernel's contract and then its source, which together are a kernel again.
func (k *Shader) String() string { return k.Contract + "\n" + k.Source }

// Named returns the kernel under another name, which plans, profiles and comparisons then show.
func (k *Shader) Named(name string) *Shader {
	named := *k
	named.Name = name
	return &named
}

// Set returns the kernel with a number or a truth value for an override constant. A fault shows when the kernel is used.
func (k *Shader) Set(constant string, value any) *Shader {
	set, number := *k, math.NaN()
	switch value := value.(type) {
	case int:
		number = float64(value)
	case float32:
		number = float64(value)
	case float64:
		number = value
	case bool:
		number = shader.Number(shader.Of(value))
	default:
		set.err = fmt.Errorf("the constant %s is set to a %T, but it takes an int, a float or a bool", constant, value)
	}
	set.Constants = with(k.Constants, constant, number)
	return &set
}

// parse returns the kernel as its fields now describe it.
func (k *Shader) parse() (parsed *shader.Kernel, err error) {
	if k.err != nil {
		return nil, k.err
	}
	if k.Name == "" {
		return nil, errors.New("the kernel has no name: make it with Kernel")
	}
	if parsed = k.parsed; parsed == nil || k.Source != k.source || k.Name != parsed.Name {
		if parsed, err = shader.Parse(k.Name, k.Source); err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(k.Constants)) {
		if err := kernelpath.CheckConstant(parsed, name); err != nil {
			return nil, err
		}
		if value := k.Constants[name]; math.IsNaN(value) || math.IsInf(value, 0) {
			return nil, fmt.Errorf("the constant %s is %v, but it must be finite", name, value)
		}
	}
	return parsed, nil
}

// Run launches the kernel alone, on f32 tensors under the names by which it knows them, with T in its grid as rows.
// It returns the tensors that the kernel writes, which start as they were given. Every constant needs a default or a Set.
func (k *Shader) Run(ctx context.Context, rows int, tensors map[string]*tensor.Tensor) (map[string]*tensor.Tensor, error) {
	const mostRows = 1 << 20
	parsed, err := k.parse()
	if err != nil {
		return nil, err
	}
	if rows < 1 || rows > mostRows {
		return nil, fmt.Errorf("a kernel runs on 1 to %d rows, not %d", mostRows, rows)
	}
	given := map[string]*weights.Tensor{}
	for name, x := range tensors {
		if x == nil || x.Len() == 0 {
			return nil, fmt.Errorf("the tensor %s is nil or empty", name)
		}
		given[name] = weights.FromFloats(name, x.Floats(), x.Shape()...)
	}
	device, err := webgpu.Open(webgpu.Options{AllowSoftware: true})
	if err != nil {
		return nil, err
	}
	written, err := device.Launch(ctx, parsed, k.Constants, rows, given)
	if err != nil {
		return nil, err
	}
	results := map[string]*tensor.Tensor{}
	for name, values := range written {
		results[name] = adopted(values, tensors[name].Shape()...)
	}
	return results, nil
}

// KernelAt returns the kernel that computes a tensor in a phase, as a start for your own: its Source has this device's tuning
// as its defaults, and its Contract this model's shapes. Where the op is only a part of another op's kernel, as a norm
// often is of the product after it, the kernel is the one that the op has alone. Either way Use takes it at that name.
func (m *Model) KernelAt(ctx context.Context, name string, phase Phase) (*Shader, error) {
	if err := m.enter(); err != nil {
		return nil, err
	}
	defer m.leave()
	var found *Shader
	visit := func(plan backend.Plan, index int, step backend.Step, parsed *shader.Kernel, n *graph.Node) {
		if found == nil && kernelpath.Fits(parsed, n) {
			found = newShader(parsed, parsed.WithDefaults(step.Constants))
			found.Constants, found.Contract = maps.Clone(step.Constants), webgpu.StepContract(plan, batchRows(phase, 0), index)
		}
	}
	if err := m.visitSteps(ctx, name, phase, visit); err != nil || found != nil {
		return found, err
	}
	path, err := m.pathOrDefault()
	if err == nil {
		path, err = path.Set("fuse", false)
	}
	if err == nil {
		err = m.visitSteps(ctx, name, phase, visit, Path(&KernelPath{path: path}))
	}
	if err == nil && found == nil {
		err = fmt.Errorf("no kernel computes %s in %v", name, phase)
	}
	return found, err
}

// visitSteps shows the steps that compute a tensor, in a variant of the model on webgpu.
func (m *Model) visitSteps(ctx context.Context, name string, phase Phase,
	visit func(plan backend.Plan, index int, step backend.Step, kernel *shader.Kernel, n *graph.Node), options ...Option,
) error {
	if _, err := m.match(name); err != nil {
		return err
	}
	if m.nodes[name] == nil {
		return fmt.Errorf("%q is a pattern: name one tensor", name)
	}
	if m.device.Info().Backend != webgpuBackend {
		options = append(options, Backend(webgpuBackend))
	}
	v, err := m.With(ctx, append(options, Quiet(), OnWarning(nil))...)
	if err != nil {
		return err
	}
	defer v.Close()
	n := unalias(m.nodes[name])
	var also []string
	if slices.Contains(longForms, stage(name)) || m.vae != nil {
		also = []string{name}
	}
	return v.withPlan(ctx, phase, func(plan backend.Plan) error {
		for i, step := range plan.Steps(batchRows(phase, 0)) {
			if kernel := webgpu.StepKernel(plan, batchRows(phase, 0), i); kernel != nil &&
				slices.ContainsFunc(step.Nodes, func(other *graph.Node) bool { return other.String() == n.String() && other.Op.Kind() == n.Op.Kind() }) {
				visit(plan, i, step, kernel, n)
			}
		}
		return nil
	}, also...)
}
