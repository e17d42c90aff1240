package kernelpath

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

// steps lists the file's steps, for changing them.
func (f *file) steps() []*Step {
	lists := [][]Step{f.PreLayer, f.PostLayer, f.Sampling, f.Edits}
	for _, phase := range []*stepList{f.Decode, f.Prefill} {
		if phase != nil {
			lists = append(lists, phase.Steps)
		}
	}
	for _, override := range f.LayerOverrides {
		lists = append(lists, override.Steps)
	}
	var steps []*Step
	for _, list := range lists {
		for i := range list {
			steps = append(steps, &list[i])
		}
	}
	return steps
}

// names lists those that the file has for kernels.
func (f *file) names() map[string]bool {
	taken := map[string]bool{}
	for _, step := range f.steps() {
		taken[step.Kernel] = true
	}
	for name := range f.Kernels {
		taken[name] = true
	}
	return taken
}

// readKernels moves the WGSL files that steps name into the path, so that a saved copy stands alone.
// folder is that of the path's own file.
func (f *file) readKernels(folder string) error {
	steps, renamed, taken := f.steps(), map[string]string{}, f.names()
	for _, step := range steps {
		written := step.Kernel
		if _, isListed := f.Kernels[written]; isListed {
			continue
		}
		if renamed[written] == "" {
			source, err := f.readKernel(written, folder)
			if err != nil {
				return fmt.Errorf("at %s%s: %w", step.Op, step.Tensor, err)
			}
			if renamed[written] = written; source != "" {
				renamed[written] = f.addKernel(strings.TrimSuffix(path.Base(written), ".wgsl"), source, taken)
			}
		}
		if step.Kernel = renamed[written]; step.Kernel != written && step.Entry != "" {
			if err := checkEntry(written, f.Kernels[step.Kernel], step.Entry); err != nil {
				return fmt.Errorf("at %s%s: %w", step.Op, step.Tensor, err)
			}
		}
	}
	return nil
}

// checkEntry refuses an entry point that would not run, since it is a kernel's header that picks those.
func checkEntry(name, source, entry string) error {
	k, err := shader.Parse(name, source)
	if err == nil && !slices.ContainsFunc(k.Passes, func(pass shader.Pass) bool { return pass.Entry == entry }) {
		return fmt.Errorf("the header of %s does not launch the entry %q", name, entry)
	}
	return err
}

// addKernel lists a source under a name that means nothing else, and returns the name.
func (f *file) addKernel(stem, source string, taken map[string]bool) string {
	name := stem
	for n := 2; name == "" || name == Auto || taken[name] || shader.Builtin(name) != nil; n++ {
		name = fmt.Sprintf("%s_%d", stem, n)
	}
	taken[name] = true
	f.Kernels = maps.Collect(maps.All(f.Kernels))
	f.Kernels[name] = source
	return name
}

// readKernel returns no source for a name that is not a file of the user's.
func (f *file) readKernel(written, folder string) (string, error) {
	hasFolder := strings.Contains(written, "/")
	if !hasFolder && !strings.HasSuffix(written, ".wgsl") {
		return "", nil
	}
	places := []string{filepath.Join(folder, written)}
	if filepath.IsAbs(written) {
		places = []string{written}
	} else if hasFolder {
		places = append(places, written) // a notebook's author may well count from the notebook
	}
	found := slices.IndexFunc(places, func(place string) bool {
		_, err := os.Lstat(place)
		return !errors.Is(err, fs.ErrNotExist)
	})
	if found < 0 {
		return "", nil
	}
	text, err := shader.ReadFile(places[found])
	if err != nil {
		return "", err
	}
	// Doppler's paths give bare names, and may lie in one folder with its kernels, most of which need the current runtime.
	if !hasFolder && slices.Contains(dopplerFiles(), written) && !strings.Contains(text, "//!") {
		const warning = "does not run the file %s, which has no //! header, but our stand-in for Doppler's kernel: " +
			"KernelsFrom(%q) runs Doppler's own products"
		f.warnings = append(f.warnings, fmt.Sprintf(warning, places[found], folder))
		return "", nil
	}
	k, err := runnable(places[found], text)
	if err == nil && k == nil {
		err = errors.New(`it has no "//! grid" line, and is none of Doppler's products: describe it with ReadKernel, and Use that`)
	}
	if err != nil {
		return "", fmt.Errorf("cannot run the file %s: %w", places[found], err)
	}
	return k.Source, nil
}

// runnable parses the text of a file that has a header or needs none. For any other it returns nil.
func runnable(file, text string) (*shader.Kernel, error) {
	name := strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))
	if !shader.HasHeader(text) {
		draft, err := shader.Draft(name, text)
		if err != nil {
			return nil, err
		}
		about := draft.Recognise()
		if about.File = file; about.Grid == nil {
			return nil, nil
		}
		text += about.String()
	}
	k, err := shader.Parse(name, text)
	if err != nil {
		return nil, err
	}
	return k, k.CheckHeader(KernelOps())
}

// builtinName returns the name under which a step's kernel may be one of ours or Doppler's.
// Doppler ignores a kernel's folder, but any folder but its own shows that a user means another file.
func builtinName(kernel string) (string, error) {
	folder, name := path.Split(kernel)
	if folder == "" || folder == "kernels/" || strings.HasSuffix("/"+folder, "/gpu/kernels/") {
		return name, nil
	}
	return "", fmt.Errorf("the kernel's file %s was not found; a path's own file may name one from its folder or the "+
		"working one, and a built-in kernel or a stand-in for Doppler's is named with no folder", kernel)
}
