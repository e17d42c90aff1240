package gguf

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/internal/quantity"
)

// expansion counts the tensors whose types no kernel reads, for the notice that a model's load gives.
type expansion struct {
	types                  []string
	tensors, stored, bytes int
}

func (e *expansion) add(rare weights.Expanded, stored, bytes int) {
	if name := fmt.Sprintf("%s to %s", rare.Name, strings.ToUpper(rare.To.String())); !slices.Contains(e.types, name) {
		e.types = append(e.types, name)
	}
	e.tensors++
	e.stored += stored
	e.bytes += bytes
}

func (e expansion) String() string {
	return fmt.Sprintf("%d tensor(s) of types that no kernel reads are expanded (%s), from %s to %s; "+
		`Quantize("q8_0") packs them again, and a file such as Q4_K_M stays packed`,
		e.tensors, strings.Join(e.types, ", "), quantity.Bytes(int64(e.stored)), quantity.Bytes(int64(e.bytes)))
}
