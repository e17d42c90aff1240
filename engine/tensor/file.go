package tensor

import (
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/internal/atomicfile"
)

const safetensors = ".safetensors"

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
