package notebook

import (
	"encoding/xml"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// reported returns the report as it is read back, and a line for each of its tests.
func reported(t *testing.T, r *Report, ending error) (suite junitSuite, lines []string) {
	path := filepath.Join(t.TempDir(), "report.xml")
	require.NoError(t, r.WriteJUnit(path, ending))
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var report junitReport
	require.NoError(t, xml.Unmarshal(text, &report))
	for _, c := range report.Suite.Cases {
		line := c.Name
		reasons := map[string]*junitReason{"skipped": c.Skipped, "failure": c.Failure, "error": c.Error}
		for kind, reason := range reasons {
			if reason != nil {
				line += " " + kind
			}
		}
		lines = append(lines, line)
	}
	return report.Suite, lines
}

func TestARunThatKeepsGoingFailsAtTheEnd(t *testing.T) {
	n := build(t, `panic("first\nits table")`, "#skip-execution\n1", "#raises-exception\nnosuch", " ", "nosuch",
		`fmt.Print(strings.Repeat("é", 40000), "end")`)
	n.cells = slices.Insert(n.cells, 4, cell{"cell_type": "markdown", "source": "## Speed\n```sh\n# no heading\n```"})
	report := &Report{File: "gates.ipynb", Parameters: []string{"a=b=c"}}
	_, err := run(t, n, RunOptions{KeepGoing: true, Report: report})
	require.Error(t, err)
	assert.Regexp(t, "^2 cells failed:\ncell 1 failed: .*first\ncell 3 failed: .*nosuch$", err.Error())

	suite, lines := reported(t, report, err)
	assert.Equal(t,
		[]string{"cell 1 failure", "skipped cell 1 skipped", "cell 2", "cell 3: Speed failure", "cell 4: Speed"}, lines)
	assert.Equal(t, []int{5, 2, 0, 1}, []int{suite.Tests, suite.Failures, suite.Errors, suite.Skipped})
	assert.Equal(t, []junitProperty{{"a", "b=c"}}, suite.Properties.List)
	assert.Contains(t, suite.Cases[0].Failure.Text, "first\nits table")
	assert.Regexp(t, `^\[14467 bytes are left out\]\né+end$`, suite.Cases[4].Out)
}

func TestAReportTellsHowARunEnded(t *testing.T) {
	for _, test := range []struct {
		options RunOptions
		first   string
		want    []string
	}{
		{RunOptions{}, "nosuch", []string{"cell 1 failure", "cell 2 skipped"}},
		{RunOptions{AllowErrors: true}, "nosuch", []string{"cell 1 failure", "cell 2"}},
		{RunOptions{KeepGoing: true, Timeout: time.Millisecond}, "%%host\nwait",
			[]string{"cell 1 error", "cell 2 skipped"}},
	} {
		test.options.Report = &Report{}
		_, err := run(t, build(t, test.first, "1"), test.options)
		assert.Equal(t, test.options.AllowErrors, err == nil)
		_, lines := reported(t, test.options.Report, err)
		assert.Equal(t, test.want, lines)
	}
	_, lines := reported(t, &Report{}, errors.New("not a notebook"))
	assert.Equal(t, []string{"notebook error"}, lines)
}
