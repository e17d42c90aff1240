package trace

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/names"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// Reading is what one probe saw of one tensor at one token.
type Reading struct {
	ID       string
	Name     string
	Position int
	Dims     []int
	Values   []float32
}

type probe struct {
	ID                   string `json:"id"`
	Stage                string
	Layers, Tokens, Dims []int
}

// Probe runs a text, and reads the single values that a list of Doppler's probes asks for.
func Probe(ctx context.Context, m *model.Model, value any, jsonOrFile string, s *call.Settings) ([]Reading, error) {
	probes, err := readProbes(jsonOrFile, s.Warn)
	if err != nil {
		return nil, fmt.Errorf("reading the probes: %w", err)
	}
	p, err := prompt.Read(ctx, m, value, s)
	if err != nil {
		return nil, err
	}
	var readings []Reading
	var kept []string
	var positions []int
	for i, one := range probes {
		planned, err := one.plan(m, p)
		if err != nil {
			return nil, fmt.Errorf("probe %s: %w", cmp.Or(one.ID, fmt.Sprint(i)), err)
		}
		for _, r := range planned {
			kept, positions = append(kept, r.Name), append(positions, r.Position)
		}
		readings = append(readings, planned...)
	}
	slices.Sort(kept)
	slices.Sort(positions)
	t, err := record(ctx, m, p, slices.Compact(kept), slices.Compact(positions), s.Listener)
	if err != nil {
		return nil, err
	}
	for i, r := range readings {
		row := -1
		record, err := t.Find(r.Name)
		if err == nil {
			row = slices.Index(record.Positions, r.Position)
		}
		if row < 0 {
			return nil, fmt.Errorf("%s has no row for token %d", r.Name, r.Position)
		}
		for _, dim := range r.Dims {
			readings[i].Values = append(readings[i].Values, record.Row(row)[dim])
		}
	}
	return readings, nil
}

func readProbes(jsonOrFile string, warn func(string)) ([]probe, error) {
	data, err := jsonfile.TextOrFile(jsonOrFile)
	if err != nil {
		return nil, err
	}
	var config struct {
		Runtime struct {
			Shared struct {
				Debug struct{ Probes json.RawMessage }
			}
		}
	}
	if i := slices.IndexFunc(data, func(c byte) bool { return c == '[' || c == '{' }); i < 0 || data[i] == '{' {
		// The configuration's other fields are Doppler's business.
		if _, err := jsonfile.DecodeWritten(data, &config); err != nil {
			return nil, err
		}
		data = config.Runtime.Shared.Debug.Probes
	}
	var probes []probe
	if data != nil {
		// A category only picks the log to which Doppler writes a probe's line.
		unknown, err := jsonfile.DecodeWritten(data, &probes, "category")
		if err != nil {
			return nil, err
		}
		warnings, err := jsonfile.Tolerate(unknown)
		if err != nil {
			return nil, err
		}
		for _, warning := range warnings {
			warn("the list of probes " + warning)
		}
	}
	if len(probes) == 0 {
		return nil, errors.New("there are none, either as a list or under runtime.shared.debug.probes")
	}
	return probes, nil
}

// plan lists a probe's readings, without their values.
func (p probe) plan(m *model.Model, text runner.Prompt) ([]Reading, error) {
	g, pattern := m.Given(text.Optional...), names.Ours(p.Stage)
	if m.Graph.Node(pattern) == nil {
		pattern = "layer.*." + pattern
	}
	if len(p.Layers) == 0 {
		p.Layers = nil
	}
	if len(p.Tokens) == 0 {
		p.Tokens = []int{0}
	}
	chosen, err := m.Choose(g, pattern, g.Names(), p.Layers)
	if err != nil {
		return nil, err
	}
	positions, err := names.Resolve("token", p.Tokens, text.Length)
	if err != nil {
		return nil, err
	}
	if len(p.Dims) == 0 {
		return nil, errors.New(`it has no "dims": list the indices to read in each token's row`)
	}
	var readings []Reading
	for _, name := range chosen {
		dims, err := names.Resolve("dim", p.Dims, g.Node(name).Width(text.Length))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		for _, position := range positions {
			readings = append(readings, Reading{ID: p.ID, Name: name, Position: position, Dims: dims})
		}
	}
	return readings, nil
}
