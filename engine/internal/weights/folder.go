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
	extension   = ".safetensors"
	indexSuffix = ".index.json"
)

var (
	safeExtensions  = []string{extension, ".sft"}
	torchExtensions = []string{".bin", ".pt", ".pth", ".ckpt"}
)

// otherFiles start the names of what transformers' Trainer saves beside a model, and of other programs' .bin files.
var otherFiles = []string{"training_args", "optimizer", "scheduler", "rng_state", "scaler", "openvino_", "ggml"}

// Open maps a safetensors or PyTorch file, whatever its name, the shards that an index file lists, or the
// weights of a model's folder (see EntryFile). Other files in the folder are ignored.
// Of a training checkpoint it takes only the model's state_dict.
func Open(path string) (*Set, error) { return NewSet(path).filled() }

// OpenWhole is Open, but takes every tensor of a training checkpoint.
func OpenWhole(path string) (*Set, error) {
	set := NewSet(path)
	set.whole = true
	return set.filled()
}

func (s *Set) filled() (*Set, error) {
	if err := s.open(s.Source); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// readFile adds the tensors of a file that wanted accepts.
func (s *Set) readFile(path string, wanted func(name string) bool) error {
	file, err := s.Map(path)
	if err != nil {
		return err
	}
	read := s.readSafetensors
	if data := file.Bytes(); !isSafetensors(data) && (IsZip(data) || isPickle(data)) {
		read = s.readTorch
	}
	if err := read(file, wanted); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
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
		return s.readFile(path, func(string) bool { return true })
	}
	index, err := ReadIndex(path)
	if err != nil {
		return err
	}
	for _, shard := range index.Shards() {
		err := s.readFile(filepath.Join(filepath.Dir(path), shard), func(name string) bool {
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

// EntryFile picks, from the names in a folder, the one file or index that holds the model: the name that
// transformers, diffusers or PEFT gives it, or else the only one. In each case safetensors come before PyTorch's files.
func EntryFile(names []string) (string, error) {
	for _, usual := range []string{
		"model.safetensors", "diffusion_pytorch_model.safetensors", "adapter_model.safetensors",
	} {
		if name, ok := withOrWithoutIndex(names, usual); ok {
			return name, nil
		}
	}
	candidates := matching(names, safeExtensions...)
	if len(candidates) == 1 && !isShard(candidates[0]) {
		return candidates[0], nil
	}
	for _, usual := range []string{"pytorch_model.bin", "diffusion_pytorch_model.bin", "adapter_model.bin"} {
		if name, ok := withOrWithoutIndex(names, usual); ok {
			return name, nil
		}
	}
	if len(candidates) == 0 {
		candidates = matching(names, torchExtensions...)
	}
	switch {
	case len(candidates) == 0:
		return "", fmt.Errorf("found no %s file, and none of PyTorch's", extension)
	case len(candidates) == 1 && !isShard(candidates[0]):
		return candidates[0], nil
	}
	return "", fmt.Errorf("found %s, but no model.safetensors or model.safetensors.index.json, nor pytorch_model.bin "+
		"or its index, to say which hold the model", strings.Join(candidates, ", "))
}

func withOrWithoutIndex(names []string, name string) (string, bool) {
	if slices.Contains(names, name) {
		return name, true
	}
	return name + indexSuffix, slices.Contains(names, name+indexSuffix)
}

func isShard(name string) bool { return strings.Contains(name, "-of-0") }

func hasExtension(name string, extensions ...string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(name)))
}

// matching returns the indexes of files with these extensions or, if there is none, those files.
func matching(names []string, extensions ...string) []string {
	var files, indexes []string
	for _, name := range names {
		stem, isIndex := strings.CutSuffix(name, indexSuffix)
		isOther := slices.ContainsFunc(otherFiles, func(start string) bool { return strings.HasPrefix(name, start) })
		switch {
		case name[0] == '.' || !hasExtension(stem, extensions...) || isOther && !hasExtension(stem, safeExtensions...):
		case isIndex:
			indexes = append(indexes, name)
		default:
			files = append(files, name)
		}
	}
	if len(indexes) > 0 {
		return indexes
	}
	return files
}

// IsFile reports whether a name is that of a safetensors or PyTorch file.
func IsFile(name string) bool {
	return hasExtension(name, safeExtensions...) || hasExtension(name, torchExtensions...)
}

// IsIndex reports whether a file's name is that of a list of shards.
func IsIndex(name string) bool {
	stem, ok := strings.CutSuffix(name, indexSuffix)
	return ok && IsFile(stem)
}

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
