package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/device"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/internal/atomicfile"
)

// KernelPath is a table that picks the WebGPU kernel, its constants and the storage types for each op. It never changes
// the mathematics. ID, Activations, Cache, Weights, Arithmetic, Fuse and Rules describe it, and changing them changes
// nothing: Set and Use return another path.
type KernelPath struct {
	ID, Name, Description string
	Activations, Cache    string // "f32" or "f16"
	Weights               string // "stored", or the type that they are expanded to
	Arithmetic            string // what tensor cores may do: "f32" (nothing), "f16" or "split"
	Fuse                  bool   // whether ops that no rule names may share a kernel
	Rules                 []PathRule

	path *kernelpath.Path
}

// PathRule is one line of a kernel path. A later one wins.
type PathRule struct {
	At     string // a role such as "q_proj", a kind of op such as "linear", a pattern of tensor names, or a tuning's shapes
	Phases []Phase
	Layers []int  // nil for all
	Kernel string // with its constants; "auto" leaves the choice to the platform
	Note   string // how the kernel differs from the one that an imported path named
}

// PathEntry is a built-in kernel path, or another name for one.
type PathEntry struct{ ID, AliasOf, Status, Notes string }

// PathChange is a setting, or an op in a phase, on which two paths differ.
type PathChange struct{ At, From, To string }

// Paths lists the built-in kernel paths, and Doppler's names for them.
func Paths() ([]PathEntry, error) {
	registry, err := kernelpath.Registry()
	var entries []PathEntry
	for _, e := range registry {
		entries = append(entries, PathEntry{ID: e.ID, AliasOf: e.AliasOf, Status: e.Status, Notes: e.Notes})
	}
	return entries, err
}

// ReadPath returns a built-in kernel path by its id, or else reads a file: one that Save wrote, or one of Doppler's.
func ReadPath(idOrFile string) (*KernelPath, error) { return describePath(kernelpath.Open(idOrFile)) }

func describePath(path *kernelpath.Path, err error) (*KernelPath, error) {
	if err != nil {
		return nil, err
	}
	p := &KernelPath{
		ID: path.ID, Name: path.Name, Description: path.Description, Fuse: path.Fuse, path: path,
		Activations: path.Activations.String(), Cache: path.Cache.String(), Weights: cmp.Or(path.Weights, "stored"),
		Arithmetic: string(path.Arithmetic),
	}
	for _, r := range path.Rules {
		p.Rules = append(p.Rules, PathRule{r.Op + r.Tensor, slices.Clone(r.Phases), slices.Clone(r.Layers), r.Choice(), r.Note})
	}
	for _, t := range path.Tunings() {
		phase := PrefillPhase
		if t.Phase == DecodePhase.String() {
			phase = DecodePhase
		}
		p.Rules = append(p.Rules, PathRule{
			At: cmp.Or(t.Shapes(), "any shape"), Phases: []Phase{phase}, Kernel: kernelpath.Label(t.Kernel, t.Constants),
			Note: "a tuning, for " + t.Batch(),
		})
	}
	return p, nil
}

// Path returns the model's kernel path, with any kernels that Use has put in it. Only a model on webgpu has one.
func (m *Model) Path() (*KernelPath, error) { return pathOf(m.model) }

func pathOf(m *model.Model) (*KernelPath, error) {
	if on := describe(m.Device); on.Backend != device.WebGPU {
		return nil, fmt.Errorf(`only the webgpu backend has kernel paths, but this model is on %v: add Backend("webgpu")`, on)
	}
	return describePath(m.PathOrDefault())
}

// Set returns the path with another value for a key of its file: "activationDtype" or "kvDtype" ("f32", "f16"),
// "weightDtype" (those, or "stored"), "arithmetic" (those, or "split"), "fuse", "pipeline", "id", "name" or
// "description".
func (p *KernelPath) Set(key string, value any) (*KernelPath, error) {
	return describePath(p.path.Set(key, value))
}

// Use returns the path with a kernel for an op, such as "q_proj" or "linear", in some layers and phases.
// No layers or no phases means all of them, and a nil kernel gives the choice back to the platform.
func (p *KernelPath) Use(kernel *Shader, op string, layers []int, phases ...Phase) (*KernelPath, error) {
	if i := slices.IndexFunc(layers, func(layer int) bool { return layer < 0 }); i >= 0 {
		return nil, fmt.Errorf("a path does not know its model, so it cannot count back to layer %d", layers[i])
	}
	var parsed kernelpath.Kernel
	if kernel != nil {
		var err error
		if parsed, err = kernel.parse(); err != nil {
			return nil, err
		}
	}
	return describePath(p.path.Place(kernelpath.Step{Op: op, Layers: append([]int(nil), layers...)}, parsed, phases...))
}

// KernelsFrom returns the path with Doppler's own products, from a folder of its WGSL files, in place of our stand-ins
// for them. A plan says which file runs where, and Save keeps their source.
func (p *KernelPath) KernelsFrom(folder string) (*KernelPath, error) {
	return describePath(p.path.KernelsFrom(folder))
}

// Diff lists where another path differs from this one.
func (p *KernelPath) Diff(other *KernelPath) []PathChange {
	changes := kernelpath.Diff(p.path, other.path)
	return convert(changes, func(change kernelpath.Change) PathChange { return PathChange(change) })
}

// Save writes the path as JSON, with the source and constants of the user's kernels, so that it gives the same plan anywhere.
func (p *KernelPath) Save(file string) error {
	return atomicfile.WriteBytes(file, p.path.JSON())
}

func (p *KernelPath) String() string {
	rows := []string{"at\tphases\tlayers\tkernel\tnote"}
	for _, r := range p.Rules {
		list := func(values any) string { return cmp.Or(strings.Trim(fmt.Sprint(values), "[]"), "all") }
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s\t%s", r.At, list(r.Phases), list(r.Layers), r.Kernel, r.Note))
	}
	return fmt.Sprintf("%s: %s activations, %s cache, weights %s, fuse %v, %s arithmetic\n%s",
		p.ID, p.Activations, p.Cache, p.Weights, p.Fuse, p.Arithmetic, table(rows))
}
