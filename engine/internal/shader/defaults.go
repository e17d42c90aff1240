package shader

import (
	"fmt"
	"maps"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// WithDefaults returns the kernel's source with other defaults for some overrides. One that already works out to its value stays as it is.
func (k *Kernel) WithDefaults(constants map[string]float64) string {
	var source strings.Builder
	done, values := 0, Values{}
	for _, c := range k.constants {
		number, given := constants[c.name]
		if !given || !c.override {
			continue
		}
		literal, typed, ok := convert(Of(number), c.kind)
		if c.value != nil {
			stated, err := c.value.Value(values)
			ok = ok && (err != nil || Number(stated) != number)
		}
		if values[c.name] = Of(number); !ok {
			continue
		}
		if c.kind != "" {
			literal = ": " + c.kind + " = " + map[bool]string{false: fmt.Sprint(number), true: typed.String()}[c.kind == "bool"]
		} else {
			literal = " = " + literal
		}
		fmt.Fprintf(&source, "%soverride %s%s;", k.Source[done:c.start], c.name, literal)
		done = c.end
	}
	return source.String() + k.Source[done:]
}

// Open lists the overrides that have no default, and so must come from the host.
func (k *Kernel) Open() []string {
	var names []string
	for _, c := range k.constants {
		if c.override && !c.hasDefault {
			names = append(names, c.name)
		}
	}
	return names
}

// Tensors lists the tensors that the kernel binds or calls the accessors of.
func (k *Kernel) Tensors() []string {
	names := k.Accessed()
	for _, b := range k.bindings {
		if b.Access != Uniform && !k.HasScratch(b.Name) && !k.Fills(b.Variable) {
			names = append(names, b.Name)
		}
	}
	return names
}

// Sample specialises the kernel with no model at hand, for a compiler to find its faults: each open number is size,
// each tensor is f32, and nothing is required.
func (k *Kernel) Sample(size int, device Values) (*Module, error) {
	values, tensors := Values{"WEIGHT_BITS": Of(32)}, map[string]Tensor{}
	maps.Copy(values, device)
	for _, c := range k.constants {
		if c.override && !c.hasDefault {
			values[c.name] = Of(map[bool]int{false: size, true: 0}[c.kind == "bool"])
		}
	}
	for _, name := range k.Accessed() {
		tensors[name] = Tensor{Type: weights.F32, Width: size, Stride: size}
		if k.calls(name, "run32") {
			tensors[name] = Tensor{Type: weights.Q4K, Width: size, Stride: size}
		}
	}
	lenient := *k
	lenient.requires = nil
	return lenient.Specialise(values, tensors, false)
}
