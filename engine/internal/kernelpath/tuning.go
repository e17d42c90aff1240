package kernelpath

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Place is where a tuning holds: a kernel at some shapes, in batches of some sizes.
type Place struct {
	Kernel string `json:"kernel"`
	Phase  string `json:"phase"`
	// Rows is the fewest and the most of a batch, or nil for any. graph.MaxRows also stands for any more.
	Rows []int `json:"rows,omitempty"`
	// Where has numbers and truth values for constants that come from the model, and formats for weights.
	Where map[string]any `json:"where,omitempty"`
}

// Tuning gives a kernel constants wherever it runs anyway. Unlike a step, it picks no kernel and undoes no fusion.
type Tuning struct {
	Place
	Constants map[string]float64 `json:"constants"`
}

// Shapes writes Where, as in "K=1024 w=bf16".
func (p Place) Shapes() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(p.Where)) {
		parts = append(parts, fmt.Sprintf("%s=%v", name, p.Where[name]))
	}
	return strings.Join(parts, " ")
}

// Batch writes the phase and the rows, as in "prefill of 11-320 rows".
func (p Place) Batch() string {
	switch {
	case p.Rows == nil:
		return p.Phase
	case p.Rows[1] >= graph.MaxRows:
		return fmt.Sprintf("%s of %d rows or more", p.Phase, p.Rows[0])
	}
	return fmt.Sprintf("%s of %d-%d rows", p.Phase, p.Rows[0], p.Rows[1])
}

func (p Place) String() string {
	return strings.TrimSpace(p.Kernel + " in " + p.Batch() + " " + p.Shapes())
}

// covers reports whether all of another place lies within this one.
func (p Place) covers(other Place) bool {
	if p.Kernel != other.Kernel || p.Phase != other.Phase {
		return false
	}
	if p.Rows != nil && (other.Rows == nil || other.Rows[0] < p.Rows[0] || other.Rows[1] > p.Rows[1]) {
		return false
	}
	for name, value := range p.Where {
		if other.Where[name] != value {
			return false
		}
	}
	return true
}

// Tunings lists the path's. A later one wins.
func (p *Path) Tunings() []Tuning {
	if p == nil {
		return nil
	}
	return p.file.Tuning
}

// Tuned returns the constants for a place, or nil.
func (p *Path) Tuned(at Place) map[string]float64 {
	for _, t := range slices.Backward(p.Tunings()) {
		if t.covers(at) {
			return t.Constants
		}
	}
	return nil
}

// Tune returns the path with more tunings, in place of any that they cover. All its other settings stay.
func (p *Path) Tune(tunings []Tuning) (*Path, error) {
	f := p.file
	f.ID = strings.TrimSuffix(f.ID, "+tuned") + "+tuned"
	f.Tuning = slices.DeleteFunc(slices.Clone(f.Tuning), func(old Tuning) bool {
		return slices.ContainsFunc(tunings, func(t Tuning) bool { return t.covers(old.Place) })
	})
	f.Tuning = append(f.Tuning, tunings...)
	return f.build()
}

func (b *builder) checkTunings() error {
	for _, t := range b.file.Tuning {
		if err := b.checkTuning(t); err != nil {
			return fmt.Errorf("the tuning of %s: %w", t.Kernel, err)
		}
	}
	return nil
}

func (b *builder) checkTuning(t Tuning) error {
	k := cmp.Or(b.kernels[t.Kernel], shader.Builtin(t.Kernel))
	if source, own := b.file.Kernels[t.Kernel]; own && b.kernels[t.Kernel] == nil { // no step names it
		var err error
		if k, err = shader.Parse(t.Kernel, source); err != nil {
			return err
		}
	}
	switch {
	case k == nil:
		return unknown("kernel", t.Kernel, slices.Concat(shader.Builtins(), slices.Sorted(maps.Keys(b.file.Kernels))))
	case t.Phase != graph.Prefill.String() && t.Phase != graph.Decode.String():
		return fmt.Errorf("its phase is prefill or decode, not %q", t.Phase)
	case t.Rows != nil && t.Phase == graph.Decode.String():
		return errors.New(`decode has no "rows"`)
	case t.Rows != nil && (len(t.Rows) != 2 || t.Rows[0] < 1 || t.Rows[0] > t.Rows[1]):
		return fmt.Errorf(`"rows" is the fewest and the most, as in [11, 320], not %v`, t.Rows)
	case len(t.Constants) == 0:
		return errors.New(`it needs "constants"`)
	}
	for _, name := range slices.Sorted(maps.Keys(t.Where)) {
		if err := checkWhere(k, name, t.Where[name]); err != nil {
			return err
		}
	}
	return Kernel{k, t.Constants}.Check()
}

func checkWhere(k *shader.Kernel, name string, value any) error {
	switch value := value.(type) {
	case float64, bool:
		return CheckConstant(k, name)
	case string:
		if !k.Uses(name) {
			return unknown("tensor", name, k.Tensors())
		}
		if formats := weightFormats(); !slices.Contains(formats, value) {
			return unknown("format", value, formats)
		}
		return nil
	}
	return fmt.Errorf("%s is %v, not a number, a truth value or a format", name, value)
}

// FormatName is how a place spells a weight's format.
func FormatName(format weights.Type) string { return strings.ToLower(format.String()) }

func weightFormats() []string {
	var names []string
	for _, format := range weights.Types() {
		names = append(names, FormatName(format))
	}
	return names
}

func diffTunings(a, b *Path, add func(at string, from, to any)) {
	for _, t := range slices.Concat(a.Tunings(), b.Tunings()) {
		label := func(p *Path) string {
			if constants := p.Tuned(t.Place); constants != nil {
				return strings.TrimSpace(Label("", constants))
			}
			return "not tuned"
		}
		add(t.String(), label(a), label(b))
	}
}
