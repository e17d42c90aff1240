package tune

import (
	"math"
	"slices"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu"
	"github.com/dopplernb/dopplernb/engine/internal/compare"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// laps is a candidate's time in each round of a race, at each load.
type laps [][]time.Duration

// leastNoise is what a steady clock still does not show: the step's place in a model, and another day's temperature.
const leastNoise = 0.02

// difference is the logarithm of the ratio of two times. Within noise of zero it means nothing.
type difference struct{ log, noise float64 }

// differ compares two candidates round by round, which cancels a drift in the device's speed.
func differ(a, b []time.Duration) difference {
	logs := make([]float64, len(a))
	for i := range logs {
		logs[i] = math.Log(float64(a[i]) / float64(b[i]))
	}
	d := difference{log: median(logs)}
	for i := range logs {
		logs[i] = math.Abs(logs[i] - d.log)
	}
	// Three standard errors of a median, from the median deviation, as for normal noise.
	const spread = 3 * 1.253 * 1.483
	d.noise = spread * median(logs) / math.Sqrt(float64(len(logs)))
	return d
}

func median[T float64 | time.Duration](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// against is the mean difference over the loads.
func (a laps) against(b laps) difference {
	var mean difference
	for load := range a {
		d := differ(a[load], b[load])
		mean.log += d.log / float64(len(a))
		mean.noise = math.Hypot(mean.noise, d.noise/float64(len(a)))
	}
	return mean
}

// beats reports whether a is faster than b by more than the noise.
func (a laps) beats(b laps) bool {
	d := a.against(b)
	return d.log < -max(d.noise, leastNoise)
}

// promises reports whether a may be faster than b, by its usual rounds or by its best, which nothing disturbed.
func (a laps) promises(b laps) bool {
	best := 0.0
	for load := range a {
		best += math.Log(float64(slices.Min(a[load]))/float64(slices.Min(b[load]))) / float64(len(a))
	}
	return min(best, a.against(b).log) < -leastNoise
}

// slows reports whether a seems slower than b at any load. Noise does not excuse it.
func (a laps) slows(b laps) bool {
	for load := range a {
		if differ(a[load], b[load]).log > leastNoise {
			return true
		}
	}
	return false
}

// typical is the geometric mean over the loads.
func (a laps) typical() time.Duration {
	sum := 0.0
	for _, times := range a {
		sum += math.Log(float64(median(times)))
	}
	return time.Duration(math.Exp(sum / float64(len(a))))
}

// agree reports whether two launches wrote the same, but for the order of their sums.
func agree(want, got map[string]webgpu.Written) bool {
	for name, w := range want {
		tolerance := compare.FloatTolerance
		if w.Halves {
			tolerance += 1.0 / 1024 // the two may round to neighbouring values
		}
		for start := 0; start < len(w.Values); start += w.Width {
			wanted, given := w.Values[start:][:w.Width], got[name].Values[start:][:w.Width]
			if !slices.EqualFunc(wanted, given, identical) && !(runner.RowError(graph.Shape{w.Width}, wanted, given) <= tolerance) {
				return false
			}
		}
	}
	return true
}

// identical holds of the slots of a cache that nothing has written, whatever lies there.
func identical(a, b float32) bool { return math.Float32bits(a) == math.Float32bits(b) }
