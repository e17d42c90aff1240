package shader

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const tunable = `
//! grid T
override K: u32;
override LANES: u32 = 32;
override STAGED: bool = true;
const WIDE = 8u;
@compute @workgroup_size(LANES) fn main() {}`

func TestAHeaderSaysWhatToTune(t *testing.T) {
	k, err := Parse("k", "//! tune LANES 16, 32u 64 16\r\n//! tune STAGED false true"+tunable)
	require.NoError(t, err)
	require.Equal(t, []Knob{{"LANES", []float64{16, 32, 64}, 1}, {"STAGED", []float64{0, 1}, 2}}, k.Knobs())

	for line, message := range map[string]string{
		"LANES":                            "the values to try",
		"LANES 8 many":                     `not "many"`,
		"LANES 8 NaN":                      `not "NaN"`,
		"LANES 0.5":                        "cannot be 0.5",
		"LANES" + strings.Repeat(" 1", 65): "at most 64 values",
		"STAGED 2":                         "cannot be 2",
		"K 8":                              "no override with a default",
		"WIDE 8":                           "no override with a default",
		"LANE 8":                           "no override with a default",
	} {
		_, err := Parse("k", "\n//! tune "+line+tunable)
		fault, ok := errors.AsType[*Error](err)
		require.True(t, ok, line)
		assert.Equal(t, 2, fault.Line)
		assert.Contains(t, fault.Message, message)
	}
	_, err = Parse("k", "//! tune LANES 8\n//! tune LANES 16"+tunable)
	require.ErrorContains(t, err, "has a tune line already")
}
