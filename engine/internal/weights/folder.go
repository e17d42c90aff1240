package weights

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
)

const (
	extension      = ".safetensors"
	indexExtension = ".safetensors.index.json"
)

// Open maps a safetensors file, the shards that an index file lists, or the
// weights of a model's folder (see EntryFile). Other files in the folder are ignored.
func Open(path string) (*Set, error) {
	set := NewSet(path)
	if err := set.open(path); err != nil {
		return nil, errors.Join(err, set.Close())
	}
	return set, nil
}

func (s *Set) open(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		listing, err := os.ReadDir(path)
		if err != nil {
			return err
		}
		names := make([]string, len(listing))
		for i, file := range listing {
			names[i] = file.Name()
		}
		name, err := EntryFile(names)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		path = filepath.Join(path, name)
	}
	if !IsIndex(path) {
		return s.readSafetensors(path, nil)
	}
	index, err := ReadIndex(path)
	if err != nil {
		return err
	}
	for _, shard := range index.Shards() {
		err := s.readSafetensors(filepath.Join(filepath.Dir(path), shard), func(name string) bool {
			// A tensor that the index forgot is kept, so that it is reported if it goes unused.
			return index[name] == shard || index[name] == ""
		})
		if err != nil {
			return fmt.Errorf("reading a shard that %s lists: %w", filepath.Base(path), err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(index)) {
		if !s.Has(name) {
			return fmt.Errorf("%s places tensor %s in %s, which does not hold it", path, name, index[name])
		}
	}
	return nil
}

// EntryFile picks, from the names in a folder, the one safetensors file or index that
// holds the model: the name that transformers, diffusers or PEFT gives it, or else the only one.
func EntryFile(names []string) (string, error) {
	for _, stem := range []string{"model", "diffusion_pytorch_model", "adapter_model"} {
		for _, name := range []string{stem + extension, stem + indexExtension} {
			if slices.Contains(names, name) {
				return name, nil
			}
		}
	}
	matching := func(suffixes ...string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			return name[0] == '.' || !slices.ContainsFunc(suffixes, func(s string) bool { return strings.HasSuffix(name, s) })
		})
	}
	candidates := matching(indexExtension)
	if len(candidates) == 0 {
		candidates = matching(extension)
	}
	switch pickles := matching(".bin", ".pt", ".pth", ".ckpt"); {
	case len(candidates) == 1 && !strings.Contains(candidates[0], "-of-0"):
		return candidates[0], nil
	case len(candidates) > 0:
		return "", fmt.Errorf("found %s, but no model%s or model%s to say which hold the model", strings.Join(candidates, ", "), extension, indexExtension)
	case len(pickles) > 0:
		return "", fmt.Errorf("found %s but no %s file; PyTorch's pickles are not read, so convert it with save_pretrained", pickles[0], extension)
	}
	return "", fmt.Errorf("found no %s file", extension)
}

// IsIndex reports whether a file's name is that of a list of shards.
func IsIndex(name string) bool { return strings.HasSuffix(name, indexExtension) }

// Index gives, for each tensor, the file that holds it, relative to the index.
type Index map[string]string

// ReadIndex reads a list of shards, and refuses one that names a file outside its folder.
func ReadIndex(path string) (Index, error) {
	var file struct {
		WeightMap Index `json:"weight_map"`
	}
	if err := jsonfile.Read(path, &file); err != nil {
		return nil, err
	}
	if len(file.WeightMap) == 0 {
		return nil, fmt.Errorf("%s has no weight_map", path)
	}
	for _, shard := range file.WeightMap.Shards() {
		if !filepath.IsLocal(shard) {
			return nil, fmt.Errorf("%s names the shard %q, which is outside the model's folder", path, shard)
		}
	}
	return file.WeightMap, nil
}

// Shards returns the files, sorted, each once.
func (index Index) Shards() []string { return slices.Compact(slices.Sorted(maps.Values(index))) }
