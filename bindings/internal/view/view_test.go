package view

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/bindings/internal/figure"
	"github.com/dopplernb/dopplernb/engine"
	"github.com/dopplernb/dopplernb/kernel/display"
)

func TestProgress(t *testing.T) {
	forms := Progress(engine.Progress{Task: "<b>" + strings.Repeat("long", 20), Unit: "bytes", Done: 67e6, Total: 268e6}).Data
	assert.Equal(t, "[######                  ] 67 MB of 268 MB  <b>longlonglonglonglonglongl", forms[display.MIMEText])
	assert.Contains(t, forms[display.MIMEHTML], `width:25%;`)
	assert.NotContains(t, forms[display.MIMEHTML], "<b>")
	assert.Contains(t, Progress(engine.Progress{Task: "tuning norm"}).Data[display.MIMEText], "tuning norm")
	assert.Contains(t, Progress(engine.Progress{Task: "tracing", Unit: "prompts", Done: 7}).Data[display.MIMEText], "tracing: 7 prompts")
}

func TestHistogramCountsEveryFiniteValue(t *testing.T) {
	values := []float32{0, 0.5, 20, 40, float32(math.NaN()), float32(math.Inf(1))}
	want := make([]float64, 40)
	want[0], want[20], want[39] = 2, 1, 1
	assert.Equal(t, want, histogram(values, summarize(values)).Series[0].Y)
}

func TestErrorChartKeepsTheModelsOrder(t *testing.T) {
	tensors := []engine.Difference{{Layer: -1, OK: true}, {Layer: 0, OK: true}, {Layer: 0, Alone: 0.5}}
	want := []float64{-1, 0, 0.5}
	for layer := 1; layer < 20; layer++ {
		tensors, want = append(tensors, engine.Difference{Layer: layer, OK: true}), append(want, float64(layer))
	}
	tensors = append(tensors, []engine.Difference{{Layer: -1, OK: true}, {Layer: -1, OK: true}, {Name: "late", Layer: 7, Phase: engine.DecodePhase}}...)
	c := newComparison(&engine.Comparison{Tensors: tensors})
	series := c.errorChart(engine.PrefillPhase).Series
	assert.Equal(t, append(want, 20, 20.5), series[0].X)
	assert.Equal(t, [][]float64{{0.5}, {0.5}}, [][]float64{series[2].X, series[2].Y})

	few := c.errorChart(engine.DecodePhase)
	assert.Equal(t, []string{"late"}, few.XNames)
	assert.Contains(t, few.Covers, 0.5, "the phases share a scale")
}

func TestComparisonOwnsUpToEveryTolerance(t *testing.T) {
	c := newComparison(&engine.Comparison{OK: true, Tolerance: 1e-3, Tensors: []engine.Difference{
		{Name: "q", Alone: 1e-6, Tolerance: 1e-3, OK: true}, {Name: "attention", Alone: 2e-3, Tolerance: 1e-2, OK: true},
	}})
	title, _ := c.verdict()
	assert.Equal(t, "Agree: 2 tensors, each op within 0.001, or 0.01 where f16's rounding reaches it", title)
	assert.Equal(t, figure.Cells("attention", "", "0.002", "0.01", "0", "ok"), c.notable().Rows[0])
	assert.Equal(t, []float64{1e-3, 1e-2}, c.errorChart(engine.PrefillPhase).Rules)
}

func TestTableLinesUpItsNumbers(t *testing.T) {
	table, err := Table([]string{"speed", "share", "whole", "error"}, [][]any{
		{22971.3, float32(0.42), 269.0, 1.5e-7},
		{473.0, 0.0277, 0.0, math.NaN()},
	})
	require.NoError(t, err)
	assert.Equal(t, `speed   share  whole     error
22971  0.4200    269  1.50e-07
  473  0.0277      0       NaN`, table.String())
}

func TestPlanMergesLayersThatRunAlike(t *testing.T) {
	plan := &engine.Plan{Steps: []engine.PlanStep{{Layer: -1, Op: "embed", Kernel: "lookup"}}}
	for layer, kernel := range []string{"mine", "usual", "usual", "mine", "usual"} {
		plan.Steps = append(plan.Steps,
			engine.PlanStep{Layer: layer, Names: []string{fmt.Sprintf("layer.%d.ffn_in", layer)}, Kernel: "norm"},
			engine.PlanStep{Layer: layer, Op: "up", Kernel: kernel},
			engine.PlanStep{Layer: layer, Op: "append", Kernel: "copy"}, engine.PlanStep{Layer: layer, Op: "append", Kernel: "copy"})
	}
	plan.Steps = append(plan.Steps, engine.PlanStep{Layer: -1, Op: "head", Kernel: "usual", Constants: map[string]float64{"B": 2, "A": 1}})
	_, table, _ := strings.Cut(Plan(plan).String(), "constants\n")
	assert.Equal(t, `        embed     lookup
0-4     ffn_in    norm
1-2, 4  up        usual
0, 3    up        mine
0-4     append    copy
0-4     append    copy
        head      usual   A=1 B=2`, table)
}
