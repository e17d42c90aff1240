package view

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/bindings/internal/figure"
	"github.com/dopplernb/dopplernb/engine"
)

// mostListed is the most rows in a table of prompts.
const mostListed = 200

// listing returns a table of some prompts' rows, which says if it leaves any out.
func listing(title string, table figure.Table, count int, row func(i int) []string) *figure.Figure {
	content := figure.Content{Title: title}
	for i := range min(count, mostListed) {
		table.Rows = append(table.Rows, figure.Cells(row(i)...))
	}
	if count > mostListed {
		content.Notes = []string{fmt.Sprintf("Only the first %d are listed.", mostListed)}
	}
	content.Parts = abridged(table, "row")
	return figure.New(content)
}

// Traces lists the tensors of the first of many traces.
func Traces(ts engine.Traces) (*figure.Figure, error) {
	if len(ts) == 0 {
		return figure.New(figure.Content{Title: "No traces"}), nil
	}
	tokens := 0
	for _, t := range ts {
		tokens += len(t.Tokens)
	}
	table := figure.Table{Header: []string{"name", "shape in the first"}}
	for _, name := range ts[0].Names() {
		x, err := ts[0].Get(name)
		if err != nil {
			return nil, err
		}
		table.Rows = append(table.Rows, figure.Cells(name, fmt.Sprint(x.Shape())))
	}
	title := fmt.Sprintf("Traces of %s, with %s in all", counted(len(ts), "prompt"), counted(tokens, "token"))
	return figure.New(figure.Content{Title: title, Parts: abridged(table, "tensor")}), nil
}

// Generations lists the texts of many.
func Generations(generated []*engine.Generation) *figure.Figure {
	table := figure.Table{
		Header: []string{"prompt #", "new text", "new tokens", "ended by"},
		Right:  []bool{true, false, true, false},
	}
	return listing(counted(len(generated), "generation"), table, len(generated), func(i int) []string {
		g := cmp.Or(generated[i], &engine.Generation{})
		return []string{fmt.Sprint(i), g.Text, fmt.Sprint(len(g.Tokens)), g.Ended}
	})
}

// Examples lists where a unit is largest, with the text around each place.
func Examples(examples []engine.Example) *figure.Figure {
	const before, after = 10, 3
	table := figure.Table{
		Header: []string{"value", "prompt #", "before", "token", "after"},
		Right:  []bool{true, true, true, false, false},
	}
	return listing("", table, len(examples), func(i int) []string {
		e := examples[i]
		around := func(from, to int) string {
			clamped := func(offset int) int { return min(max(e.Position+offset, 0), len(e.Pieces)) }
			return strings.Join(e.Pieces[clamped(from):clamped(to)], "")
		}
		return []string{
			figure.Number(float64(e.Value)), fmt.Sprint(e.Prompt), around(-before, 0), figure.Token(around(0, 1)), around(1, 1+after),
		}
	})
}

// Sweep shows the mean effect of each site.
func Sweep(s *engine.Sweep) (*figure.Figure, error) {
	rows, y, stage := layersOf(s.Names)
	effect := "change in " + cmp.Or(s.Metric, "the metric")
	title := fmt.Sprintf("Mean %s over %s", effect, counted(s.Effect.Dim(0), "prompt"))
	if stage != "" {
		title += ", at " + stage
	}
	mean := s.Effect.Mean(0)
	if len(s.By) == 0 {
		return Plot(mean, Labels{Title: title, X: y, Y: effect, Columns: rows})
	}
	heat := figure.Array{Values: mean.Floats(), Axes: Effect(s).axes[1:], Width: 560, Height: 380}
	if len(s.By) > 1 {
		heat.Layout, heat.Width, heat.Height = figure.Facets, 200, 160
	}
	content := figure.Content{Title: title, Parts: []figure.Part{heat}}
	if slices.ContainsFunc(s.Labels, func(label string) bool { return !strings.Contains(label, " ") }) {
		content.Notes = []string{"A position has no token where the prompts differ."}
	}
	return figure.New(content), nil
}

// layersOf labels names by their layers, if nothing else tells them apart. It then gives the stage that they share.
func layersOf(names []string) (labels []string, axis, stage string) {
	for _, name := range names {
		parts := strings.SplitN(name, ".", 3)
		if len(parts) < 3 || !strings.HasSuffix(names[0], "."+parts[2]) {
			return names, "tensor", ""
		}
		labels = append(labels, parts[1])
		stage = parts[2]
	}
	return labels, "layer", stage
}

// Parts lists the largest parts of a logit, beside a map of the heads'.
func Parts(p *engine.Parts) (*figure.Figure, error) {
	const shown = 10
	means := p.Values.Mean(0).Floats()
	order := make([]int, len(means))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(math.Abs(float64(means[b])), math.Abs(float64(means[a]))) })
	table := figure.Table{Header: []string{"largest parts", "mean"}, Right: []bool{false, true}}
	for _, i := range order[:min(shown, len(order))] {
		table.Rows = append(table.Rows, figure.Cells(p.Names[i], figure.Number(float64(means[i]))))
	}
	content := figure.Content{Parts: []figure.Part{table}}
	content.Title = fmt.Sprintf("Mean %s over %s: %s, the sum of %s", p.Metric, counted(p.Total.Len(), "prompt"),
		figure.Number(float64(p.Total.Mean().Item())), counted(len(means), "part"))
	if heads := p.Heads; heads.Len() > 0 {
		axes := []figure.Axis{{Name: "layer", Length: heads.Dim(1)}, {Name: "head", Length: heads.Dim(2)}}
		heat := figure.Array{Values: heads.Mean(0).Floats(), Axes: axes, Width: 420, Height: 300}
		content.Parts = []figure.Part{figure.Row{table, heat}}
	}
	return figure.New(content), nil
}
