package view

import (
	"fmt"
	"strings"

	"github.com/dopplernb/dopplernb/bindings/internal/figure"
	"github.com/dopplernb/dopplernb/engine"
	"github.com/dopplernb/dopplernb/internal/quantity"
)

// facts is a table of names and values.
func facts(pairs ...[2]string) figure.Table {
	table := figure.Table{Header: make([]string, 2)}
	for _, pair := range pairs {
		table.Rows = append(table.Rows, figure.Cells(pair[:]...))
	}
	return table
}

// Model is a model's card.
func Model(m *engine.Model) *figure.Figure {
	c := m.Config
	names := figure.Table{Caption: "Names to trace or patch", Header: make([]string, 1), Folded: true}
	for _, pattern := range patterns(m.Names()) {
		names.Rows = append(names.Rows, figure.Cells(pattern))
	}
	layers := fmt.Sprintf("%d, of width %d and inner width %d", c.Layers, c.Width, c.Inner)
	if c.Experts > 0 {
		layers += fmt.Sprintf("; %d of %d experts for each token", c.ExpertsPerToken, c.Experts)
	}
	card := facts(
		[2]string{"architecture", fmt.Sprintf("%s, %s parameters", c.Architecture, strings.Replace(quantity.Scaled(float64(c.Parameters), ""), "G", "B", 1))},
		[2]string{"layers", layers},
		[2]string{"attention", fmt.Sprintf("%s of size %d, %d in the cache", counted(c.Heads, "head"), c.HeadSize, c.CacheHeads)},
		[2]string{"tokens", fmt.Sprintf("%d in the vocabulary, %d of context", c.Vocabulary, c.ContextLength)},
		[2]string{"weights", quantity.Bytes(c.WeightBytes) + " as " + c.Format},
		[2]string{"backend", m.Device().String()},
	)
	for _, edit := range m.Edits() {
		card.Rows = append(card.Rows, figure.Cells("edit", edit))
	}
	return figure.New(figure.Content{Title: c.Source, Parts: []figure.Part{card, names}})
}

// splitLayer returns layer.3.q_proj as 3 and layer.*.q_proj. A name outside the layers has layer -1.
func splitLayer(name string) (layer int, pattern string) {
	var stage string
	if _, err := fmt.Sscanf(name, "layer.%d.%s", &layer, &stage); err != nil {
		return -1, name
	}
	return layer, "layer.*." + stage
}

// patterns returns names with each layer's number replaced by a star, once each.
func patterns(names []string) []string {
	var result []string
	seen := map[string]bool{}
	for _, name := range names {
		if _, pattern := splitLayer(name); !seen[pattern] {
			seen[pattern], result = true, append(result, pattern)
		}
	}
	return result
}

// Trace lists a trace's tensors with their statistics.
func Trace(t *engine.Trace) (*figure.Figure, error) {
	table := figure.Table{Header: []string{"name", "shape", "min", "max", "mean", "std", ""}, Right: []bool{false, false, true, true, true, true}}
	var values int64
	for _, name := range t.Names() {
		x, err := t.Get(name)
		if err != nil {
			return nil, err
		}
		s := summarize(x.Floats())
		row := figure.Cells(name, fmt.Sprint(x.Shape()),
			figure.Number(s.least), figure.Number(s.greatest), figure.Number(s.mean), figure.Number(s.deviation), s.notFinite())
		if s.nans > 0 || s.infinities > 0 && !strings.HasSuffix(name, "attn_scores") { // masked scores are -Inf
			toned(row, figure.Bad)
		}
		table.Rows, values = append(table.Rows, row), values+int64(x.Len())
	}
	subject := counted(len(t.Tokens), "token")
	if len(t.Tokens) == 0 {
		subject = "a VAE"
	}
	return figure.New(figure.Content{
		Title: fmt.Sprintf("Trace of %s: %s, %s", subject, counted(len(table.Rows), "tensor"), quantity.Bytes(4*values)),
		Parts: abridged(table, "tensor"),
	}), nil
}

func toned(row []figure.Cell, tone figure.Tone) []figure.Cell {
	for i := range row {
		row[i].Tone = tone
	}
	return row
}

// Readings lists what probes saw.
func Readings(readings []engine.Reading) *figure.Figure {
	table := figure.Table{Header: []string{"probe", "tensor", "position", "dims", "values"}, Right: []bool{false, false, true}}
	for _, r := range readings {
		table.Rows = append(table.Rows, figure.Cells(r.ID, r.Name, fmt.Sprint(r.Position), fmt.Sprint(r.Dims), fmt.Sprintf("%.4g", r.Values)))
	}
	return figure.New(figure.Content{Parts: abridged(table, "reading")})
}

// Generation shows how fast a text came, under the text itself unless that is already on the page.
func Generation(text string, stats engine.Stats, withText bool, notes ...string) *figure.Figure {
	content := figure.Content{Notes: append(notes, stats.String())}
	if withText {
		content.Parts, content.Text = []figure.Part{figure.Prose(text)}, text
	}
	return figure.New(content)
}
