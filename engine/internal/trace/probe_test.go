package trace

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// bothForms gives a list of probes alone, and within Doppler's configuration, whose other keys are not ours.
func bothForms(list string) []string {
	return []string{list, `{"runtime": {"loading": [null], "shared": {"debug": {"trace": 1, "probes": ` + list + `}}}}`}
}

func TestAProbeThatWouldReadSomethingElseIsRefused(t *testing.T) {
	for list, want := range map[string]string{
		`[{"stage": "ffn_in", "layer": [1], "dims": [0]}]`:        `[0] has the unknown field "layer", and no "layers"`,
		`[{"stage": "ffn_in", "token": -1, "dims": [0]}]`:         `unknown field "token", and no "tokens"`,
		`[{"stage": "ffn_in", "layers": [1, null], "dims": [0]}]`: `[0].layers[1] is null`,
		`[{"stage": "ffn_in", "tokens": [null], "dims": [0]}]`:    `[0].tokens[0] is null`,
		`[{"stage": "ffn_in", "dims": [null]}]`:                   `[0].dims[0] is null`,
		`[{"stage": "ffn_in", "dims": [0]}, null]`:                `[1] is null`,
		`[{"stage": "ffn_in", "dims": [0], "dims": [1]}]`:         `two values for "dims"`,
		`[]`: "there are none",
	} {
		for _, text := range bothForms(list) {
			_, err := readProbes(text, func(warning string) { t.Error(warning) })
			assert.ErrorContains(t, err, want)
		}
	}
}

func TestAnotherKeyOfAProbeGetsAWarning(t *testing.T) {
	var warnings []string
	probes, err := readProbes(`[{"stage": "ffn_in", "label": "mine", "dims": [0]}]`, func(w string) { warnings = append(warnings, w) })
	require.NoError(t, err)
	assert.Equal(t, []probe{{Stage: "ffn_in", Dims: []int{0}}}, probes)
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], `unknown field "label"; its fields are dims, id, layers`)
}

func TestAllOfDopplersProbeKeysAreRead(t *testing.T) {
	const list = `[{"id": "a", "stage": "ffn_in", "layers": null, "tokens": [-1], "dims": [2], "category": "ffn"}]`
	for _, text := range bothForms(list) {
		probes, err := readProbes(text, func(warning string) { t.Error(warning) })
		require.NoError(t, err)
		assert.Equal(t, []probe{{ID: "a", Stage: "ffn_in", Tokens: []int{-1}, Dims: []int{2}}}, probes)
	}
}
