package gpu

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/internal/gputest"
)

func fileOf(t *testing.T, content []byte) string {
	file := filepath.Join(t.TempDir(), libraryName())
	require.NoError(t, os.WriteFile(file, content, 0o600))
	return file
}

func libraryOf(t *testing.T, source string) string {
	file := filepath.Join(t.TempDir(), libraryName())
	compiler := exec.Command("cc", "-shared", "-fPIC", "-x", "c", "-o", file, "-", "-ldl")
	compiler.Stdin = strings.NewReader(source)
	output, err := compiler.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return file
}

func TestABrokenLibraryGivesTheLinkedRuntimeUnlessTheOtherIsForced(t *testing.T) {
	sound, err := os.ReadFile(gputest.Library(t))
	require.NoError(t, err)
	// A sound library lies in the working folder, where a relative name would find it.
	t.Chdir(filepath.Dir(fileOf(t, sound)))
	for file, says := range map[string]string{
		fileOf(t, []byte("<html>Not found</html>")): "does not load",
		fileOf(t, nil):                  "does not load",
		fileOf(t, sound[:len(sound)/2]): "is cut short|does not load",
		t.TempDir():                     "is not a file",
		libraryOf(t, "int other(void) { return 1; }"):                    "is not dopplernb's",
		libraryOf(t, "int dopplernb_wgpu_version(void) { return 999; }"): "is of version 999, and this program needs 1",
		libraryOf(t, "int dopplernb_wgpu_version(void) { return 1; }"):   "lacks the call adapters",
		libraryName():        "not named by an absolute path",
		"./" + libraryName(): "not named by an absolute path",
	} {
		choice, err := choose("", place{file: file})
		require.NoError(t, err)
		assert.Equal(t, Linked, choice.Runtime)
		assert.Len(t, choice.Adapters, len(linkedAdapters()))
		assert.True(t, choice.Unexpected, says)
		assert.Regexp(t, says, choice.WhyLinked)
		assert.Contains(t, choice.WhyLinked, file)

		_, err = choose(Current, place{file: file})
		require.Error(t, err)
		assert.Regexp(t, says, err.Error())
	}
}

func TestAMissingLibraryIsUnexpectedOnlyIfItWasNamed(t *testing.T) {
	file := filepath.Join(t.TempDir(), libraryName())
	for _, named := range []bool{false, true} {
		choice, err := choose("", place{file: file, named: named})
		require.NoError(t, err)
		assert.Equal(t, Linked, choice.Runtime)
		assert.Equal(t, named, choice.Unexpected)
		assert.Regexp(t, "there is no runtime library at .*make library", choice.WhyLinked)
	}
	_, err := choose(Current, place{file: file})
	assert.ErrorContains(t, err, "DOPPLERNB_RUNTIME is current, but there is no runtime library at "+file)
}

func TestASoundLibraryIsTakenUnlessTheOtherIsForced(t *testing.T) {
	library := place{file: gputest.Library(t)}
	for forced, want := range map[string]string{"": Current, Current: Current, Linked: Linked} {
		choice, err := choose(forced, library)
		require.NoError(t, err)
		assert.Equal(t, want, choice.Runtime)
		assert.False(t, choice.Unexpected)
	}
	_, err := choose("Current", library)
	assert.ErrorContains(t, err, `DOPPLERNB_RUNTIME is "Current": use linked or current`)
}

func TestTheVariableComesBeforeTheProgramsNameAndThatBeforeItsFolder(t *testing.T) {
	t.Setenv(LibraryVariable, "/from/variable")
	assert.Equal(t, place{file: "/from/variable", named: true}, findLibrary("/from/program"))
	t.Setenv(LibraryVariable, "")
	assert.Equal(t, place{file: "/from/program", named: true}, findLibrary("/from/program"))
	folder, err := filepath.EvalSymlinks(filepath.Dir(os.Args[0]))
	require.NoError(t, err)
	folder, err = filepath.Abs(folder)
	require.NoError(t, err)
	assert.Equal(t, place{file: filepath.Join(folder, libraryName())}, findLibrary(""))
}

func TestTheRuntimeThatFindsTheGPUWins(t *testing.T) {
	software, both := []Adapter{{}}, []Adapter{{Hardware: true}, {}}
	for _, c := range []struct {
		these, others []Adapter
		lacks         bool
	}{
		{software, both, true},
		{nil, software, true},
		{software, software, false},
		{both, both, false},
		{nil, nil, false},
	} {
		assert.Equal(t, c.lacks, lacksBest(c.these, func() []Adapter { return c.others }), "%+v", c)
	}
}
