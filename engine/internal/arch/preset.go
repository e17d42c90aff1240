package arch

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/presets"
)

// preset is a file of presets/models: what a family's checkpoints leave unsaid. docs/models.md describes its keys.
type preset struct {
	id        string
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
}

func (p *preset) ignores(tensor string) bool {
	return slices.ContainsFunc(p.Ignored, func(pattern string) bool { return graph.Matches(pattern, tensor) })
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
		if len(p.Detection.ModelTypes) > 0 && families[p.Family] == nil {
			return nil, fmt.Errorf("preset %s names the family %q, which has no code", p.id, p.Family)
		}
		all = append(all, p)
	}
	return all, nil
}

// read decodes a file over its ancestors, so that objects merge by key and all else is replaced. Detection is not inherited.
func (p *preset) read(files fs.FS, id string, descendants []string) error {
	if slices.Contains(descendants, id) {
		return fmt.Errorf("%s extends itself", id)
	}
	data, err := fs.ReadFile(files, "models/"+id+".json")
	if err != nil {
		return err
	}
	var header struct{ Extends string }
	var text json.RawMessage
	for _, target := range []any{&header, &text} {
		if err := jsonfile.Decode(data, target); err != nil {
			return err
		}
	}
	if header.Extends != "" {
		if err := p.read(files, header.Extends, append(descendants, id)); err != nil {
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

// detect finds the preset by model_type, as transformers does, or by architecture in a config that has none.
func detect(modelType string, architectures []string) *preset {
	all, err := builtInPresets()
	check(err)
	known := map[string]bool{}
	for _, p := range all {
		listed := func(name string) bool { return slices.Contains(p.Detection.Architectures, name) }
		if slices.Contains(p.Detection.ModelTypes, modelType) || modelType == "" && slices.ContainsFunc(architectures, listed) {
			return p
		}
		for _, name := range p.Detection.ModelTypes {
			known[name] = true
		}
	}
	fail("config.json describes an unknown architecture: model_type %q, architectures %q; the known model types are %s",
		modelType, architectures, sortedKeys(known))
	return nil
}

func sortedKeys[V any](m map[string]V) string {
	return strings.Join(slices.Sorted(maps.Keys(m)), ", ")
}
