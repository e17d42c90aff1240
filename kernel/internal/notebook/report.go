package notebook

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/dopplernb/dopplernb/kernel/internal/link"
)

// Report is what became of each cell in a run.
type Report struct {
	File       string
	Parameters []string // each as name=value
	Started    time.Time

	results []result // one for each cell, of whatever type
}

type outcome int

const (
	noCode outcome = iota
	unreached
	skipped
	passed
	failed
	stopped
)

type result struct {
	name    string
	outcome outcome
	took    time.Duration
	outputs []*output
	failure *link.Failure
	summary string // of why it failed or was stopped
}

var markdownHeading = regexp.MustCompile(`^#{1,6}\s+(.*\S)`)

// results names the cells as the console will number them, so that one has the same name whether it is reached or not.
func (n *Notebook) results() []result {
	results := make([]result, len(n.cells))
	count, skips, section := 0, 0, ""
	for index, c := range n.cells {
		switch {
		case c["cell_type"] == "markdown":
			if heading := lastHeading(c.source()); heading != "" {
				section = ": " + heading
			}
		case c.hasCode() && c.hasTag(skipTag):
			skips++
			results[index] = result{name: fmt.Sprint("skipped cell ", skips, section), outcome: skipped}
		case c.hasCode():
			count++
			results[index] = result{name: fmt.Sprint("cell ", count, section), outcome: unreached}
		}
	}
	return results
}

func lastHeading(markdown string) (heading string) {
	fenced := false
	for line := range strings.Lines(markdown) {
		if strings.HasPrefix(line, "```") {
			fenced = !fenced
		}
		if found := markdownHeading.FindStringSubmatch(line); found != nil && !fenced {
			heading = found[1]
		}
	}
	return heading
}
