package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/bindings/internal/figure"
	"github.com/dopplernb/dopplernb/engine"
)

// Tuning shows what the whole model gained, the kernels that changed, and folded beneath all that were tried.
func Tuning(t *engine.Tuning) *figure.Figure {
	content := figure.Content{Text: t.String()}
	content.Title, _, _ = strings.Cut(content.Text, "\n")
	if !t.Complete {
		content.Notes = []string{"The sweep was cut short: a longer Budget may find more."}
	}
	speeds := figure.Table{
		Caption: "The whole model, whose output agrees with the untuned one's",
		Header:  []string{"phase", "tokens", "tokens/s before", "after", "change", ""}, Right: []bool{false, true, true, true, true},
	}
	for _, s := range t.Speeds {
		row := figure.Cells(s.Phase.String(), fmt.Sprint(s.Tokens), figure.Number(s.Before), figure.Number(s.After),
			fmt.Sprintf("%+.1f%%", 100*(s.After/s.Before-1)), "")
		if s.Dropped {
			row[len(row)-1] = figure.Cell{Text: "left as it was", Tone: figure.Bad}
		}
		speeds.Rows = append(speeds.Rows, row)
	}
	if len(t.Speeds) > 0 {
		content.Parts = append(content.Parts, speeds)
	}
	if faster := slices.DeleteFunc(slices.Clone(t.Kernels), func(k engine.TunedKernel) bool { return k.To == nil }); len(faster) > 0 {
		content.Parts = append(content.Parts, tunedKernels("Faster", faster))
	}
	all := tunedKernels("All "+counted(len(t.Kernels), "kernel"), t.Kernels)
	all.Folded = true
	content.Parts = append(content.Parts, all)
	return figure.New(content)
}

func tunedKernels(caption string, kernels []engine.TunedKernel) figure.Table {
	table := figure.Table{
		Caption: caption, Header: []string{"batch", "kernel", "constants", "before", "after", "tried", "wrong", "op"},
		Right: []bool{false, false, false, true, true, true, true},
	}
	for _, k := range kernels {
		before, after := duration(k.Before), duration(k.After)
		if k.Before == 0 {
			before, after = "", ""
		}
		table.Rows = append(table.Rows, figure.Cells(k.Batch, k.Kernel, k.Change(), before, after, fmt.Sprint(k.Tried), fmt.Sprint(k.Wrong), k.Op))
	}
	return table
}
