package engine

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/kernelcheck"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/suggest"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// KernelError is a fault in a kernel's source. It has the fields Kernel, Message, Line and Column.
// The last two count from one, and are zero where they are not known.
type KernelError = shader.Error

// Shader is a WGSL kernel: its Name, Op and Source, values for some of its override Constants, and its Contract, the
// constants and tensors that the host gives it. Printed, it is its contract and its source, which are a kernel again.
type Shader struct {
	Name      string
	Op        string // what it computes, from its header; empty if it only runs alone
	Source    string
	Constants map[string]float64
	// Contract lists, as WGSL comments, the constants and tensors that the host gives the kernel.
	Contract string

	parsed *shader.Kernel
	source string             // Source as it was handed out
	about  shader.Description // what calls have added to its header
	err    error              // from Set, which has no way to return one
}

func newShader(parsed *shader.Kernel, source string) *Shader {
	return &Shader{Name: parsed.Name, Op: parsed.Op, Source: source, Contract: webgpu.Contract(parsed), parsed: parsed, source: source}
}

// Kernel compiles WGSL into a kernel named "custom", on a software adapter if there is no GPU.
// A notebook's cell that starts with %%wgsl does the same.
//
// In a program, a fault in the source is a *KernelError.
func Kernel(source string) (*Shader, error) {
	written, parsed, err := kernelcheck.Compile("custom", source)
	if err != nil {
		return nil, err
	}
	k := newShader(parsed, source)
	k.about = written.About
	return k, nil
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

// String gives the kernel's contract and then its source, with the header lines of any calls such as Bind.
// Together they are a kernel again.
func (k *Shader) String() string { return k.Contract + "\n" + k.Source + k.about.String() }

// Named returns the kernel under another name, which plans, profiles and comparisons then show.
func (k *Shader) Named(name string) *Shader {
	named := *k
	named.Name = name
	named.Contract = strings.Replace(k.Contract, "// Kernel "+k.Name+",", "// Kernel "+name+",", 1)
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
func (k *Shader) parse() (parsed kernelpath.Kernel, err error) {
	switch {
	case k == nil:
		return parsed, errors.New("the kernel is nil")
	case k.err != nil:
		return parsed, k.err
	case k.Name == "":
		return parsed, errors.New("the kernel has no name: make it with Kernel")
	}
	parsed = kernelpath.Kernel{Kernel: k.parsed, Constants: k.Constants}
	if k.parsed == nil || k.Source != k.source || k.Name != k.parsed.Name {
		if parsed.Kernel, err = k.written().Parse(); err != nil {
			return parsed, err
		}
	}
	return parsed, parsed.Check()
}

// Run launches the kernel alone, on tensors under the names by which it knows them, with T in its grid as rows.
// A tensor's values become the scalars of its binding in their order, whatever their types, and a uniform's too.
// It returns the tensors that the kernel writes, which start as they were given. Every constant needs a default or a Set.
func (k *Shader) Run(ctx context.Context, rows int, tensors map[string]*tensor.Tensor) (map[string]*tensor.Tensor, error) {
	parsed, err := k.parse()
	if err != nil {
		return nil, err
	}
	return kernelcheck.Launch(ctx, parsed, rows, tensors)
}

// KernelAt returns the kernel that computes a tensor in a phase, as a start for your own: its Source has this device's
// tuning as its defaults, and its Contract this model's shapes. Where the op is only a part of another op's kernel, as
// a norm often is of the product after it, the kernel is the one that the op has alone. Either way Use takes it at
// that name.
func (m *Model) KernelAt(ctx context.Context, name string, phase Phase) (*Shader, error) {
	return within(m, "", nil, func(*call.Settings) (*Shader, error) { return kernelAt(ctx, m.model, name, phase) })
}

func kernelAt(ctx context.Context, m *model.Model, name string, phase Phase) (*Shader, error) {
	found, err := kernelcheck.At(ctx, m, name, phase)
	if err != nil {
		return nil, err
	}
	k := newShader(found.Kernel.Kernel, found.WithDefaults(found.Constants))
	k.Constants, k.Contract = found.Constants, found.Contract
	return k, nil
}
