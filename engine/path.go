package engine

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/internal/atomicfile"
)

// KernelPath is a table that picks the WebGPU kernel, its constants and the storage types for each op. It never changes
// the mathematics. Its fields describe it, and changing them changes nothing: Set and Use return another path.
type KernelPath struct {
	ID, Name, Description string
	Activations, Cache    string // "f32" or "f16"
	Weights               string // "stored", or the type that they are expanded to
	Fuse                  bool   // whether ops that no rule names may share a kernel
	Rules                 []PathRule

	path *kernelpath.Path
}

// PathRule is one line of a kernel path. A later one wins.
type PathRule struct {
	At     string // a role such as "q_proj", a kind of op such as "linear", or a pattern of tensor names
	Phases []Phase
	Layers []int  // nil for all
	Kernel string // with its constants; "auto" leaves the choice to the platform
	Note   string // how the kernel differs from the one that an imported path named
}

// PathEntry is a built-in kernel path, or another name for one.
type PathEntry struct{ ID, AliasOf, Status, Notes string }

// PathChange is a setting, or an op in a phase, on which two paths differ.
type PathChange struct{ At, From, To string }

// Paths lists the built-in kernel paths.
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
	}
	for _, r := range path.Rules {
		p.Rules = append(p.Rules, PathRule{r.Op + r.Tensor, slices.Clone(r.Phases), slices.Clone(r.Layers), r.Choice(), r.Note})
	}
	return p, nil
}

// Path returns the model's kernel path, with any kernels that Use has put in it. Only a model on webgpu has one.
func (m *Model) Path() (*KernelPath, error) {
	if _, ok := m.device.(*webgpu.Device); !ok {
		return nil, fmt.Errorf("only the webgpu backend has kernel paths, but this model is on %v: add Backend(\"webgpu\")", m.Device())
	}
	return describePath(m.pathOrDefault())
}

func (v *variant) pathOrDefault() (*kernelpath.Path, error) {
	if v.path != nil {
		return v.path, nil
	}
	device, err := webgpu.Open(webgpu.Options{AllowSoftware: true})
	if err != nil {
		return nil, err
	}
	return device.DefaultPath()
}

// halves reports whether the model stores activations, and caches, as f16.
func (m *Model) halves() (activations, caches bool) {
	p, err := m.Path()
	return err == nil && p.path.Activations == weights.F16, err == nil && p.path.Cache == weights.F16
}

// Set returns the path with another value for a key of its file: "activationDtype" or "kvDtype" ("f32", "f16"),
// "weightDtype" (those, or "stored"), "fuse", "pipeline", "id", "name" or "description".
func (p *KernelPath) Set(key string, value any) (*KernelPath, error) {
	return describePath(p.path.Set(key, value))
}

// Use returns the path with a kernel for an op, such as "q_proj" or "linear", in some layers and phases.
// No layers or no phases means all of them, and a nil kernel gives the choice back to the platform.
func (p *KernelPath) Use(kernel *Shader, op string, layers []int, phases ...Phase) (*KernelPath, error) {
	if i := slices.IndexFunc(layers, func(layer int) bool { return layer < 0 }); i >= 0 {
		return nil, fmt.Errorf("a path does not know its model, so it cannot count back to layer %d", layers[i])
	}
	return describePath(addStep(p.path, kernelpath.Step{Op: op, Layers: append([]int(nil), layers...)}, kernel, phases))
}

func addStep(path *kernelpath.Path, step kernelpath.Step, kernel *Shader, phases []Phase) (*kernelpath.Path, error) {
	if err := checkPhases(phases...); err != nil {
		return nil, err
	}
	if phases = slices.Compact(slices.Sorted(slices.Values(phases))); len(phases) == 1 {
		step.Phase = phases[0].String()
	}
	if kernel == nil {
		return path.Use(step, nil)
	}
	parsed, err := kernel.parse()
	if err != nil {
		return nil, err
	}
	for name, value := range kernel.Constants {
		step.Constants = with(step.Constants, name, any(value))
	}
	return path.Use(step, parsed)
}

func checkPhases(phases ...Phase) error {
	if slices.ContainsFunc(phases, func(phase Phase) bool { return phase != PrefillPhase && phase != DecodePhase }) {
		return errors.New("a phase is PrefillPhase or DecodePhase")
	}
	return nil
}

// Diff lists where another path differs from this one.
func (p *KernelPath) Diff(other *KernelPath) []PathChange {
	var changes []PathChange
	for _, change := range kernelpath.Diff(p.path, other.path) {
		changes = append(changes, PathChange(change))
	}
	return changes
}

// Save writes the path as JSON, with the source and constants of the user's kernels, so that it gives the same plan anywhere.
func (p *KernelPath) Save(file string) error {
	return atomicfile.Write(file, func(w io.Writer) error {
		_, err := w.Write(p.path.JSON())
		return err
	})
}

func (p *KernelPath) String() string {
	rows := []string{"at\tphases\tlayers\tkernel\tnote"}
	for _, r := range p.Rules {
		list := func(values any) string { return cmp.Or(strings.Trim(fmt.Sprint(values), "[]"), "all") }
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s\t%s", r.At, list(r.Phases), list(r.Layers), r.Kernel, r.Note))
	}
	return fmt.Sprintf("%s: %s activations, %s cache, weights %s, fuse %v\n%s", p.ID, p.Activations, p.Cache, p.Weights, p.Fuse, table(rows))
}

// Path runs a model on a kernel path: a built-in one by its id, a file, or a *KernelPath. It replaces the one before,
// and any kernels in that. Unless a Backend is named, it moves the model to webgpu, on a software adapter if need be.
// The other backends take only "exact", which is what they do anyway. For Load and With.
func Path(idOrFileOrValue any) Option {
	return option("Path", inVariant, func(s *settings) (err error) {
		if name, ok := idOrFileOrValue.(string); ok {
			s.path, err = kernelpath.Open(name)
			return err
		}
		if p, ok := idOrFileOrValue.(*KernelPath); ok && p != nil && p.path != nil {
			s.path = p.path
			return nil
		}
		return fmt.Errorf("got %T, but a path is an id, a file's name or a *KernelPath from ReadPath", idOrFileOrValue)
	})
}

// Use puts a kernel into the model's path, at the tensors that match a pattern, in some phases or else in both. For Load and With.
func Use(kernel *Shader, pattern string, phases ...Phase) Option {
	return option("Use", inVariant, func(s *settings) error {
		if kernel == nil {
			return errors.New("the kernel is nil")
		}
		if strings.TrimSpace(pattern) == "" {
			return errEmptyPattern
		}
		path, err := s.pathOrDefault()
		if err == nil {
			s.path, err = addStep(path, kernelpath.Step{Tensor: pattern}, kernel, phases)
		}
		return err
	})
}

// checkRules refuses a path that puts a kernel at tensors that the model lacks, or that the kernel cannot compute.
func (m *Model) checkRules() error {
	var names []string
	for _, n := range m.graph.Nodes {
		names = append(names, n.String())
	}
	for _, rule := range m.path.Rules {
		if rule.Tensor == "" || rule.Kernel == nil {
			continue
		}
		for _, pattern := range strings.Fields(rule.Tensor) {
			if _, err := match(pattern, names); err != nil {
				return fmt.Errorf("kernel %s: %w", rule.Kernel.Name, err)
			}
			matches := func(n *graph.Node) bool { return graph.Matches(pattern, n.String()) }
			if slices.ContainsFunc(m.graph.Nodes, func(n *graph.Node) bool { return matches(n) && kernelpath.Fits(rule.Kernel, n) }) {
				continue
			}
			n := m.graph.Nodes[slices.IndexFunc(m.graph.Nodes, matches)]
			if origin := unalias(n); origin != n {
				return fmt.Errorf("%s is only another name for %s: put kernel %s there", n, origin, rule.Kernel.Name)
			}
			return fmt.Errorf("kernel %s computes the op %s, but %s comes from the op %s: KernelAt gives a kernel that fits", rule.Kernel.Name, rule.Kernel.Op, n, n.Op.Kind())
		}
	}
	return nil
}

func unalias(n *graph.Node) *graph.Node {
	for n.Op.Kind() == (graph.Alias{}).Kind() {
		n = n.Inputs[0]
	}
	return n
}
