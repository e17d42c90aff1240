package arch

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/presets"
)

// preset is a file of presets/models: what a family's checkpoints leave unsaid. docs/families.md describes its keys.
type preset struct {
	id        string
	stated    []string // the keys of the constants and spellings that a user gave
	Extends   string
	Name      string
	Family    string
	Detection struct{ ModelTypes, Architectures []string }

	Defaults  map[string]any
	Constants map[string]any
	Required  map[string]any
	Spellings map[string][]string

	Prefixes []string
	Layers   string
	Ignored  []string
	Path     string

	RoPE struct {
		Partial   bool              // the config may have only a part of each head rotated
		ThreeAxes bool              // the pairs follow time, height and width in turn
		Types     map[string]string // the family's own names for types
	}
}

var builtInPresets = sync.OnceValues(func() ([]*preset, error) { return readPresets(presets.Files) })

func readPresets(files fs.FS) ([]*preset, error) {
	paths, err := fs.Glob(files, "models/*.json")
	if err != nil {
		return nil, err
	}
	var all []*preset
	for _, file := range paths {
		p := &preset{id: strings.TrimSuffix(path.Base(file), ".json")}
		if err := p.read(files, p.id, nil); err != nil {
			return nil, fmt.Errorf("preset %s: %w", p.id, err)
		}
		if len(p.Detection.ModelTypes) > 0 && !p.hasCode() {
			return nil, fmt.Errorf("preset %s names the family %q, which has no code", p.id, p.Family)
		}
		all = append(all, p)
	}
	return all, nil
}

func (p *preset) hasCode() bool { return BuiltIn[p.Family] != nil || readers[p.Family] != nil }

func (p *preset) read(files fs.FS, id string, descendants []string) error {
	if slices.Contains(descendants, id) {
		return fmt.Errorf("%s extends itself", id)
	}
	data, err := fs.ReadFile(files, "models/"+id+".json")
	if errors.Is(err, fs.ErrNotExist) {
		paths, _ := fs.Glob(files, "models/*.json") // the pattern is valid
		ids := strings.NewReplacer("models/", "", ".json", "").Replace(strings.Join(paths, ", "))
		return fmt.Errorf("there is no preset %s; the presets are %s", id, ids)
	}
	if err != nil {
		return err
	}
	return p.decode(files, data, append(descendants, id))
}

// decode lays a file over its ancestors, so that objects merge by key and all else is replaced. Detection is not inherited.
func (p *preset) decode(files fs.FS, data []byte, descendants []string) error {
	var header struct{ Extends string }
	var text json.RawMessage
	for _, target := range []any{&header, &text} {
		if err := jsonfile.Decode(data, target); err != nil {
			return err
		}
	}
	if header.Extends != "" {
		if err := p.read(files, header.Extends, descendants); err != nil {
			return err
		}
	}
	p.Detection.ModelTypes, p.Detection.Architectures = nil, nil
	return decodeStrictly(text, p)
}

// decodeStrictly refuses unknown keys, for files in which one is more likely a slip than an extension.
func decodeStrictly(text json.RawMessage, value any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode(value)
}

// choose returns the user's preset, or else the one that a config calls for. A user's family needs none.
func choose(source Source, modelType string, architectures []string) *preset {
	own := &preset{id: modelType, Name: cmp.Or(modelType, "custom")}
	own.RoPE.Partial = true
	if source.Preset != nil {
		return own.given(source, modelType, architectures)
	}
	all, err := builtInPresets()
	check(err)
	if i := slices.IndexFunc(all, func(p *preset) bool { return p.detects(modelType, architectures) }); i >= 0 {
		return all[i]
	}
	if source.Family == nil {
		Fail("config.json describes an unknown architecture: model_type %q, architectures %q; the known model types are %s. "+
			"The options Preset and Family add one", modelType, architectures, modelTypes(all))
	}
	return own
}

// given fills in the user's preset.
func (p *preset) given(source Source, modelType string, architectures []string) *preset {
	if err := p.decode(presets.Files, source.Preset, nil); err != nil {
		Fail("the preset: %w", err)
	}
	var own struct{ Constants, Spellings map[string]any }
	check(jsonfile.Decode(source.Preset, &own))
	p.stated = slices.Concat(slices.Sorted(maps.Keys(own.Constants)), slices.Sorted(maps.Keys(own.Spellings)))
	if p.Detection.ModelTypes != nil && !p.detects(modelType, architectures) {
		Fail("the preset is for the model types %q, but config.json has %q", p.Detection.ModelTypes, modelType)
	}
	if !p.hasCode() && (source.Family == nil || p.Family != "") {
		Fail("the preset names the family %q, but the families are %s; the option Family gives one of your own",
			p.Family, sortedKeys(BuiltIn))
	}
	return p
}

// detects goes by model_type, as transformers does, or by architecture in a config that has none.
func (p *preset) detects(modelType string, architectures []string) bool {
	listed := func(name string) bool { return slices.Contains(p.Detection.Architectures, name) }
	return slices.Contains(p.Detection.ModelTypes, modelType) || modelType == "" && slices.ContainsFunc(architectures, listed)
}

func modelTypes(all []*preset) string {
	var known []string
	for _, p := range all {
		known = append(known, p.Detection.ModelTypes...)
	}
	slices.Sort(known)
	return strings.Join(known, ", ")
}

// FamilyOf returns the name in BuiltIn of a model type's decoder.
func FamilyOf(modelType string) (string, error) {
	all, err := builtInPresets()
	if err != nil || BuiltIn[modelType] != nil {
		return modelType, err
	}
	i := slices.IndexFunc(all, func(p *preset) bool { return p.detects(modelType, nil) })
	if i < 0 {
		return "", fmt.Errorf("no family has the model type %q; the known ones are %s", modelType, modelTypes(all))
	}
	if readers[all[i].Family] != nil {
		return "llama", nil
	}
	return all[i].Family, nil
}

func sortedKeys[V any](m map[string]V) string {
	return strings.Join(slices.Sorted(maps.Keys(m)), ", ")
}
