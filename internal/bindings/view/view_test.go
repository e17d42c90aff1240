package view

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/dopplernb/dopplernb/engine"
	"github.com/dopplernb/dopplernb/internal/kernel/display"
)

func TestProgress(t *testing.T) {
	forms := Progress(engine.Progress{Task: "<b>" + strings.Repeat("long", 20), Unit: "bytes", Done: 67e6, Total: 268e6}).Data
	assert.Equal(t, "[######                  ] 67 MB of 268 MB  <b>longlonglonglonglonglongl", forms[display.MIMEText])
	assert.Contains(t, forms[display.MIMEHTML], `<progress value="67000000" max="268000000"`)
	assert.NotContains(t, forms[display.MIMEHTML], "<b>")
	assert.Contains(t, Progress(engine.Progress{Unit: "tokens"}).Data[display.MIMEText], "0 of 0 tokens")
}

func TestHistogramCountsEveryFiniteValue(t *testing.T) {
	values := []float32{0, 0.5, 20, 40, float32(math.NaN()), float32(math.Inf(1))}
	want := make([]float64, 40)
	want[0], want[20], want[39] = 2, 1, 1
	assert.Equal(t, want, histogram(values, summarize(values)).Series[0].Y)
}

func TestErrorChartKeepsTheModelsOrder(t *testing.T) {
	c := &engine.Comparison{Tensors: []engine.Difference{
		{Layer: -1, OK: true}, {Layer: 0, OK: true}, {Layer: 0, Alone: 0.5}, {Layer: 1, OK: true}, {Layer: -1, OK: true}, {Layer: -1, OK: true},
		{Layer: 0, Phase: engine.DecodePhase},
	}}
	series := errorChart(c, engine.PrefillPhase).Series
	assert.Equal(t, []float64{-1, 0, 0.5, 1, 2, 2.5}, series[0].X)
	assert.Equal(t, [][]float64{{0.5}, {0.5}}, [][]float64{series[2].X, series[2].Y})
}

func TestPlanMergesLayersThatRunAlike(t *testing.T) {
	plan := &engine.Plan{Steps: []engine.PlanStep{{Layer: -1, Op: "embed", Kernel: "lookup"}}}
	for layer, kernel := range []string{"mine", "usual", "usual", "mine", "usual"} {
		plan.Steps = append(plan.Steps,
			engine.PlanStep{Layer: layer, Names: []string{fmt.Sprintf("layer.%d.ffn_in", layer)}, Kernel: "norm"},
			engine.PlanStep{Layer: layer, Op: "up", Kernel: kernel})
	}
	plan.Steps = append(plan.Steps, engine.PlanStep{Layer: -1, Op: "head", Kernel: "usual", Constants: map[string]float64{"B": 2, "A": 1}})
	_, table, _ := strings.Cut(Plan(plan).String(), "constants\n")
	assert.Equal(t, `        embed     lookup
0-4     ffn_in    norm
1-2, 4  up        usual
0, 3    up        mine
        head      usual   A=1 B=2`, table)
}
