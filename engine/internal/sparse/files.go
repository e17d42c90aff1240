package sparse

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/checkpoint"
)

const (
	lensConfig    = "cfg.json"
	lensWeights   = "sae_weights.safetensors"
	scopeWeights  = "params.npz"
	scope2Config  = "config.json"
	scope2Weights = "params.safetensors"
)

// files is an autoencoder's, by their names in a folder. Gemma Scope's may have no config.
type files struct{ folder, config, weights string }

func (f files) path(name string) string { return filepath.Join(f.folder, name) }

func findFiles(folder checkpoint.Folder) (files, error) {
	has := func(name string) bool { return slices.Contains(folder.Names, name) }
	f := files{folder: folder.Path, weights: folder.Entry}
	if f.weights == "" || f.weights == lensConfig || f.weights == scope2Config {
		usual := []string{lensWeights, scopeWeights, scope2Weights}
		i := slices.IndexFunc(usual, has)
		if i < 0 {
			return f, fmt.Errorf("the folder has none of %s: name the folder of one autoencoder, or its weights%s",
				strings.Join(usual, ", "), examples(folder.Names))
		}
		f.weights = usual[i]
	}
	switch {
	case strings.HasSuffix(f.weights, ".npz"):
	case f.weights == scope2Weights && has(scope2Config):
		f.config = scope2Config
	case has(lensConfig):
		f.config = lensConfig
	case f.weights != scope2Weights:
		return f, fmt.Errorf("%s has no %s beside it, so what it computes is not known: save it with SAELens, "+
			"or give ReadTensors' result to a module of your own", f.weights, lensConfig)
	}
	return f, nil
}

// examples lists a few of a folder's files, the autoencoders' first.
func examples(names []string) string {
	const most = 3
	likely := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return !slices.Contains([]string{lensWeights, scopeWeights, scope2Weights}, filepath.Base(name))
	})
	if len(likely) > 0 {
		names = likely
	}
	if len(names) == 0 {
		return ""
	}
	return "; it has such as " + strings.Join(names[:min(len(names), most)], ", ")
}
