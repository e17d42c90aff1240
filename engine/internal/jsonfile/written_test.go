package jsonfile

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type written struct {
	KVDtype string `json:"kvDtype,omitempty"`
	Steps   []*struct {
		Layers    []int
		Constants map[string]any
	}
}

func TestSlipsAreRefusedByName(t *testing.T) {
	for text, want := range map[string]string{
		`{"steps": [{}, {"layer": [1]}]}`:              `steps[1] has the unknown field "layer", and no "layers"`,
		`{"kv_dtype": "f16"}`:                          `the top level has the unknown field "kv_dtype", and no "kvDtype"`,
		`{"cache": "f16"}`:                             `the top level has the unknown field "cache"; its fields are kvDtype, steps`,
		`{"": 1}`:                                      `the top level has the unknown field ""; its fields are kvDtype, steps`,
		`{"steps": [{"layers": [1, null]}]}`:           `steps[0].layers[1] is null`,
		`{"steps": [ null ]}`:                          `steps[0] is null`,
		`{"steps": [{"layers": [1], "Layers": [2]}]}`:  `steps[0] has two values for "layers"`,
		`{"steps": [{"constants": {"A": 1, "A": 2}}]}`: `steps[0].constants has two values for "A"`,
	} {
		assert.EqualError(t, DecodeStrictly([]byte(text), &written{}), want)
	}
}

func TestWhatIsHarmlessIsLetThrough(t *testing.T) {
	var got written
	require.NoError(t, DecodeStrictly([]byte("\ufeff\r\n"+`{"KVDTYPE": "f16", "kvDtype": "f16", "$schema": 1, "theirs": [null],
		"steps": [{"layers": null, "comment": "a", "comment": "b", "constants": {"A": 1, "a": 2}}]}`), &got, "theirs"))
	assert.Equal(t, "f16", got.KVDtype)
	assert.Nil(t, got.Steps[0].Layers)
}

func FuzzDecodeWritten(f *testing.F) {
	f.Add([]byte(`{"kv_dtype": "f16", "steps": [{"layers": [1, null], "constants": {"A": 1}}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var strict, plain written
		if _, err := DecodeWritten(data, &strict); err == nil {
			require.NoError(t, Decode(data, &plain))
			require.Equal(t, plain, strict)
			for _, step := range strict.Steps {
				require.NotNil(t, step)
			}
		}
	})
}
