package doppler

import (
	"github.com/dopplernb/dopplernb/engine"
)

// KernelPath is a table that picks the WebGPU kernel, its constants and the storage types for each op, and never changes
// the mathematics. ID, Activations, Cache, Weights, Fuse and Rules describe it; Set and Use return an edited one.
type KernelPath struct{ *engine.KernelPath }

type (
	// PathEntry is a built-in kernel path, or another name for one.
	PathEntry = engine.PathEntry
	// PathChange is a setting, or an op in a phase, on which two paths differ.
	PathChange = engine.PathChange
	// Plan is the kernels that a model launches for one batch.
	Plan = engine.Plan
	// PlanStep is one launch of a kernel.
	PlanStep = engine.PlanStep
)

// Path runs a model on a kernel path: a built-in one by its id (see Paths), a file, or a *KernelPath.
// Unless a Backend is named, it moves the model to webgpu, on a software adapter if need be.
func Path(idOrFileOrValue any) Option {
	if p, ok := idOrFileOrValue.(*KernelPath); ok && p != nil {
		return engine.Path(p.KernelPath)
	}
	return engine.Path(idOrFileOrValue)
}

// Paths lists the built-in kernel paths, and Doppler's names for them.
func Paths() []PathEntry { return must(engine.Paths()) }

// ReadPath returns a built-in kernel path by its id, or else reads a file: one that Save wrote, or one of Doppler's.
func ReadPath(idOrFile string) *KernelPath { return &KernelPath{must(engine.ReadPath(idOrFile))} }

// Path returns the model's kernel path, with any kernels that Use has put in it. Only a model on webgpu has one.
func (m *Model) Path() *KernelPath { return &KernelPath{must(m.model.Path())} }

// Plan lists the kernels that the model launches in a phase, with the tensors that each computes.
//
// Options: PromptTokens, since prefill takes other kernels for a few tokens than for many.
func (m *Model) Plan(phase Phase, options ...Option) *Plan {
	return must(m.model.Plan(Context(), phase, reporting("Plan", options)...))
}

// Set returns the path with another value for a key of its file: "activationDtype" or "kvDtype" ("f32", "f16"),
// "weightDtype" (those, or "stored"), "fuse", "pipeline", "id", "name" or "description".
func (p *KernelPath) Set(key string, value any) *KernelPath {
	return &KernelPath{must(p.KernelPath.Set(key, value))}
}

// Use returns the path with a kernel for an op, such as "q_proj" or "linear", in some layers and phases.
// No layers or no phases means all of them, and a nil kernel gives the choice back to the platform.
func (p *KernelPath) Use(kernel *Shader, op string, layers []int, phases ...Phase) *KernelPath {
	return &KernelPath{must(p.KernelPath.Use(kernel.unwrap(), op, layers, phases...))}
}

// Diff lists where another path differs from this one.
func (p *KernelPath) Diff(other *KernelPath) []PathChange { return p.KernelPath.Diff(other.KernelPath) }

// Save writes the path as JSON, with the source and constants of your own kernels, so that it gives the same plan anywhere.
func (p *KernelPath) Save(file string) { check(p.KernelPath.Save(file)) }
