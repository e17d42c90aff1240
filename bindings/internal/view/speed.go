package view

import (
	"fmt"
	"slices"
	"time"

	"github.com/dopplernb/dopplernb/bindings/internal/figure"
	"github.com/dopplernb/dopplernb/engine"
	"github.com/dopplernb/dopplernb/internal/quantity"
)

func limitNotes(limits engine.Limits) []string {
	if limits == (engine.Limits{}) {
		return nil
	}
	note := fmt.Sprintf("In brackets, the share of the device's measured limits: %s and %s",
		quantity.Scaled(limits.BytesPerSecond, "B/s"), quantity.Scaled(limits.FLOPsPerSecond, "FLOP/s"))
	if limits.MatrixFLOPsPerSecond > 0 {
		note += ", or " + quantity.Scaled(limits.MatrixFLOPsPerSecond, "FLOP/s") + " for a kernel on cooperative matrices"
	}
	return []string{note + "."}
}

// arithmetic gives a rate beside the limit of the units that did the work.
func arithmetic(flopsPerSecond float64, limits engine.Limits, matrices bool) string {
	if matrices {
		return rate(flopsPerSecond, limits.MatrixFLOPsPerSecond, "FLOP/s")
	}
	return rate(flopsPerSecond, limits.FLOPsPerSecond, "FLOP/s")
}

// Profile shows where each phase's time goes, by kernel, with the sums by op and every step folded beneath.
func Profile(p *engine.Profile) *figure.Figure {
	totals := map[engine.Phase]time.Duration{}
	for _, step := range p.Steps {
		totals[step.Phase] += step.Time
	}
	timings := func(caption, first string, steps []engine.StepTime, name func(engine.StepTime) string) figure.Table {
		table := figure.Table{
			Caption: caption, Header: []string{first, "calls", "time", "share", "memory", "arithmetic"}, Right: []bool{false, true, true, false, true, true},
		}
		for _, step := range steps {
			seconds, share := step.Time.Seconds(), float64(step.Time)/float64(max(totals[step.Phase], 1))
			row := figure.Cells(name(step), fmt.Sprint(step.Calls), duration(step.Time), percent(share),
				rate(step.Bytes/seconds, p.Limits.BytesPerSecond, "B/s"), arithmetic(step.FLOPs/seconds, p.Limits, step.Matrices))
			row[3].Bar = share
			table.Rows = append(table.Rows, row)
		}
		return table
	}
	content := figure.Content{Title: "Profile on " + p.Device.String(), Notes: limitNotes(p.Limits), Text: p.String()}
	for _, phase := range phases {
		steps := slices.DeleteFunc(p.ByKernel(), func(step engine.StepTime) bool { return step.Phase != phase })
		caption := "Prefill: " + duration(totals[phase])
		if phase == engine.DecodePhase {
			caption = "Decode: " + duration(totals[phase]) + " a token"
		} else if totals[engine.DecodePhase] == 0 {
			caption = "In all: " + duration(totals[phase])
		}
		if len(steps) > 0 {
			content.Parts = append(content.Parts, timings(caption, "kernel", steps, func(step engine.StepTime) string { return step.Kernel }))
		}
	}
	byOp := timings("By op", "op", p.ByOp(), func(step engine.StepTime) string { return fmt.Sprintf("%v %s (%s)", step.Phase, step.Op, step.Kernel) })
	all := timings("All "+counted(len(p.Steps), "step"), "step", p.Steps, func(step engine.StepTime) string {
		return fmt.Sprintf("%v %s (%s)", step.Phase, step.Name, step.Kernel)
	})
	byOp.Folded, all.Folded = true, true
	content.Parts = append(content.Parts, byOp, all)
	return figure.New(content)
}

// Benchmark shows prefill's and decode's speed, with their spread.
func Benchmark(b *engine.Benchmark) *figure.Figure {
	table := figure.Table{
		Header: []string{"phase", "tokens", "median tokens/s", "slowest", "fastest", "memory", "arithmetic"},
		Right:  []bool{false, true, true, true, true, true, true},
	}
	for i, speed := range []engine.Speed{b.Prefill, b.Decode} {
		if speed.Tokens == 0 { // an embedding model does not decode
			continue
		}
		table.Rows = append(table.Rows, figure.Cells(phases[i].String(), fmt.Sprint(speed.Tokens),
			figure.Number(speed.Median), figure.Number(speed.Lowest), figure.Number(speed.Highest),
			rate(speed.BytesPerSecond, b.Limits.BytesPerSecond, "B/s"), arithmetic(speed.FLOPsPerSecond, b.Limits, speed.Matrices)))
	}
	return figure.New(figure.Content{Title: "Speed on " + b.Device.String(), Notes: limitNotes(b.Limits), Parts: []figure.Part{table}, Text: b.String()})
}
