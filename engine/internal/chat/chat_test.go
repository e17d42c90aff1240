package chat

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type files = map[string]string

var greeting = []Message{{Role: "user", Content: "Hi"}}

func render(t *testing.T, contents files, messages []Message, variables map[string]any) (string, error) {
	folder := t.TempDir()
	for name, text := range contents {
		path := filepath.Join(folder, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	}
	template, err := Read(folder)
	if err != nil {
		return "", err
	}
	return template.Render(messages, variables)
}

func TestFindsTheTemplateWhereverItIsKept(t *testing.T) {
	const named = `{"chat_template": [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "plain"}]}`
	const tokens = "{{ bos_token }}{{ eos_token }}{{ pad_token }}{{ image_token }}"
	tools := map[string]any{"tools": []string{"weather"}}
	for _, c := range []struct {
		files     files
		variables map[string]any
		want      string
	}{
		{files{configFile: `{"chat_template": "config"}`}, nil, "config"},
		{files{configFile: `{"chat_template": "config"}`, processorFile: `{"chat_template": "processor"}`}, nil, "processor"},
		{files{configFile: `{"chat_template": "config"}`, templateFile: "\ufeffown\r\nfile\r\n"}, nil, "own\nfile"},
		{files{configFile: named}, nil, "plain"},
		{files{configFile: named}, tools, "tools"},
		{files{templateFile: "plain", toolTemplateFile: "tools"}, tools, "tools"},
		{files{templateFile: tokens, configFile: `{"bos_token": {"content": "<s>"}, "eos_token": "</s>", "pad_token": null,
			"add_bos_token": true, "extra_special_tokens": {"image_token": "<i>"}}`}, nil, "<s></s><i>"},
		{files{templateFile: tokens, tokenMapFile: `{"eos_token": {"content": "<end>"}}`}, nil, "<end>"},
		{files{templateFile: "{{ add_generation_prompt }} {{ tools }} {{ enable_thinking is defined }}"}, nil, "True None False"},
		{
			files{templateFile: "{{ add_generation_prompt }} {{ enable_thinking is false }}"},
			map[string]any{"add_generation_prompt": false, "enable_thinking": false}, "False True",
		},
	} {
		text, err := render(t, c.files, greeting, c.variables)
		require.NoError(t, err)
		assert.Equal(t, c.want, text)
	}
}

func TestMessagesLookAsTheyDoInPython(t *testing.T) {
	messages := append(greeting, Message{Role: "user", Parts: []Part{{Type: "image"}, {Type: "text"}}})
	text, err := render(t, files{templateFile: "{{ messages }}"}, messages, nil)
	require.NoError(t, err)
	assert.Equal(t, "[{'role': 'user', 'content': 'Hi'}, {'role': 'user', 'content': [{'type': 'image'}, {'type': 'text', 'text': ''}]}]", text)
}

func TestTextIsNotDroppedByATemplateOfParts(t *testing.T) {
	const ofParts = "{% for part in messages[0].content if part['type'] == 'text' %}{{ part.text }}{% endfor %}"
	text, err := render(t, files{templateFile: ofParts}, greeting, nil)
	require.NoError(t, err)
	assert.Equal(t, "Hi", text)
}

func TestErrorsNameTheCause(t *testing.T) {
	for message, contents := range map[string]files{
		"has no chat template":                    {configFile: `{"chat_template": null}`},
		"rag, but none named default":             {configFile: `{"chat_template": [{"name": "rag", "template": "x"}]}`},
		"chat_template must be a string":          {configFile: `{"chat_template": 1}`},
		"chat_template.jinja: line 2: expected":   {templateFile: "\n{{ 1 + }}"},
		"chat_template.jinja: line 1: wrong role": {templateFile: "{{ raise_exception('wrong role') }}"},
	} {
		_, err := render(t, contents, greeting, nil)
		assert.ErrorContains(t, err, message)
	}
	_, err := render(t, files{templateFile: "x"}, nil, nil)
	assert.ErrorContains(t, err, "at least one message")
	_, err = render(t, files{templateFile: "x"}, []Message{{Content: "Hi"}}, nil)
	assert.ErrorContains(t, err, "message 0 has no role")
	_, err = render(t, files{templateFile: "x"}, []Message{{Role: "user", Content: "caf\xe9"}}, nil)
	assert.ErrorContains(t, err, "message 0 is not valid UTF-8")
}
