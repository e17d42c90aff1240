package session

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"

	"github.com/dopplernb/dopplernb/kernel/internal/link"
)

// variablesGone ends every report of a worker's death.
const variablesGone = "All variables and definitions are gone. The next cell runs in a new process: run the earlier cells again."

// witness keeps what a worker printed that may explain its death.
type witness struct {
	stderr tail
	// report is the Go runtime's dump, which is hidden from the notebook because it shows only the interpreter's frames.
	report []byte
}

func (w *witness) crashing() bool { return len(w.report) > 0 }

// causeLine matches how the Go runtime begins its last words.
var causeLine = regexp.MustCompile(`(?m)(fatal error: |^panic: |^SIG[A-Z]+: ).*`)

// explain describes the death of a worker.
func (w *witness) explain(state *os.ProcessState) *link.Failure {
	cause := state.String()
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signal() == syscall.SIGKILL {
		cause += " (most often the system ran out of memory)"
	}
	var notes []string
	if w.crashing() {
		// A fatal error's first line is printed before the runtime starts to copy its report.
		if line := causeLine.Find(w.report); line != nil {
			cause = string(line)
		} else if lines := causeLine.FindAllString(w.stderr.String(), -1); lines != nil {
			cause = lines[len(lines)-1]
		}
		if file, err := os.CreateTemp("", "dopplernb-crash-*.log"); err == nil {
			fmt.Fprintf(file, "%s\n%s", cause, w.report)
			file.Close()
			notes = append(notes, "The Go runtime's report is in "+file.Name()+".")
		}
	}
	return newFailure("WorkerDied", "the process that runs cells ended: "+cause, append(notes, variablesGone)...)
}

func newFailure(name, message string, notes ...string) *link.Failure {
	return &link.Failure{Name: name, Message: message, Traceback: append([]string{message}, notes...)}
}

// tailBytes is how much of the end of a stream a tail keeps.
const tailBytes = 2 << 10

// tail keeps the end of a stream.
type tail struct {
	data  []byte
	total int
}

func (t *tail) add(data []byte) {
	t.total += len(data)
	t.data = append(t.data, data...)
	t.data = t.data[max(0, len(t.data)-tailBytes):]
}

// String returns what was kept, from the start of a line if the beginning was lost.
func (t *tail) String() string {
	text := string(t.data)
	if _, whole, found := strings.Cut(text, "\n"); found && whole != "" && t.total > len(t.data) {
		return whole
	}
	return strings.ToValidUTF8(text, "")
}
