package kernelpath

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/suggest"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// formatVersion is that of the files we write. Doppler's have none.
const formatVersion = 1

// Auto, as a step's kernel, leaves the choice to the platform.
const Auto = "auto"

// file is Doppler's JSON form, with our additions: formatVersion, weightDtype, arithmetic, fuse, pipeline, edits and kernels.
type file struct {
	FormatVersion   int               `json:"formatVersion"`
	ID              string            `json:"id"`
	Name            string            `json:"name"`
	Description     string            `json:"description,omitempty"`
	ActivationDtype string            `json:"activationDtype"`
	KVDtype         string            `json:"kvDtype,omitempty"`
	WeightDtype     string            `json:"weightDtype,omitempty"`
	Arithmetic      Arithmetic        `json:"arithmetic,omitempty"`
	Fuse            *bool             `json:"fuse,omitempty"`
	PreLayer        []Step            `json:"preLayer,omitempty"`
	Decode          *stepList         `json:"decode"`
	Prefill         *stepList         `json:"prefill,omitempty"`
	PostLayer       []Step            `json:"postLayer,omitempty"`
	Sampling        []Step            `json:"sampling,omitempty"`
	LayerOverrides  []stepList        `json:"layerOverrides,omitempty"`
	Pipeline        json.RawMessage   `json:"pipeline,omitempty"`
	Edits           []Step            `json:"edits,omitempty"`
	Tuning          []Tuning          `json:"tuning,omitempty"`
	Kernels         map[string]string `json:"kernels,omitempty"` // the user's WGSL, by name

	warnings []string // what was passed over in reading it
}

type stepList struct {
	Layers []int  `json:"layers,omitzero"`
	Steps  []Step `json:"steps"`
}

// Step is one line of a path's file.
type Step struct {
	Op        string         `json:"op,omitempty"`
	Tensor    string         `json:"tensor,omitempty"`
	Phase     string         `json:"phase,omitempty"`
	Layers    []int          `json:"layers,omitzero"` // nil for all, and empty for none
	Kernel    string         `json:"kernel"`
	Entry     string         `json:"entry,omitempty"`
	Constants map[string]any `json:"constants,omitempty"` // numbers and truth values
}

// Parse reads a path, ours or Doppler's. It opens no file, so a step cannot name one.
func Parse(data []byte) (*Path, error) {
	f, err := decode(data)
	if err != nil {
		return nil, err
	}
	return f.build()
}

// dopplersFields are those of Doppler's paths and steps that decide nothing here.
var dopplersFields = []string{"outputDtype", "finitenessFallbackKernelPathId", "weights", "input", "output"}

// decode refuses a misspelt field. Any other unknown one may be a newer Doppler's, and gets a warning.
func decode(data []byte) (file, error) {
	var f file
	unknown, err := jsonfile.DecodeWritten(data, &f, dopplersFields...)
	if f.FormatVersion > formatVersion {
		return f, nil // for build to refuse, by its true cause
	}
	if err == nil {
		f.warnings, err = jsonfile.Tolerate(unknown)
	}
	return f, err
}

// JSON is the path as a file from which Parse makes the same path.
func (p *Path) JSON() []byte {
	data, _ := json.MarshalIndent(p.file, "", "  ") // it holds only what JSON can
	return append(data, '\n')
}

var bothPhases = []graph.Phase{graph.Prefill, graph.Decode}

func (f file) build() (*Path, error) {
	switch {
	case f.FormatVersion > formatVersion:
		return nil, fmt.Errorf("the path has format version %d, and this release reads up to %d: upgrade dopplernb", f.FormatVersion, formatVersion)
	case f.ID == "":
		return nil, errors.New(`a kernel path needs an "id"`)
	case f.Decode == nil || len(f.Decode.Steps) == 0:
		return nil, fmt.Errorf(`kernel path %s needs "decode" with at least one step`, f.ID)
	}
	if string(f.Pipeline) == "null" {
		f.Pipeline = nil
	}
	f.FormatVersion = formatVersion
	b := &builder{file: f, kernels: map[string]*shader.Kernel{}}
	b.Path = &Path{ID: f.ID, Name: f.Name, Description: f.Description, Fuse: f.Fuse == nil || *f.Fuse, Pipeline: f.Pipeline, file: f}
	if err := errors.Join(b.readRules(), b.readTypes(), b.checkTunings()); err != nil {
		return nil, fmt.Errorf("kernel path %s: %w", f.ID, err)
	}
	b.key = fmt.Sprintf("%x", sha256.Sum256(b.JSON()))
	return b.Path, nil
}

type builder struct {
	*Path
	file    file
	kernels map[string]*shader.Kernel
	implied []string // the weights' form that each of Doppler's kernels implies
}

func (b *builder) readTypes() error {
	types := map[string]weights.Type{"f32": weights.F32, "f16": weights.F16}
	var ok bool
	if b.Activations, ok = types[b.file.ActivationDtype]; !ok {
		return fmt.Errorf("activationDtype is f32 or f16, not %q", b.file.ActivationDtype)
	}
	if b.Cache, ok = types[cmp.Or(b.file.KVDtype, b.file.ActivationDtype)]; !ok {
		return fmt.Errorf("kvDtype is f32 or f16, not %q", b.file.KVDtype)
	}
	if b.Arithmetic = cmp.Or(b.file.Arithmetic, Float); !slices.Contains([]Arithmetic{Float, Half, Split}, b.Arithmetic) {
		return fmt.Errorf("arithmetic is f32, f16 or split, not %q", b.Arithmetic)
	}
	switch stated := b.file.WeightDtype; {
	case stated == "f16" || stated == "f32":
		b.Weights = stated
	case stated != "" && stated != "stored":
		return fmt.Errorf("weightDtype is stored, f16 or f32, not %q", stated)
	case stated == "stored" || b.implied == nil || slices.Contains(b.implied, "packed"):
	case slices.Contains(b.implied, "f32"):
		b.Weights = "f32"
	default:
		b.Weights = "f16"
	}
	return nil
}

func (b *builder) readRules() error {
	f := b.file
	lists := []error{
		b.addList(f.PreLayer, bothPhases, nil),
		b.addList(f.Decode.Steps, bothPhases[1:], f.Decode.Layers),
		b.addList(cmp.Or(f.Prefill, f.Decode).Steps, bothPhases[:1], cmp.Or(f.Prefill, f.Decode).Layers),
		b.addList(f.PostLayer, bothPhases, nil),
		b.addList(f.Sampling, bothPhases, nil),
	}
	// The first override of a layer replaces all of its steps.
	for _, override := range slices.Backward(f.LayerOverrides) {
		if len(override.Layers) == 0 {
			return errors.New(`a layer override needs "layers"`)
		}
		b.Rules = append(b.Rules, &Rule{Op: "*", Phases: bothPhases, Layers: override.Layers})
		lists = append(lists, b.addList(override.Steps, bothPhases, override.Layers))
	}
	for _, edit := range f.Edits {
		lists = append(lists, b.add(edit, bothPhases, nil))
	}
	return cmp.Or(lists...)
}

func (b *builder) addList(steps []Step, phases []graph.Phase, layers []int) error {
	for _, preferred := range []bool{false, true} {
		for _, step := range steps {
			if roles[step.Op].preferred != preferred {
				continue
			}
			if err := b.add(step, phases, layers); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *builder) add(step Step, phases []graph.Phase, layers []int) error {
	rule := &Rule{Op: step.Op, Tensor: step.Tensor, Phases: phases, Layers: layers, order: len(b.Rules)}
	if step.Layers != nil {
		rule.Layers = step.Layers
	}
	if i := slices.IndexFunc(rule.Layers, func(layer int) bool { return layer < 0 }); i >= 0 {
		return fmt.Errorf(`"layers" has %d, but a path does not know its model, so it cannot count back`, rule.Layers[i])
	}
	if step.Op == "lm_head_prefill" {
		rule.Phases = bothPhases[:1]
	}
	if i := slices.Index([]string{"prefill", "decode"}, step.Phase); i >= 0 {
		rule.Phases = bothPhases[i : i+1]
	} else if step.Phase != "" && step.Phase != "both" {
		return fmt.Errorf("a phase is prefill, decode or both, not %q", step.Phase)
	}
	if (step.Op == "") == (step.Tensor == "") {
		return errors.New(`a step needs either "op" or "tensor"`)
	}
	if _, isRole := roles[step.Op]; step.Op != "" && !isRole && !isKind(step.Op) {
		return unknown("op", step.Op, ops())
	}
	if err := b.resolve(rule, step); err != nil {
		return fmt.Errorf("at %s%s: %w", step.Op, step.Tensor, err)
	}
	b.Rules = append(b.Rules, rule)
	return nil
}

func (b *builder) resolve(rule *Rule, step Step) error {
	rule.Constants = map[string]float64{}
	for name, value := range step.Constants {
		_, isNumber := value.(float64)
		if _, isBool := value.(bool); !isNumber && !isBool {
			return fmt.Errorf("the constant %s is %v, not a number or a truth value", name, value)
		}
		rule.Constants[name] = shader.Number(shader.Of(value))
	}
	if step.Kernel == Auto {
		if len(rule.Constants) > 0 {
			return errors.New("constants need a named kernel, not auto")
		}
		return nil
	}
	if err := b.findKernel(rule, step); err != nil {
		return err
	}
	if rule.Kernel.Op == "" {
		return fmt.Errorf(`kernel %s does not say what it computes: give it a line such as "//! op linear"`, rule.Kernel.Name)
	}
	if step.Op != "" && !computes(rule.Kernel, step.Op) {
		return fmt.Errorf("kernel %s computes the op %q, which does not fit there", rule.Kernel.Name, rule.Kernel.Op)
	}
	for _, name := range slices.Sorted(maps.Keys(rule.Constants)) {
		if err := CheckConstant(rule.Kernel, name); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) findKernel(rule *Rule, step Step) (err error) {
	if source, ok := b.file.Kernels[step.Kernel]; ok {
		if b.kernels[step.Kernel] == nil {
			b.kernels[step.Kernel], err = shader.Parse(step.Kernel, source)
		}
		rule.Kernel, rule.Custom = b.kernels[step.Kernel], true
		if err == nil && rule.Kernel.File != "" {
			rule.Note = "runs the file " + rule.Kernel.File
		}
		return err
	}
	name, err := builtinName(step.Kernel)
	if err != nil {
		return err
	}
	if rule.Kernel = shader.Builtin(name); rule.Kernel != nil {
		return nil
	}
	t, err := findTwin(name, cmp.Or(step.Entry, "main"))
	if t == nil {
		return cmp.Or(err, unknown("kernel", step.Kernel, slices.Concat(shader.Builtins(), dopplerFiles())))
	}
	rule.Kernel, b.implied = shader.Builtin(t.kernel), append(b.implied, t.weights)
	return t.adopt(rule, name, rule.Constants)
}

// CheckConstant reports an error unless a kernel has a constant of that name.
func CheckConstant(k *shader.Kernel, name string) error {
	if !k.Settable(name) {
		return fmt.Errorf("kernel %s: %w", k.Name, unknown("constant", name, k.Overrides()))
	}
	return nil
}

func unknown(what, name string, known []string) error {
	if near := suggest.Near(name, known); near != nil {
		return fmt.Errorf("there is no %s %q; did you mean %s?", what, name, strings.Join(near, " or "))
	}
	return fmt.Errorf("there is no %s %q; there are %s", what, name, cmp.Or(strings.Join(known, ", "), "none"))
}
