// Package contract is the test suite that every backend, and every kernel of one, has to pass.
//
// A Case is a small graph and a script of batches. Check plays it on a device and on the oracle, which is plain
// float64 code that shares nothing with any backend, and compares all that reaches the host. Behaviour tests the rest
// of what package backend promises. With DOPPLERNB_TEST_FULL=1 there are more sizes, and those of real models.
package contract

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Tolerances are relative to the largest value in the same row of the oracle's tensor. A picture counts as one row.
const (
	exact           = 1e-4
	halfCache       = 5e-3
	halfFactors     = 5e-3
	halfActivations = 1e-2
)

// Options says how a device runs the cases.
type Options struct {
	HalfCache       bool // caches are f16, which loosens the check of whatever is computed from one
	HalfActivations bool // activations are f16, which loosens every check
	// Ran, if set, receives the steps of each batch, so that a test can tell which kernels were checked.
	Ran func(steps []backend.Step)
}

// Cases lists the suite. Graphs and weights are made when they are first needed, and are the same on every call.
func Cases() []*Case {
	full := os.Getenv("DOPPLERNB_TEST_FULL") == "1"
	return slices.Concat(
		linearCases(full), rowCases(full), attentionCases(full), familyCases(full), primitiveCases(), laneCases(),
		fusionCases(), modelCases(full), pictureCases(full),
	)
}

// Run checks each case as a subtest, and that it leaves nothing allocated. Nothing else may use the device meanwhile.
func Run(t *testing.T, device backend.Device, cases []*Case, options Options) {
	require.NotEmpty(t, cases)
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			before := device.Allocated()
			require.NoError(t, c.Check(t.Context(), device, options))
			require.Equal(t, before, device.Allocated(), "bytes allocated once every plan and session is closed")
		})
	}
}

// Check plays the case on a device, and returns the first difference from the oracle.
func (c *Case) Check(ctx context.Context, device backend.Device, options Options) error {
	want, err := c.expected()
	if err != nil {
		return fmt.Errorf("oracle: %w", err)
	}
	got, err := c.play(ctx, device, options)
	if err != nil {
		return err
	}
	return got.compare(want, options)
}

// transcript is all that a script brings to the host. A backend may interleave the two lists as it likes.
type transcript struct {
	edited, observed []record
}

// record is one tensor that reached the host.
type record struct {
	label  string
	data   []float32
	width  int  // of a row
	cached bool // it was read from a cache, or computed from one
	// rounded says that the device had by then run a step whose products round their factors to f16.
	rounded bool
}

func (got *transcript) compare(want *transcript, options Options) error {
	if len(want.observed) == 0 {
		return errors.New("the case keeps nothing")
	}
	gotAll, wantAll := slices.Concat(got.observed, got.edited), slices.Concat(want.observed, want.edited)
	for i, expected := range wantAll {
		if i == len(gotAll) || gotAll[i].label != expected.label {
			return fmt.Errorf("%s did not reach the host in its turn", expected.label)
		}
		if err := expected.compare(gotAll[i].data, gotAll[i].rounded, options); err != nil {
			return fmt.Errorf("%s: %w", expected.label, err)
		}
	}
	if len(gotAll) > len(wantAll) {
		return fmt.Errorf("%s reached the host, and should not have", gotAll[len(wantAll)].label)
	}
	return nil
}

func (want record) compare(got []float32, rounded bool, options Options) error {
	tolerance := exact
	if options.HalfActivations {
		tolerance = halfActivations
	} else if rounded {
		tolerance = halfFactors
	} else if options.HalfCache && want.cached {
		tolerance = halfCache
	}
	if len(got) != len(want.data) {
		return fmt.Errorf("got %d values, want %d", len(got), len(want.data))
	}
	for start := 0; start < len(got); start += want.width {
		row := want.data[start:][:want.width]
		limit := tolerance * magnitude(row)
		for i, expected := range row {
			if value := got[start+i]; value != expected && !(math.Abs(float64(value)-float64(expected)) <= limit) {
				return fmt.Errorf("row %d, value %d of %d: got %g, want %g within %.2g", start/want.width, i, want.width, value, expected, limit)
			}
		}
	}
	return nil
}

// magnitude is the largest finite value of a row. A very short row can be small by chance,
// though its rounding errors are not, so it counts as no less than the inputs, which are about one.
func magnitude(row []float32) float64 {
	var largest float64
	if len(row) < 8 {
		largest = 1
	}
	for _, value := range row {
		if size := math.Abs(float64(value)); size > largest && !math.IsInf(size, 0) {
			largest = size
		}
	}
	return largest
}

// readsCache reports whether a node's value depends on a cache.
func readsCache(program *graph.Program, node *graph.Node) bool {
	cached := map[*graph.Node]bool{}
	for _, n := range program.Nodes {
		_, appends := n.Op.(graph.Append)
		cached[n] = appends || slices.ContainsFunc(n.Inputs, func(input *graph.Node) bool { return cached[input] })
	}
	return cached[node]
}
