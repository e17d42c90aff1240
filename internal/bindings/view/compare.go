package view

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine"
	"github.com/dopplernb/dopplernb/internal/bindings/figure"
)

// Comparison shows the verdict, each tensor's error through the layers, and the tensors that matter most.
func Comparison(c *engine.Comparison) *figure.Figure {
	content := figure.Content{Text: c.String(), Tone: figure.Good}
	content.Title = fmt.Sprintf("Agree: %s, each op within %s", counted(len(c.Tensors), "tensor"), figure.Number(c.Tolerance))
	if !c.OK {
		content.Title, content.Tone = fmt.Sprintf("Differ: first at %s, in %v", c.First, c.Phase), figure.Bad
		if c.Kernel != "" {
			content.Title += ", computed by " + c.Kernel
		}
	}
	if !math.IsNaN(c.KL) {
		content.Notes = []string{fmt.Sprintf("Logits: KL divergence %s nats; the top token is the same at %s of positions.", figure.Number(c.KL), percent(c.Top1))}
	}
	content.Notes = append(content.Notes, c.Notes...)

	var charts figure.Row
	for _, phase := range phases {
		if chart := errorChart(c, phase); len(chart.Series[0].X) > 0 {
			charts = append(charts, chart)
		}
	}
	all := differences("All "+counted(len(c.Tensors), "tensor"), c.Tensors)
	all.Folded = true
	content.Parts = []figure.Part{charts, notable(c), all}
	return figure.New(content)
}

var phases = []engine.Phase{engine.PrefillPhase, engine.DecodePhase}

// notable returns the tensors around the first fault, or else those nearest to being one.
func notable(c *engine.Comparison) figure.Table {
	if at := slices.IndexFunc(c.Tensors, func(d engine.Difference) bool { return d.Name == c.First && d.Phase == c.Phase }); at >= 0 {
		return differences("Around the first fault", c.Tensors[max(at-2, 0):min(at+4, len(c.Tensors))])
	}
	worst := slices.SortedStableFunc(slices.Values(c.Tensors), func(a, b engine.Difference) int {
		return cmp.Or(cmp.Compare(b.Alone, a.Alone), cmp.Compare(b.Accumulated, a.Accumulated))
	})
	return differences("Largest errors", worst[:min(4, len(worst))])
}

func differences(caption string, tensors []engine.Difference) figure.Table {
	table := figure.Table{
		Caption: caption, Header: []string{"tensor", "phase", "kernel", "op alone", "accumulated", ""}, Right: []bool{false, false, false, true, true},
	}
	for _, d := range tensors {
		row := figure.Cells(d.Name, d.Phase.String(), d.Kernel, figure.Number(d.Alone), figure.Number(d.Accumulated), "ok")
		if !d.OK {
			row[len(row)-1].Text = "differs"
			toned(row, figure.Bad)
		}
		table.Rows = append(table.Rows, row)
	}
	return table
}

// errorChart spreads each layer's tensors, in order, over that layer's stretch of the axis.
func errorChart(c *engine.Comparison, phase engine.Phase) figure.Chart {
	byLayer, last := map[int][]engine.Difference{}, -1
	for _, d := range c.Tensors {
		if d.Phase != phase {
			continue
		}
		layer := d.Layer
		if layer < 0 && last >= 0 {
			layer = last + 1
		}
		byLayer[layer], last = append(byLayer[layer], d), max(last, d.Layer)
	}
	accumulated, alone := figure.Series{Name: "accumulated", Style: figure.Dots}, figure.Series{Name: "op alone", Style: figure.Dots}
	faults := figure.Series{Name: "at fault", Style: figure.Alarms}
	axis := fmt.Sprint("layer, in ", phase)
	for layer := -1; layer <= last+1; layer++ {
		for i, d := range byLayer[layer] {
			x := float64(layer) + float64(i)/float64(len(byLayer[layer]))
			if last < 0 { // there are no layers, as in a VAE
				x, axis = float64(i), "tensor, in order"
			}
			accumulated.X, accumulated.Y, alone.Y = append(accumulated.X, x), append(accumulated.Y, d.Accumulated), append(alone.Y, d.Alone)
			if !d.OK {
				faults.X, faults.Y = append(faults.X, x), append(faults.Y, max(d.Alone, d.Accumulated))
			}
		}
	}
	alone.X = accumulated.X
	return figure.Chart{
		Series: []figure.Series{accumulated, alone, faults}, XAxis: axis, YAxis: "relative error",
		Log: true, RuleName: "op's tolerance", Rule: c.Tolerance, Width: 320, Height: 160,
	}
}
