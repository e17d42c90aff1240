package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	files, err := generate("../..")
	require.NoError(t, err)
	require.Len(t, files, 2)
	for file, want := range files {
		got, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.Equal(t, string(want), string(got), "%s is stale: run make generate", file)
		assert.NotRegexp(t, `//.*((returns|with) (an|the) error|cancel|ctx)`, string(want),
			`say that in a paragraph that starts "In a program"`)
	}
}

func TestFaultyOptionsAreRefused(t *testing.T) {
	const (
		calls = `package engine
			type Model struct{}
			func (m *Model) Names() []string { return nil }
			func (m *Model) Run(options ...Option) { within(m, "Run", options) }
		`
		fast = "\n" + `func Fast() Option { return option("Fast") }`
	)
	for text, message := range map[string]string{
		"// Fast is fast." + fast:                                      "end the doc comment of Fast",
		"// For Run and Walk." + fast:                                  `Fast is for "Walk"`,
		"// For Names." + fast:                                         `Fast is for "Names"`,
		`func Slow() Option { return option("Fast") }`:                 `Slow must give its name as "Slow"`,
		`func Slow() Option { return Option{"Fast", nil} }`:            `Slow must give its name as "Slow"`,
		`func Walk(options ...Option) { within(nil, "Run", options) }`: `Walk must give its name as "Walk"`,
		`func Walk(options ...Option) {}`:                              `Walk must give its name as "Walk"`,
	} {
		folder := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(folder, "engine.go"), []byte(calls+text), 0o644))
		engine, err := read(folder)
		require.NoError(t, err)
		_, err = readOptions(engine)
		assert.ErrorContains(t, err, message, text)
	}
}
