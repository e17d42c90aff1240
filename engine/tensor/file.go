package tensor

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/internal/atomicfile"
)

const safetensors = ".safetensors"

// Read reads a .npy file, or a .safetensors file that holds one tensor. Values become float32:
// any floats, integers or booleans from the first kind of file, and F32, F16 or BF16 from the second.
// Tensor.Save writes either kind.
func Read(file string) (*Tensor, error) {
	if hasExtension(file, safetensors) {
		all, err := ReadAll(file)
		if err != nil {
			return nil, err
		}
		if len(all) != 1 {
			return nil, fmt.Errorf("%s holds %d tensors, not one: read them all, and pick one by name", file, len(all))
		}
		return slices.Collect(maps.Values(all))[0], nil
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	x, err := decodeNPY(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return x, nil
}

// ReadAll reads every tensor of a .safetensors file, by name. They must be F32, F16 or BF16.
func ReadAll(file string) (map[string]*Tensor, error) {
	set, err := weights.Open(file)
	if err != nil {
		return nil, err
	}
	defer set.Close()
	all := map[string]*Tensor{}
	for _, name := range set.Names() {
		stored, err := set.Get(name)
		if err != nil {
			return nil, err
		}
		all[name] = &Tensor{slices.Clone(stored.Shape), stored.Floats()}
	}
	return all, nil
}

// Save writes a .npy file, or a .safetensors file in which the tensor is named "tensor". The file appears whole or not at all.
func (x *Tensor) Save(file string) error {
	switch {
	case hasExtension(file, safetensors):
		return SaveAll(file, map[string]*Tensor{"tensor": x})
	case hasExtension(file, ".npy"):
		return atomicfile.Write(file, func(w io.Writer) error { return encodeNPY(w, x) })
	}
	return fmt.Errorf("cannot save a tensor as %s: the name must end in .npy or .safetensors", file)
}

// SaveAll writes named tensors to a .safetensors file. The file appears whole or not at all.
func SaveAll(file string, tensors map[string]*Tensor) error {
	if !hasExtension(file, safetensors) {
		return fmt.Errorf("cannot save named tensors as %s: the name must end in .safetensors", file)
	}
	var stored []*weights.Tensor
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		x := tensors[name]
		if x == nil {
			return fmt.Errorf("writing %s: tensor %q is nil", file, name)
		}
		stored = append(stored, weights.FromFloats(name, x.data, x.shape...))
	}
	return weights.WriteSafetensors(file, stored, nil)
}

func hasExtension(file, extension string) bool {
	return strings.EqualFold(filepath.Ext(file), extension)
}
