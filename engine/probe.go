package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
)

// Reading is what one probe saw of one tensor at one token.
type Reading struct {
	ID       string // the probe's, if it has one
	Name     string // the tensor's
	Position int
	Dims     []int // indices into the token's row, laid flat
	Values   []float32
}

func (r Reading) String() string {
	line := fmt.Appendf(nil, "%s token %d:", r.Name, r.Position)
	if r.ID != "" {
		line = fmt.Appendf(nil, "%s %s", r.ID, line)
	}
	for i, dim := range r.Dims {
		line = fmt.Appendf(line, " %d=%.4f", dim, r.Values[i])
	}
	return string(line)
}

type probe struct {
	ID, Stage            string
	Layers, Tokens, Dims []int
}

// Probe runs a prompt, and reads single values as Doppler's probes do. It takes their list, [{"stage", "layers", "tokens", "dims"}],
// or a config that has it under runtime.shared.debug.probes, as JSON text or the name of a file.
// With no layers a probe reads all of them, and with no tokens the first.
func (m *Model) Probe(ctx context.Context, prompt any, jsonOrFile string, options ...Option) ([]Reading, error) {
	s, err := m.begin(inProbe, options)
	if err != nil {
		return nil, err
	}
	defer m.leave()
	probes, err := readProbes(jsonOrFile)
	if err != nil {
		return nil, fmt.Errorf("reading the probes: %w", err)
	}
	ids, err := m.tokens(prompt)
	if err != nil {
		return nil, err
	}
	var readings []Reading
	var names []string
	for i, p := range probes {
		planned, err := m.planProbe(p, len(ids))
		if err != nil {
			return nil, fmt.Errorf("probe %s: %w", cmp.Or(p.ID, fmt.Sprint(i)), err)
		}
		for _, r := range planned {
			readings, names, s.positions = append(readings, r), append(names, r.Name), append(s.positions, r.Position)
		}
	}
	s.positions = slices.Compact(slices.Sorted(slices.Values(s.positions)))
	t, err := m.trace(ctx, ids, slices.Compact(slices.Sorted(slices.Values(names))), s)
	if err != nil {
		return nil, err
	}
	for i, r := range readings {
		record, err := t.find(r.Name)
		if err != nil {
			return nil, err
		}
		row := record.Row(slices.Index(s.positions, r.Position))
		for _, dim := range r.Dims {
			readings[i].Values = append(readings[i].Values, row[dim])
		}
	}
	return readings, nil
}

func readProbes(jsonOrFile string) ([]probe, error) {
	data, err := readJSON(jsonOrFile)
	if err != nil {
		return nil, err
	}
	var config struct {
		Runtime struct {
			Shared struct{ Debug struct{ Probes []probe } }
		}
	}
	probes := &config.Runtime.Shared.Debug.Probes
	var whole any = &config
	if i := slices.IndexFunc(data, func(c byte) bool { return c == '[' || c == '{' }); i >= 0 && data[i] == '[' {
		whole = probes
	}
	if err := jsonfile.Decode(data, whole); err != nil {
		return nil, err
	}
	if len(*probes) == 0 {
		return nil, errors.New("there are none, either as a list or under runtime.shared.debug.probes")
	}
	return *probes, nil
}

// planProbe lists a probe's readings, without their values.
func (m *Model) planProbe(p probe, length int) ([]Reading, error) {
	pattern := cmp.Or(otherNames[p.Stage], p.Stage)
	if m.nodes[pattern] == nil {
		pattern = "layer.*." + pattern
	}
	if len(p.Layers) == 0 {
		p.Layers = nil
	}
	if len(p.Tokens) == 0 {
		p.Tokens = []int{0}
	}
	names, err := m.choose(pattern, m.names, p.Layers)
	if err != nil {
		return nil, err
	}
	positions, err := resolve("token", p.Tokens, length)
	if err != nil {
		return nil, err
	}
	if len(p.Dims) == 0 {
		return nil, errors.New(`it has no "dims": list the indices to read in each token's row`)
	}
	var readings []Reading
	for _, name := range names {
		dims, err := resolve("dim", p.Dims, m.nodes[name].Width(length))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		for _, position := range positions {
			readings = append(readings, Reading{ID: p.ID, Name: name, Position: position, Dims: dims})
		}
	}
	return readings, nil
}
