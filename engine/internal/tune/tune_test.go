package tune

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

func TestOnlyAGainPastTheNoiseCounts(t *testing.T) {
	type times = []time.Duration
	steady := laps{times{1000, 1000, 1000, 1000, 1000}}
	assert.True(t, laps{times{950, 951, 949, 950, 5000}}.beats(steady), "one slow round is no matter")
	assert.False(t, laps{times{990, 990, 990, 990, 990}}.beats(steady), "too little")
	assert.False(t, laps{times{700, 1100, 900, 1200, 800}}.beats(steady), "a tenth faster, but by chance")
	assert.True(t, laps{times{900, 1800, 2700, 450, 900}}.beats(laps{times{1000, 2000, 3000, 500, 1000}}), "the clock drifts")

	present := laps{steady[0], steady[0]}
	lopsided := laps{times{500, 500, 500, 500, 500}, times{1100, 1100, 1100, 1100, 1100}}
	assert.True(t, lopsided.beats(present))
	assert.True(t, lopsided.slows(present))
	assert.False(t, laps{lopsided[0], steady[0]}.slows(present))
}

func TestASearchClimbsARidge(t *testing.T) {
	// Either knob alone makes it worse.
	cost := func(c constants) float64 { return 10*math.Abs(c["A"]-c["B"]) - c["A"] }
	values := []float64{2, 3, 4, 5}
	best := constants{"A": 1, "B": 1}
	s, tried := newSpace([]shader.Knob{{Name: "A", Values: values}, {Name: "B", Values: values}}, best), map[[2]float64]bool{}
	fits := func(c constants) bool { return c["A"] < 5 }
	for wave := s.take(best, 2, fits); wave != nil; wave = s.take(best, 2, fits) {
		for _, c := range wave {
			require.False(t, tried[[2]float64{c["A"], c["B"]}])
			if tried[[2]float64{c["A"], c["B"]}] = true; cost(c) < cost(best) {
				best = c
			}
		}
	}
	require.Equal(t, constants{"A": 4, "B": 4}, best)
}

func TestResultsAgreeRowByRow(t *testing.T) {
	nan := float32(math.NaN())
	rows := func(values ...float32) map[string]webgpu.Written {
		return map[string]webgpu.Written{"y": {Values: values, Width: 2}}
	}
	assert.True(t, agree(rows(1000, 1, nan, 0), rows(1000, 1.5, nan, 0)))
	assert.False(t, agree(rows(1000, 1, 1, 1), rows(1000, 1, 1, 1.5)))
	assert.False(t, agree(rows(1, 1), rows(1, nan)))
}
