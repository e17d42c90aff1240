package kernelpath

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// KernelsFrom returns the path with the files of a folder of Doppler's kernels in place of our stand-ins for them.
func (p *Path) KernelsFrom(folder string) (*Path, error) {
	listing, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	r := &replacer{path: p, files: map[string]string{}, read: map[string]*shader.Kernel{}, names: map[string]string{}}
	for _, entry := range listing {
		r.files[strings.ToLower(entry.Name())] = filepath.Join(folder, entry.Name())
	}
	if err := json.Unmarshal(p.JSON(), &r.file); err != nil { // a copy whose steps may change
		return nil, err
	}
	f := &r.file
	f.ID, f.warnings = p.edited().ID, slices.Clone(p.file.warnings)
	f.WeightDtype = cmp.Or(p.Weights, "stored") // the stand-ins may have implied it
	if f.Prefill == nil {
		f.Prefill = &stepList{Layers: f.Decode.Layers, Steps: f.Decode.Steps}
	}
	r.taken = f.names()
	r.replace(&f.Decode.Steps, "decode")
	r.replace(&f.Prefill.Steps, "prefill")
	for _, list := range []*[]Step{&f.PreLayer, &f.PostLayer, &f.Sampling} {
		r.replace(list, "")
	}
	for i := range f.LayerOverrides {
		r.replace(&f.LayerOverrides[i].Steps, "")
	}
	return r.finish(folder)
}

type replacer struct {
	path  *Path
	file  file
	files map[string]string         // the folder's, by their names in lower case
	read  map[string]*shader.Kernel // by file; nil for one that cannot run
	names map[string]string         // under which the path lists each file that it runs
	taken map[string]bool

	wanted []string
	err    error
}

// replace changes a list of steps, which serves one phase or else both.
func (r *replacer) replace(list *[]Step, phase string) {
	var steps []Step
	for _, step := range *list {
		serves := cmp.Or(step.Phase, phase)
		if step.Op == "lm_head_prefill" && step.Phase == "" {
			serves = "prefill"
		}
		k := r.find(step)
		if k == nil || k.TakesOneRow() && serves == "prefill" {
			steps = append(steps, step)
			continue
		}
		if k.TakesOneRow() && serves != "decode" {
			steps = append(steps, step) // for prefill, which may have many rows
			step.Phase = "decode"
		}
		if r.names[k.Source] == "" {
			r.names[k.Source] = r.file.addKernel(k.Name, k.Source, r.taken)
		}
		step.Kernel, step.Constants = r.names[k.Source], maps.Clone(step.Constants)
		maps.DeleteFunc(step.Constants, func(name string, _ any) bool { return !k.Declares(name) }) // the stand-in's
		steps = append(steps, step)
	}
	*list = steps
}

// find returns the folder's kernel for a step, or nil.
func (r *replacer) find(step Step) *shader.Kernel {
	name := r.standsFor(step)
	if name == "" {
		return nil
	}
	if !slices.Contains(r.wanted, name) {
		r.wanted = append(r.wanted, name)
	}
	file, present := r.files[name]
	if _, done := r.read[file]; !present || done {
		return r.read[file]
	}
	text, err := shader.ReadFile(file)
	if err == nil {
		r.read[file], err = runnable(file, text)
	}
	// Only a product could have run, so the faults of any other file are of no account.
	if t, _ := findTwin(name, cmp.Or(step.Entry, "main")); err != nil && (shader.HasHeader(text) || t.isProduct()) {
		r.err = cmp.Or(r.err, fmt.Errorf("cannot run the file %s: %w", file, err))
	}
	return r.read[file]
}

// standsFor names the file of Doppler's for which a step's kernel stands, if any.
func (r *replacer) standsFor(step Step) string {
	if _, isUsers := r.path.file.Kernels[step.Kernel]; isUsers {
		return ""
	}
	name := strings.TrimSuffix(path.Base(step.Kernel), ".wgsl")
	if shader.Builtin(step.Kernel) == nil {
		if slices.Contains(dopplerFiles(), name+".wgsl") {
			return name + ".wgsl"
		}
		return ""
	}
	// A built-in path names our kernels, and its types say which of Doppler's is meant.
	variants, isProduct := productFiles[name]
	switch {
	case !isProduct:
		return ""
	case r.path.Weights == "f32":
		return variants.floats
	case r.path.Activations == weights.F16:
		return variants.halves
	}
	return variants.halfWeights
}

func (r *replacer) finish(folder string) (*Path, error) {
	if r.err != nil {
		return nil, r.err
	}
	if r.wanted == nil {
		return nil, fmt.Errorf("kernel path %s has no stand-ins for Doppler's kernels: start from a path of Doppler's, or from online", r.path.ID)
	}
	if len(r.names) == 0 {
		const format = "%s has no product that kernel path %s could run: it stands in for %s"
		return nil, fmt.Errorf(format, folder, r.path.ID, strings.Join(r.wanted, ", "))
	}
	var passed []string
	for _, file := range slices.Sorted(maps.Keys(r.read)) {
		if r.read[file] == nil {
			passed = append(passed, filepath.Base(file))
		}
	}
	if passed != nil {
		const warning = "keeps our stand-ins for %s in %s, whose interface it does not know: ReadKernel can describe one"
		r.file.warnings = append(r.file.warnings, fmt.Sprintf(warning, strings.Join(passed, ", "), folder))
	}
	return r.file.build()
}
