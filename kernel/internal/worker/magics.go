package worker

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/dopplernb/dopplernb/internal/paths"
	"github.com/dopplernb/dopplernb/kernel/display"
	"github.com/dopplernb/dopplernb/kernel/internal/link"
)

// action runs one step of a cell.
type action func(*execution, step) error

// magic is a command and its line in %help.
type magic struct {
	name, arguments, summary string
	run                      action
}

func (w *worker) magics() []magic {
	magics := []magic{
		{"!", "COMMAND", "run a shell command; the cell fails if it does", (*execution).shell},
		{"%cd", "[FOLDER]", "change the working folder, or show it", (*execution).changeDirectory},
		{"%env", "[NAME[=VALUE]]", "list, show or set environment variables", (*execution).environment},
		{"%help", "[NAME]", "show this list, or the documentation of a Go name", (*execution).help},
		{"%main", "[ARGUMENTS]", "the same as %%", (*execution).beginMain},
		{"%output", "[CELL] [> FILE]", "show a recent cell's output again, or save all its text", (*execution).output},
		{"%reset", "", "drop every variable and definition, and free what they held", (*execution).reset},
		{"%time", "STATEMENT", "run one Go statement and show how long it took", (*execution).timeStatement},
		{"%vars", "", "list the variables with their types and values", (*execution).variables},
		{"%%", "[ARGUMENTS]", "as in gonb: parse these flags, and go on with the statements below", (*execution).beginMain},
		{"%%bash", "", "run the rest of the cell with bash", script("bash")},
		{"%%sh", "", "run the rest of the cell with /bin/sh", script("/bin/sh")},
		{"%%time", "", "show how long the whole cell took", (*execution).timeCell},
	}
	for _, added := range w.extension.Magics {
		magics = append(magics, magic{"%%" + added.Name, added.Arguments, added.Summary, func(e *execution, s step) error {
			return added.Run(s.arguments, e.Text[s.codeStart:s.end])
		}})
	}
	return magics
}

// resolve finds what runs a step.
func (e *execution) resolve(s step, first bool) (action, error) {
	if s.command == "" {
		return (*execution).runGo, nil
	}
	magics := e.magics()
	index := slices.IndexFunc(magics, func(m magic) bool { return m.name == s.command })
	switch {
	case index < 0:
		return nil, fmt.Errorf("there is no command %s; %%help lists them", s.command)
	case s.isCellMagic() && !first:
		return nil, fmt.Errorf("%s must be the first line of its cell", s.command)
	case magics[index].arguments == "" && s.arguments != "":
		return nil, fmt.Errorf("%s takes no arguments, but has %q", s.command, s.arguments)
	}
	return magics[index].run, nil
}

// shellGrace is how long a shell that ignores Stop's SIGINT may go on.
const shellGrace = 500 * time.Millisecond

// command prepares a program that prints to the cell, and ends with it.
func (e *execution) command(name string, arguments ...string) *exec.Cmd {
	command := exec.CommandContext(e.context, name, arguments...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	command.Cancel, command.WaitDelay = nil, shellGrace
	return command
}

func (e *execution) shell(s step) error {
	command := e.command("/bin/sh", "-c", s.arguments)
	err := command.Run()
	if err == nil {
		return nil
	}
	const notFound = 127
	if command.ProcessState.ExitCode() == notFound {
		return fmt.Errorf("the command was not found; if you meant Go's ! operator, write (!%s)", s.arguments)
	}
	return fmt.Errorf("the command failed: %w", err)
}

func (*execution) changeDirectory(s step) error {
	if target := unquote(s.arguments); target != "" {
		if err := os.Chdir(paths.ExpandHome(target)); err != nil {
			return err
		}
	}
	directory, err := os.Getwd()
	if err == nil {
		fmt.Println(directory)
	}
	return err
}

// output asks the supervisor, which has what cells showed even after this process is replaced.
func (e *execution) output(s step) (err error) {
	replay := link.Event{Kind: link.Replay}
	number, file, saves := strings.Cut(s.arguments, ">")
	number, file = strings.TrimSpace(number), strings.TrimSpace(file)
	if number != "" {
		if replay.Count, err = strconv.Atoi(strings.Trim(number, "[]")); err != nil || replay.Count < 1 {
			return fmt.Errorf("%q is not a cell's number: write %%output, %%output 7 or %%output 7 > log.txt", number)
		}
	}
	if saves {
		if unquote(file) == "" || file[0] == '>' {
			return errors.New("one > and a file's name are needed: write %output 7 > log.txt")
		}
		if replay.File, err = filepath.Abs(paths.ExpandHome(unquote(file))); err != nil {
			return err
		}
	}
	return e.send(replay)
}

// secret matches the variables that a listing would leak into a shared notebook: by their name, or by a URL that has a user's part.
var secret = regexp.MustCompile(`(?i)^[^=]*(token|secret|key|passw|credential|auth)|://[^/\s]*@`)

func (*execution) environment(s step) error {
	if s.arguments == "" {
		for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
			if name, _, _ := strings.Cut(entry, "="); secret.MatchString(entry) {
				entry = name + "=<hidden>"
			}
			fmt.Println(entry)
		}
		return nil
	}
	// IPython takes `%env NAME VALUE` too, and people type it.
	if cut := strings.IndexAny(s.arguments, "= \t"); cut >= 0 {
		if cut == 0 {
			return errors.New("the name is missing: write %env NAME=VALUE")
		}
		value := strings.TrimPrefix(strings.TrimSpace(s.arguments[cut:]), "=")
		return os.Setenv(s.arguments[:cut], unquote(strings.TrimSpace(value)))
	}
	value, isSet := os.LookupEnv(s.arguments)
	if !isSet {
		return fmt.Errorf("%s is not set", s.arguments)
	}
	fmt.Println(value)
	return nil
}

func unquote(text string) string {
	if unquoted, err := strconv.Unquote(text); err == nil {
		return unquoted
	}
	if len(text) >= 2 && text[0] == '\'' && text[len(text)-1] == '\'' {
		return text[1 : len(text)-1]
	}
	return text
}

func (e *execution) help(s step) error {
	if s.arguments != "" {
		name := strings.TrimSuffix(s.arguments, "()")
		text, found := e.commandHelp(name)
		if !found {
			text, found = e.cells.Inspect(name, len(name))
		}
		if !found {
			return fmt.Errorf("nothing is known about %s: write a name as cells do, such as strings.Builder.Len", name)
		}
		e.done.Reply["payload"] = []any{map[string]any{"source": "page", "start": 0, "data": display.Text(text).Data}}
		return nil
	}
	var rows [][]string
	for _, m := range e.magics() {
		rows = append(rows, []string{m.usage(), m.summary})
	}
	fmt.Print("A cell is Go: imports, declarations and statements in any order. Its last expression is shown.\n",
		"Tab completes a name, and Shift-Tab shows its documentation. These lines are commands:\n\n", table(rows))
	return nil
}

func (w *worker) commandHelp(name string) (text string, found bool) {
	for _, m := range w.magics() {
		if m.name == name {
			return m.usage() + "\n\n" + m.summary, true
		}
	}
	return "", false
}

func (m magic) usage() string {
	if m.name == "!" {
		return m.name + m.arguments
	}
	return strings.TrimSpace(m.name + " " + m.arguments)
}

// reset has the supervisor replace this process, since nothing less frees all that cells can hold.
func (e *execution) reset(s step) error {
	e.done.Reset, e.done.Remainder = true, blank(e.Text[:s.end])+e.Text[s.end:]
	return nil
}

func (e *execution) variables(step) error {
	rows := [][]string{{"Name", "Type", "Value"}}
	for _, variable := range e.cells.Vars() {
		rows = append(rows, []string{variable.Name, variable.Type, strings.Join(strings.Fields(variable.Value), " ")})
	}
	if len(rows) == 1 {
		rows = [][]string{{"There are no variables."}}
	}
	fmt.Print(table(rows))
	return nil
}

func table(rows [][]string) string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	columns.Flush()
	return text.String()
}

func (e *execution) timeStatement(s step) error {
	if s.arguments == "" {
		return errors.New("%time needs a statement on its line; %%time times a whole cell")
	}
	defer startStopwatch()()
	return e.runGo(s)
}

func (e *execution) timeCell(step) error {
	e.deferred = append(e.deferred, startStopwatch())
	return nil
}

// startStopwatch returns a function that prints the time since the call.
func startStopwatch() func() {
	wall, processor := time.Now(), processorTime()
	return func() {
		fmt.Printf("Wall time %v, CPU time %v\n", threeDigits(time.Since(wall)), threeDigits(processorTime()-processor))
	}
}

// processorTime counts all threads of this process.
func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on wrong arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func threeDigits(duration time.Duration) time.Duration {
	unit := time.Duration(1)
	for duration/unit >= 1000 {
		unit *= 10
	}
	return duration.Round(min(unit, time.Second))
}
