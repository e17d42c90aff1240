package view

import (
	"cmp"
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
func Profile(p *engine.Profile, sources Sources) *figure.Figure {
	totals := map[engine.Phase]time.Duration{}
	for _, step := range p.Steps {
		totals[step.Phase] += step.Time
	}
	// A table has a column before the kernel's if there is a name for it.
	timings := func(caption, first string, steps []engine.StepTime) figure.Table {
		table := figure.Table{
			Caption: caption, Header: []string{first, "kernel", "calls", "time", "share", "memory", "arithmetic"},
			Right: []bool{false, false, true, true, false, true, true}, Sources: sources,
		}
		skipped := 0
		if first == "" {
			skipped = 1
		}
		table.Header, table.Right = table.Header[skipped:], table.Right[skipped:]
		for _, step := range steps {
			row := append([]figure.Cell{
				{Text: fmt.Sprint(step.Phase, " ", cmp.Or(step.Name, step.Op))},
				sources.cell(step.Kernel, tensorOf(step, p.Steps), step.Phase),
			}, timing(step, totals[step.Phase], p.Limits)...)
			table.Rows = append(table.Rows, row[skipped:])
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
			content.Parts = append(content.Parts, timings(caption, "", steps))
		}
	}
	byOp := timings("By op", "op", p.ByOp())
	byOp.Folded = true
	content.Parts = append(content.Parts, byOp, folded(timings("", "step", p.Steps), "step"))
	return figure.New(content)
}

// timing returns a step's calls, time, share, memory and arithmetic.
func timing(step engine.StepTime, total time.Duration, limits engine.Limits) []figure.Cell {
	seconds, share := max(step.Time, 1).Seconds(), float64(step.Time)/float64(max(total, 1))
	bytes, flops := step.Bytes/step.Time.Seconds(), step.FLOPs/step.Time.Seconds()
	return []figure.Cell{
		{Text: fmt.Sprint(step.Calls)},
		{Text: duration(step.Time), Key: fmt.Sprint(seconds)},
		{Text: percent(share), Bar: share, Key: fmt.Sprint(share)},
		{Text: rate(bytes, limits.BytesPerSecond, "B/s"), Key: fmt.Sprint(step.Bytes / seconds)},
		{Text: arithmetic(flops, limits, step.Matrices), Key: fmt.Sprint(step.FLOPs / seconds)},
	}
}

// tensorOf names what a step computes or, for a sum of steps, what the first of them does.
func tensorOf(sum engine.StepTime, steps []engine.StepTime) string {
	if sum.Name != "" {
		return sum.Name
	}
	for _, step := range steps {
		summed := step.Phase == sum.Phase && step.Kernel == sum.Kernel && (sum.Op == "" || step.Op == sum.Op)
		if summed && step.Name != "" {
			return step.Name
		}
	}
	return ""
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
