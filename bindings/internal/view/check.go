package view

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/bindings/internal/figure"
	"github.com/dopplernb/dopplernb/engine"
)

// advice is the line of a failed check's text that says what its header might lack, or have too much.
var advice = regexp.MustCompile(`(?m)^If it is meant .*`)

// KernelCheck shows a kernel's error at each size, and its speed.
func KernelCheck(c *engine.KernelCheck) *figure.Figure {
	verdicts := map[bool]figure.Cell{true: {Text: "right", Tone: figure.Good}, false: {Text: "wrong", Tone: figure.Bad}}
	sizes := figure.Table{Header: []string{"size", "relative error", ""}, Right: []bool{false, true}}
	for _, one := range c.Cases {
		row := append(figure.Cells(one.Size, figure.Number(one.Error)), verdicts[one.OK])
		if one.Refused != "" {
			row = figure.Cells(one.Size, "", one.Refused)
		}
		sizes.Rows = append(sizes.Rows, row)
	}
	speed := figure.Table{
		Caption: fmt.Sprintf("%s on %v", counted(c.Tokens, "token"), c.Device),
		Header:  []string{"kernel", "time", "memory", "arithmetic"}, Right: []bool{false, false, true, true},
	}
	for _, timed := range []engine.StepTime{
		{Kernel: c.Kernel, Time: c.Time, Matrices: c.Matrices},
		{Kernel: "the platform's own", Time: c.Baseline, Matrices: c.BaselineMatrices},
	} {
		seconds := timed.Time.Seconds()
		row := figure.Cells(timed.Kernel, duration(timed.Time),
			rate(c.Bytes/seconds, c.Limits.BytesPerSecond, "B/s"), arithmetic(c.FLOPs/seconds, c.Limits, timed.Matrices))
		row[1].Bar = seconds / max(c.Time, c.Baseline).Seconds()
		speed.Rows = append(speed.Rows, row)
	}
	verdict := verdicts[c.OK]
	content := figure.Content{
		Title: fmt.Sprintf("Kernel %s is %s at %s, in %v", c.Kernel, verdict.Text, c.Name, c.Phase), Tone: verdict.Tone,
		Notes: []string{tried(c)},
		Parts: slices.Concat([]figure.Part{sizes}, faultParts(c.Fault), []figure.Part{speed}), Text: c.String(),
	}
	content.Notes = append(content.Notes, advice.FindAllString(content.Text, -1)...)
	content.Notes = append(content.Notes, limitNotes(c.Limits)...)
	return figure.New(content)
}

// tried says how far a check's verdict reaches.
func tried(c *engine.KernelCheck) string {
	batches := strings.ReplaceAll(strings.Trim(fmt.Sprint(c.Batches), "[]"), " ", ", ") + " rows"
	if slices.Equal(c.Batches, []int{1}) {
		batches = "1 row"
	}
	if c.Keys > 0 {
		batches += fmt.Sprintf(", with up to %d tokens in the cache", c.Keys)
	}
	if c.Rounds {
		batches += ", against a reference whose factors are rounded to f16 too"
	}
	return fmt.Sprintf("Tried in batches of %s, to a tolerance of %s.", batches, figure.Number(c.Tolerance))
}

// KernelFault shows where a kernel is wrong.
func KernelFault(f *engine.KernelFault) *figure.Figure {
	return figure.New(figure.Content{Parts: faultParts(f), Text: f.String()})
}

func faultParts(f *engine.KernelFault) []figure.Part {
	if f == nil {
		return nil
	}
	// The text's first paragraph says it all in words, and its second is the map.
	words, _, _ := strings.Cut(f.String(), "\n\n")
	where := figure.Table{Caption: "Where it is wrong", Header: []string{"", ""}}
	for line := range strings.SplitSeq(words, "\n") {
		name, value, _ := strings.Cut(line, ": ")
		where.Rows = append(where.Rows, figure.Cells(name, value))
	}
	errors := figure.FaultMap{
		Errors: f.Map.Floats(), Tolerance: f.Tolerance,
		Rows: f.Rows, Columns: f.Columns, RowsPerCell: f.RowsPerCell, ColumnsPerCell: f.ColumnsPerCell,
		WorstRow: f.Row, WorstColumn: f.Column,
	}
	return []figure.Part{where, errors}
}
