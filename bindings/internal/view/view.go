// Package view decides how tensors, models and the engine's results look: it turns each into a figure.
package view

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dopplernb/dopplernb/bindings/internal/figure"
	"github.com/dopplernb/dopplernb/engine"
	"github.com/dopplernb/dopplernb/internal/quantity"
	"github.com/dopplernb/dopplernb/kernel/display"
)

func duration(d time.Duration) string {
	switch {
	case d < time.Millisecond:
		return figure.Number(d.Seconds()*1e6) + " µs"
	case d < time.Second:
		return figure.Number(d.Seconds()*1e3) + " ms"
	}
	return figure.Number(d.Seconds()) + " s"
}

func percent(share float64) string {
	if share >= 0.1 {
		return fmt.Sprintf("%.0f%%", 100*share)
	}
	return fmt.Sprintf("%.1f%%", 100*share)
}

// rate writes so much a second, and its share of a limit that is zero if unknown.
func rate(perSecond, limit float64, unit string) string {
	switch {
	case perSecond == 0 || math.IsNaN(perSecond) || math.IsInf(perSecond, 0):
		return ""
	case limit == 0:
		return quantity.Scaled(perSecond, unit)
	}
	return fmt.Sprintf("%s (%s)", quantity.Scaled(perSecond, unit), percent(perSecond/limit))
}

func counted(n int, noun string) string { return quantity.Counted(n, noun) }

// mostRows is how many a table shows.
const mostRows = 5000

// folded returns a table that opens with a click, under a caption that counts its rows.
func folded(table figure.Table, noun string) figure.Table {
	table.Caption, table.Folded = "All "+counted(len(table.Rows), noun), true
	if len(table.Rows) > mostRows {
		table.Caption = fmt.Sprintf("The first %d of %s", mostRows, counted(len(table.Rows), noun))
		table.Rows = table.Rows[:mostRows]
	}
	return table
}

// abridged returns a long table as its first rows and its rows of bad news, with the whole folded beneath.
func abridged(table figure.Table, noun string) []figure.Part {
	const shown = 12
	if len(table.Rows) <= 2*shown {
		return []figure.Part{table}
	}
	whole, all := folded(table, noun), table.Rows
	table.Rows, table.Excerpt = slices.Clone(table.Rows[:shown]), true
	for _, row := range all[shown:] {
		if len(table.Rows) < 2*shown && slices.ContainsFunc(row, func(c figure.Cell) bool { return c.Tone == figure.Bad }) {
			table.Rows = append(table.Rows, row)
		}
	}
	more := make([]figure.Cell, len(table.Header))
	more[0].Text = fmt.Sprintf("… %d more", len(all)-len(table.Rows))
	table.Rows = append(table.Rows, more)
	return []figure.Part{table, whole}
}

// Progress is a bar, whose text fits one line of a terminal.
func Progress(p engine.Progress) display.Bundle {
	const cells = 24
	amount := fmt.Sprintf("%d of %d %s", p.Done, p.Total, p.Unit)
	if p.Unit == "bytes" {
		amount = quantity.Bytes(p.Done) + " of " + quantity.Bytes(p.Total)
	}
	if p.Total == 0 && p.Unit != "bytes" { // it is not known
		amount = fmt.Sprintf("%d %s", p.Done, p.Unit)
		return Remark(p.Task + ": " + amount)
	}
	filled := int(min(max(cells*p.Done/max(p.Total, 1), 0), cells))
	words := strings.Split(p.Task, " ")
	for i, word := range words {
		words[i] = figure.Token(word)
	}
	task := strings.Join(words, " ")
	// An export's sanitiser would show a progress element as text.
	const bar = `<span role="progressbar" aria-valuenow="%[1]d" style="display:inline-block;width:260px;height:8px;` +
		`background:rgba(128,128,128,0.3)"><span style="display:block;width:%[1]d%%;height:8px;background:#2f74c0">` +
		`</span></span> %s`
	return display.HTML(
		fmt.Sprintf(bar, min(max(100*p.Done/max(p.Total, 1), 0), 100), html.EscapeString(task+": "+amount)),
		fmt.Sprintf("[%-*s] %s  %.28s", cells, strings.Repeat("#", filled), amount, task))
}

// Remark is a quiet line of text beside a cell's real output.
func Remark(text string) display.Bundle {
	return figure.Bundle(figure.New(figure.Content{Notes: []string{text}}))
}
