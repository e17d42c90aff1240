package chat

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
)

func TestContinuingMatchesTransformers(t *testing.T) {
	var cases []struct {
		Template string
		Messages []Message
		Want     *string
	}
	require.NoError(t, jsonfile.Read("testdata/continued.json", &cases))
	require.NotEmpty(t, cases)
	for _, c := range cases {
		template, err := New("test", map[string]string{"default": c.Template}, nil)
		require.NoError(t, err)
		for range 2 { // the messages are left as they were
			text, err := template.Render(c.Messages, map[string]any{ContinueVariable: true})
			if c.Want == nil {
				assert.ErrorContains(t, err, "continue", "%v", c)
			} else if assert.NoError(t, err, "%v", c) {
				assert.Equal(t, *c.Want, text)
			}
		}
	}
}

func TestContinuingRefusesWhatItCannotMean(t *testing.T) {
	echo := files{templateFile: "{{ messages[0].content }}<end>"}
	for want, variables := range map[string]map[string]any{
		"while add_generation_prompt starts a new one": {ContinueVariable: true, "add_generation_prompt": true},
		`is "reasoning_content", and must be`:          {ContinueVariable: "reasoning_content"},
		"is []int{1}":                                  {ContinueVariable: []int{1}},
	} {
		_, err := render(t, echo, greeting, variables)
		assert.ErrorContains(t, err, want)
	}
	text, err := render(t, echo, greeting, map[string]any{ContinueVariable: false})
	require.NoError(t, err)
	assert.Equal(t, "Hi<end>", text)
}
