package engine

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/internal/gputest"
)

// inNewProcess is like gputest.OnCurrent, for a test that needs a process which has yet to take a runtime.
func inNewProcess(t *testing.T) bool {
	if os.Getenv("DOPPLERNB_TEST_NEW_PROCESS") == "" {
		gputest.Rerun(t, "DOPPLERNB_TEST_NEW_PROCESS=1")
		return false
	}
	return true
}

func unsetRuntime(t *testing.T) {
	for _, name := range []string{"DOPPLERNB_RUNTIME", "DOPPLERNB_RUNTIME_LIBRARY", "DOPPLERNB_BACKEND"} {
		t.Setenv(name, "")
	}
}

func TestAModelRunsOnTheCurrentRuntime(t *testing.T) {
	if !gputest.OnCurrent(t) {
		return
	}
	need(t, errorOf(FindDevice("webgpu")))
	m := onExact.load(t, fixture("llama"))
	assert.Equal(t, "current", m.Device().Runtime)
	want := reference(fixture("llama"))
	requireNear(t, want["logits"], forced(t.Context(), m, ints(want["tokens"]), 20), onExact.tolerance)
}

func TestAProgramNamesTheLibrary(t *testing.T) {
	if !inNewProcess(t) {
		return
	}
	library := gputest.Library(t)
	unsetRuntime(t)
	assert.ErrorContains(t, UseRuntimeLibrary(""), "empty")
	assert.ErrorContains(t, UseRuntimeLibrary(filepath.Base(library)), "absolute path")
	assert.ErrorContains(t, UseRuntimeLibrary(must(filepath.Abs("runtime.go"))), "does not load")
	require.NoError(t, UseRuntimeLibrary(library))
	found := must(FindRuntime())
	assert.Equal(t, []string{"current", library, ""}, []string{found.Name, found.Library, found.WhyLinked})
	assert.NoError(t, UseRuntimeLibrary(library))
	assert.ErrorContains(t, UseRuntimeLibrary(library+".2"), "already taken the current WebGPU runtime")
}

func TestLoadTellsOfARuntimeThatCannotBeHad(t *testing.T) {
	if !inNewProcess(t) {
		return
	}
	unsetRuntime(t)
	t.Setenv("DOPPLERNB_RUNTIME_LIBRARY", must(filepath.Abs("runtime.go")))
	for forced, says := range map[string]string{"newest": "use linked or current", "current": "does not load"} {
		t.Setenv("DOPPLERNB_RUNTIME", forced)
		assert.ErrorContains(t, errorOf(Load(t.Context(), fixture("llama"))), says)
	}

	t.Setenv("DOPPLERNB_RUNTIME", "")
	need(t, errorOf(FindDevice("webgpu")))
	var warnings []string
	warn := OnWarning(func(message string) { warnings = append(warnings, message) })
	onCPU.load(t, fixture("llama"), warn)
	assert.Empty(t, warnings)
	m := onFast.load(t, fixture("llama"), warn)
	assert.Equal(t, "linked", m.Device().Runtime)
	must(m.With(t.Context(), Path("exact")))
	require.Len(t, warnings, 1)
	assert.Regexp(t, "the linked WebGPU runtime is used, because .*runtime.go does not load", warnings[0])
}
