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

var phases = []engine.Phase{engine.PrefillPhase, engine.DecodePhase}

// comparison is a comparison with what its parts share.
type comparison struct {
	*engine.Comparison
	tolerances []float64 // each once, from the tightest
	sources    Sources
	decodes    bool // if not, as in a VAE, phases go unnamed
}

func newComparison(of *engine.Comparison) comparison {
	c := comparison{Comparison: of}
	for _, d := range c.Tensors {
		c.tolerances, c.decodes = append(c.tolerances, d.Tolerance), c.decodes || d.Phase == engine.DecodePhase
	}
	slices.Sort(c.tolerances)
	c.tolerances = slices.Compact(c.tolerances)
	return c
}

// Comparison shows the verdict, each tensor's error through the layers, and the tensors that matter most.
func Comparison(of *engine.Comparison, sources Sources) *figure.Figure {
	c := newComparison(of)
	c.sources = sources
	content := figure.Content{Text: c.String()}
	content.Title, content.Tone = c.verdict()
	if !math.IsNaN(c.KL) {
		content.Notes = []string{fmt.Sprintf("Logits: KL divergence %s nats; the top token is the same at %s of positions.", figure.Number(c.KL), percent(c.Top1))}
	}
	if slices.Contains(c.Unchecked, c.First) {
		content.Notes = append(content.Notes, "Give it one, or choose what to compare with Keep.")
	}
	for _, note := range slices.Concat(c.Suggestions, c.Notes) {
		content.Notes = append(content.Notes, sentence(note))
	}

	var charts figure.Row
	for _, phase := range phases {
		if chart := c.errorChart(phase); len(chart.Series[0].X) > 0 {
			charts = append(charts, chart)
		}
	}
	all := folded(c.differences("", c.Tensors), "tensor")
	content.Parts = []figure.Part{charts, c.notable(), all}
	if len(c.Unchecked) > 0 {
		unchecked := figure.Table{Caption: counted(len(c.Unchecked), "tensor") + " not checked", Header: []string{""}, Folded: true}
		for _, name := range c.Unchecked {
			unchecked.Rows = append(unchecked.Rows, figure.Cells(name))
		}
		content.Parts = append(content.Parts, unchecked)
	}
	return figure.New(content)
}

// sentence makes a note read like the card's own. One that starts with a tensor's name keeps its spelling.
func sentence(note string) string {
	if first, _, _ := strings.Cut(note, " "); slices.Contains([]string{"the", "not", "no", "a"}, first) {
		note = strings.ToUpper(note[:1]) + note[1:]
	}
	if strings.HasSuffix(note, "…") {
		return note
	}
	return strings.TrimSuffix(note, ".") + "."
}

func (c comparison) verdict() (string, figure.Tone) {
	if c.OK {
		title := fmt.Sprintf("Agree: %s, each op within %s", counted(len(c.Tensors), "tensor"), figure.Number(c.Tolerance))
		if len(c.tolerances) > 0 && slices.Max(c.tolerances) > c.Tolerance {
			title += fmt.Sprintf(", or %s where f16's rounding reaches it", figure.Number(slices.Max(c.tolerances)))
		}
		return title, figure.Good
	}
	if slices.Contains(c.Unchecked, c.First) {
		return "Not checked: the reference's output, " + c.First + ", has no counterpart in the candidate", figure.Bad
	}
	title := "Differ: first at " + c.First + c.in(c.Phase)
	if c.Kernel != "" {
		title += ", computed by " + c.Kernel
	}
	return title, figure.Bad
}

func (c comparison) in(phase engine.Phase) string {
	if !c.decodes {
		return ""
	}
	return fmt.Sprint(", in ", phase)
}

// notable returns the tensors around the first fault, or else those whose own error is largest.
func (c comparison) notable() figure.Table {
	if at := slices.IndexFunc(c.Tensors, func(d engine.Difference) bool { return d.Name == c.First && d.Phase == c.Phase }); at >= 0 {
		return c.differences("Around the first fault", c.Tensors[max(at-2, 0):min(at+4, len(c.Tensors))])
	}
	worst := slices.SortedStableFunc(slices.Values(c.Tensors), func(a, b engine.Difference) int {
		return cmp.Or(cmp.Compare(b.Alone, a.Alone), cmp.Compare(b.Accumulated, a.Accumulated))
	})
	return c.differences("Largest errors", worst[:min(4, len(worst))])
}

func (c comparison) differences(caption string, tensors []engine.Difference) figure.Table {
	table := figure.Table{
		Caption: caption, Header: []string{"tensor", "kernel", "op alone", "tolerance", "accumulated", ""},
		Right: []bool{false, false, true, true, true}, Sources: c.sources,
	}
	for _, d := range tensors {
		verdict, tone := "ok", figure.Plain
		switch {
		case !d.OK && d.Alone <= d.Tolerance:
			verdict, tone = "has drifted", figure.Bad
		case !d.OK:
			verdict, tone = "differs", figure.Bad
		}
		row := figure.Cells(d.Name+c.in(d.Phase), d.Kernel,
			figure.Number(d.Alone), figure.Number(d.Tolerance), figure.Number(d.Accumulated), verdict)
		row[1] = c.sources.cell(d.Kernel, d.Name, d.Phase)
		table.Rows = append(table.Rows, toned(row, tone))
	}
	return table
}

// errorChart draws one phase's errors, on a scale that holds the other's too.
func (c comparison) errorChart(phase engine.Phase) figure.Chart {
	chart := figure.Chart{YAxis: "relative error", Log: true, RuleName: "op's tolerance", Rules: c.tolerances, Width: 320, Height: 160}
	var tensors []engine.Difference
	for _, d := range c.Tensors {
		if chart.Covers = append(chart.Covers, d.Alone, d.Accumulated); d.Phase == phase {
			tensors = append(tensors, d)
		}
	}
	places, names, axis := tensorAxis(tensors)
	chart.XNames, chart.XAxis = names, axis+c.in(phase)

	accumulated, alone := figure.Series{Name: "accumulated", X: places, Style: figure.Dots}, figure.Series{Name: "op alone", X: places, Style: figure.Dots}
	faults := figure.Series{Name: "at fault", Style: figure.Alarms}
	for i, d := range tensors {
		accumulated.Y, alone.Y = append(accumulated.Y, d.Accumulated), append(alone.Y, d.Alone)
		accumulated.Names, alone.Names = append(accumulated.Names, d.Name), append(alone.Names, d.Name)
		if !d.OK {
			faults.Names = append(faults.Names, d.Name)
			faults.X, faults.Y = append(faults.X, places[i]), append(faults.Y, max(d.Alone, d.Accumulated))
		}
	}
	chart.Series = []figure.Series{accumulated, alone, faults}
	return chart
}

// tensorAxis places tensors along an axis. A few are named; more are spread, in order, over their layers' stretches of it.
func tensorAxis(tensors []engine.Difference) (places []float64, names []string, title string) {
	const mostNamed = 20
	if len(tensors) <= mostNamed || !slices.ContainsFunc(tensors, func(d engine.Difference) bool { return d.Layer >= 0 }) {
		for i, d := range tensors {
			if places = append(places, float64(i)); len(tensors) <= mostNamed {
				names = append(names, d.Name)
			}
		}
		return places, names, "tensor"
	}
	layers, sizes, last := make([]int, len(tensors)), map[int]int{}, -1
	for i, d := range tensors {
		if layers[i] = d.Layer; d.Layer < 0 && last >= 0 {
			layers[i] = last + 1
		}
		last = max(last, d.Layer)
		sizes[layers[i]]++
	}
	placed := map[int]int{}
	for _, layer := range layers {
		places = append(places, float64(layer)+float64(placed[layer])/float64(sizes[layer]))
		placed[layer]++
	}
	return places, nil, "layer"
}
