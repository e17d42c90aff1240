package kernelpath

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

// edited returns a copy of the path's file, marked as no longer the original.
func (p *Path) edited() file {
	f := p.file
	f.ID = strings.TrimSuffix(f.ID, "+edits") + "+edits"
	return f
}

// Use returns the path with one more step, whose kernel is k, or the platform's if k is nil.
// The user's kernel gets a number after its name if another kernel has that name already.
func (p *Path) Use(step Step, k *shader.Kernel) (*Path, error) {
	f := p.edited()
	if step.Kernel = Auto; k != nil {
		step.Kernel = k.Name
	}
	if k != nil && shader.Builtin(k.Name) != k {
		for n := 2; step.Kernel == Auto || shader.Builtin(step.Kernel) != nil || f.Kernels[step.Kernel] != "" && f.Kernels[step.Kernel] != k.Source; n++ {
			step.Kernel = fmt.Sprintf("%s_%d", k.Name, n)
		}
		f.Kernels = maps.Collect(maps.All(f.Kernels))
		f.Kernels[step.Kernel] = k.Source
	}
	f.Edits = append(slices.Clone(f.Edits), step)
	return f.build()
}

// Set returns the path with another value for one of the file's plain keys.
func (p *Path) Set(key string, value any) (*Path, error) {
	keys := []string{"id", "name", "description", "activationDtype", "kvDtype", "weightDtype", "arithmetic", "fuse", "pipeline"}
	if !slices.Contains(keys, key) {
		return nil, unknown("setting", key, keys)
	}
	f := p.edited()
	f.KVDtype = strings.ToLower(p.Cache.String()) // so that it does not follow the activations' type
	f.Fuse, f.Pipeline = new(p.Fuse), slices.Clone(f.Pipeline)
	change, err := json.Marshal(map[string]any{key: value})
	if err == nil {
		err = json.Unmarshal(change, &f)
	}
	if err != nil {
		return nil, fmt.Errorf("%s cannot be %v: %w", key, value, err)
	}
	return f.build()
}
