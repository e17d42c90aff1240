package notebook

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/dopplernb/dopplernb/internal/atomicfile"
	"github.com/dopplernb/dopplernb/kernel/display"
)

// The elements of a JUnit report, as Ant began them and CI servers read them.
type (
	junitReport struct {
		XMLName xml.Name   `xml:"testsuites"`
		Suite   junitSuite `xml:"testsuite"`
	}
	junitSuite struct {
		Name       string           `xml:"name,attr"`
		Tests      int              `xml:"tests,attr"`
		Failures   int              `xml:"failures,attr"`
		Errors     int              `xml:"errors,attr"`
		Skipped    int              `xml:"skipped,attr"`
		Time       string           `xml:"time,attr"`
		Timestamp  string           `xml:"timestamp,attr"`
		Properties *junitProperties `xml:"properties"`
		Cases      []junitCase      `xml:"testcase"`
	}
	junitProperties struct {
		List []junitProperty `xml:"property"`
	}
	junitProperty struct {
		Name  string `xml:"name,attr"`
		Value string `xml:"value,attr"`
	}
	junitCase struct {
		Name    string       `xml:"name,attr"`
		Class   string       `xml:"classname,attr"`
		Time    string       `xml:"time,attr"`
		Skipped *junitReason `xml:"skipped"`
		Failure *junitReason `xml:"failure"`
		Error   *junitReason `xml:"error"`
		Out     string       `xml:"system-out,omitempty"`
		Err     string       `xml:"system-err,omitempty"`
	}
	junitReason struct {
		Message string `xml:"message,attr"`
		Type    string `xml:"type,attr,omitempty"`
		Text    string `xml:",chardata"`
	}
)

// WriteJUnit replaces a file with the report of a run that ended with an error, or with nil.
func (r *Report) WriteJUnit(path string, ending error) error {
	suite := junitSuite{Name: r.File, Time: seconds(time.Since(r.Started))}
	suite.Timestamp = r.Started.UTC().Format("2006-01-02T15:04:05")
	var properties []junitProperty
	for _, parameter := range r.Parameters {
		name, value, _ := strings.Cut(parameter, "=")
		properties = append(properties, junitProperty{name, value})
	}
	if properties != nil {
		suite.Properties = &junitProperties{properties}
	}
	for _, one := range r.results {
		if one.outcome != noCode {
			suite.add(one.junit())
		}
	}
	if _, inCell := errors.AsType[cellError](ending); ending != nil && !inCell {
		suite.add(junitCase{Name: "notebook", Time: seconds(0), Error: &junitReason{Message: ending.Error()}})
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		text, err := xml.MarshalIndent(junitReport{Suite: suite}, "", "  ")
		fmt.Fprintf(w, "%s%s\n", xml.Header, text)
		return err
	})
}

func (s *junitSuite) add(c junitCase) {
	c.Class = strings.TrimSuffix(s.Name, ".ipynb") // servers take what follows a dot for the class
	s.Cases = append(s.Cases, c)
	s.Tests++
	switch {
	case c.Failure != nil:
		s.Failures++
	case c.Error != nil:
		s.Errors++
	case c.Skipped != nil:
		s.Skipped++
	}
}

func (r result) junit() junitCase {
	var out, errs []string
	for _, o := range r.outputs {
		switch text := o.form(display.MIMEText); {
		case o.Stream == "stderr":
			errs = append(append(errs, o.Text), o.later...)
		case o.Type == "stream":
			out = append(append(out, o.Text), o.later...)
		case text != "":
			out = append(out, strings.TrimSuffix(text, "\n")+"\n")
		}
	}
	c := junitCase{Name: r.name, Time: seconds(r.took), Out: tail(out), Err: tail(errs)}
	reason := &junitReason{Message: r.summary}
	if r.failure != nil {
		reason.Type, reason.Text = r.failure.Name, plain(strings.Join(r.failure.Traceback, "\n"))
	}
	switch r.outcome {
	case unreached:
		c.Skipped = &junitReason{Message: "the run ended before this cell"}
	case skipped:
		c.Skipped = &junitReason{Message: "it is tagged " + skipTag}
	case failed:
		c.Failure = reason
	case stopped:
		c.Error = reason
	}
	return c
}

// mostText bounds a cell's text in a report, since servers refuse large ones.
const mostText = 64 << 10

func tail(pieces []string) string {
	text := strings.Join(pieces, "")
	if extra := len(text) - mostText; extra > 0 {
		text = fmt.Sprintf("[%d bytes are left out]\n%s", extra, strings.ToValidUTF8(text[extra:], ""))
	}
	return plain(text)
}

var ansiStyle = regexp.MustCompile("\x1b\\[[0-9;]*m")

// plain drops colours, whose escapes XML cannot hold.
func plain(text string) string { return ansiStyle.ReplaceAllString(text, "") }

func seconds(d time.Duration) string { return fmt.Sprintf("%.3f", d.Seconds()) }
