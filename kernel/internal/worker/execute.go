package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/kernel/extension"
	"github.com/dopplernb/dopplernb/kernel/internal/cell"
	"github.com/dopplernb/dopplernb/kernel/internal/link"
)

// execution is one run of a cell.
type execution struct {
	*worker
	*job
	// done is the event that will end it.
	done link.Event
	// deferred runs after the last step.
	deferred []func()
}

func (w *worker) execute(running *job) link.Event {
	before := surroundings()
	w.mendOutputs() // a goroutine may have closed them since the last cell
	w.mendInput()
	w.stdin.reset()
	go w.promptForReads(w.stdin, running)
	defer w.wakeWhenStopped(running)()

	e := &execution{worker: w, job: running, done: link.Event{Reply: map[string]any{}}}
	w.showResult = func(value any) { w.show(link.Result, "", value) }
	e.done.Failure = e.runSteps()
	for _, finish := range e.deferred {
		finish()
	}
	if e.done.Failure == nil && !e.done.Reset {
		e.evaluateExpressions()
	}
	if after := surroundings(); after.Directory != before.Directory || !slices.Equal(after.Environment, before.Environment) {
		e.done.Surroundings = &after
	}
	return e.done
}

func surroundings() link.Surroundings {
	directory, _ := os.Getwd() // none, if it was removed
	return link.Surroundings{Directory: directory, Environment: os.Environ()}
}

func (e *execution) runSteps() *link.Failure {
	steps := split(e.Text)
	// A misspelt command fails the cell before any of it has run.
	actions := make([]action, len(steps))
	for index, next := range steps {
		var err error
		if actions[index], err = e.resolve(next, index == 0); err != nil {
			return e.describe(next, err)
		}
	}
	for index, next := range steps {
		err := e.attempt(actions[index], next)
		e.mendOutputs()
		if err == nil {
			err = e.context.Err()
		}
		if err != nil {
			e.done.Reset = false
			return e.describe(next, err)
		}
		if e.done.Reset {
			break
		}
	}
	return nil
}

// attempt keeps a fault in a magic from costing the user's variables.
func (e *execution) attempt(act action, next step) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			if err, _ = cause.(error); err == nil {
				err = fmt.Errorf("%v", cause)
			}
		}
	}()
	return act(e, next)
}

func (e *execution) runGo(next step) error {
	return e.cells.Run(e.context, e.Count, next.code(e.Text))
}

// describe turns the error of a step into the failure of its cell, in the manner of Go's errors.
func (e *execution) describe(failed step, err error) *link.Failure {
	name, message := cell.Failure, err.Error()
	line, column := failed.line(e.Text), 0
	var fromGo *cell.Error
	var inBody *extension.LineError
	switch {
	case errors.Is(context.Cause(e.context), errNoInput):
		message = errNoInput.Error()
		return &link.Failure{Name: name, Message: message, Traceback: []string{message}}
	case errors.As(err, &fromGo):
		return &link.Failure{Name: fromGo.Name, Message: fromGo.Message, Traceback: fromGo.Traceback}
	case e.context.Err() != nil:
		return &link.Failure{Name: cell.Interrupted, Message: "interrupted", Traceback: []string{"interrupted"}}
	case errors.As(err, &inBody):
		name, message = cell.CompileError, inBody.Message
		line, column = line+inBody.Line, inBody.Column
	}
	message = fmt.Sprintf("cell %d, line %d: %s", e.Count, line, message)
	return &link.Failure{Name: name, Message: message, Traceback: append([]string{message}, quote(e.Text, line, column)...)}
}

// quote shows a line of a cell, with a mark under the column if that is known.
func quote(source string, line, column int) []string {
	const indent = "    "
	lines := strings.Split(source, "\n")
	if line < 1 || line > len(lines) {
		return nil
	}
	text := []rune(strings.TrimSuffix(lines[line-1], "\r"))
	if column < 1 || column > len(text)+1 {
		return []string{indent + string(text)}
	}
	return []string{indent + string(text), indent + notTab.ReplaceAllString(string(text[:column-1]), " ") + "^"}
}

var notTab = regexp.MustCompile(`[^\t]`)

// evaluateExpressions answers the request's user_expressions, which front ends use to watch values.
func (e *execution) evaluateExpressions() {
	results := map[string]any{}
	for name, expression := range e.Expressions {
		result := map[string]any{"status": "ok", "data": map[string]any{}, "metadata": map[string]any{}}
		e.showResult = func(value any) {
			shown := encode(e.render(value))
			result["data"], result["metadata"] = shown.Data, shown.Metadata
		}
		if err := e.cells.Run(e.context, e.Count, expression); err != nil {
			failure := e.describe(step{}, err)
			results[name] = map[string]any{"status": "error", "ename": failure.Name, "evalue": failure.Message, "traceback": failure.Traceback}
		} else {
			results[name] = result
		}
	}
	e.done.Reply["user_expressions"] = results
}
