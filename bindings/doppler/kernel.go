package doppler

import "github.com/dopplernb/dopplernb/engine"

// Shader is a WGSL kernel: its Name, Op, Source and Constants, and its Contract, the constants and tensors that the host gives it.
// Printed, it is its contract and its source, which together are a kernel again.
type Shader struct{ *engine.Shader }

func (k *Shader) unwrap() *engine.Shader {
	if k == nil {
		return nil
	}
	return k.Shader
}

// Kernel compiles WGSL into a kernel, as a cell that starts with %%wgsl does.
func Kernel(source string) *Shader { return &Shader{must(engine.Kernel(source))} }

// BuiltinKernels lists the names of the kernels that come with dopplernb.
func BuiltinKernels() []string { return engine.BuiltinKernels() }

// BuiltinKernel returns one of the kernels that come with dopplernb. m.KernelAt gives one as a model really runs it.
func BuiltinKernel(name string) *Shader { return &Shader{must(engine.BuiltinKernel(name))} }

// KernelAt returns the kernel that computes a tensor in a phase, with this device's tuning and this model's shapes: a start for your own.
func (m *Model) KernelAt(name string, phase Phase) *Shader {
	return &Shader{must(m.model.KernelAt(Context(), name, phase))}
}

// Use puts a kernel into a model, at the tensors that match a pattern, in some phases or else in both.
func Use(kernel *Shader, pattern string, phases ...Phase) Option {
	return engine.Use(kernel.unwrap(), pattern, phases...)
}

// Set returns the kernel with a number or a truth value for an override constant.
func (k *Shader) Set(constant string, value any) *Shader {
	return &Shader{k.Shader.Set(constant, value)}
}

// Named returns the kernel under another name, which plans, profiles and comparisons then show.
func (k *Shader) Named(name string) *Shader { return &Shader{k.Shader.Named(name)} }

// Run launches the kernel alone, on tensors under the names by which it knows them, with rows as the T of its grid.
// It returns the tensors that the kernel writes, which start as they were given. Every constant needs a default or a Set.
func (k *Shader) Run(rows int, tensors map[string]*Tensor) map[string]*Tensor {
	return must(k.Shader.Run(Context(), rows, tensors))
}

// KernelCheck says whether a kernel is right (OK, and each of the Cases), and how long it takes (Time) beside the usual one (Baseline).
type KernelCheck struct{ *engine.KernelCheck }

// Check tries a kernel as Use would put it at a tensor in a phase. It compares it with the CPU on random inputs, at the model's
// own size and at awkward ones, and times it on weights that are not in the GPU's cache.
//
// Options: Tolerance, PromptTokens, Depth.
func (m *Model) Check(kernel *Shader, name string, phase Phase, options ...Option) *KernelCheck {
	return &KernelCheck{must(m.model.Check(Context(), kernel.unwrap(), name, phase, reporting("Check", options)...))}
}

// Require ends the cell, with the table of errors, unless the kernel is right at every size that it allows.
func (c *KernelCheck) Require() { check(c.KernelCheck.Require()) }
