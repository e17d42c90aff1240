package notebook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dopplernb/dopplernb/kernel/internal/link"
	"github.com/dopplernb/dopplernb/kernel/internal/outbox"
	"github.com/dopplernb/dopplernb/kernel/internal/protocol"
	"github.com/dopplernb/dopplernb/kernel/internal/session"
	"github.com/dopplernb/dopplernb/kernel/internal/spec"
)

// RunOptions say how a notebook is run.
type RunOptions struct {
	Kernel session.Options
	// Timeout bounds each cell. Zero means no bound.
	Timeout time.Duration
	// AllowErrors goes on past a cell that fails, though not past one that is stopped.
	AllowErrors bool
	// KeepGoing does too, but the run then fails.
	KeepGoing bool
	// Report, if not nil, is told what becomes of each cell.
	Report *Report
	// Console shows the run as it goes.
	Console *Console
	// Hurry is closed when a stopped cell is not to be awaited any longer. Its process is then ended.
	Hurry <-chan struct{}
}

// CheckLanguage refuses a notebook that says it is not Go.
func (n *Notebook) CheckLanguage() error {
	metadata := ensureObject(n.fields, "metadata")
	for _, place := range [][2]string{{"kernelspec", "language"}, {"language_info", "name"}} {
		section, _ := metadata[place[0]].(object)
		if language, _ := section[place[1]].(string); language != "" {
			if !strings.EqualFold(language, spec.Language) {
				return fmt.Errorf("the notebook's language is %s, not Go (metadata.%s.%s)", language, place[0], place[1])
			}
			break
		}
	}
	return nil
}

// Run executes the code cells in a new kernel. If it fails, the notebook holds the outputs so far and no older ones.
func (n *Notebook) Run(ctx context.Context, options RunOptions) error {
	r := &runner{RunOptions: options, inbox: outbox.New[protocol.Message](math.MaxInt)}
	results := n.results()
	if options.Report != nil {
		options.Report.results = results
	}
	var err error
	if r.session, err = session.Start(options.Kernel, r.receive); err != nil {
		return err
	}
	defer r.session.Close()
	options.Console.hurry = options.Hurry

	metadata := ensureObject(n.fields, "metadata")
	kernelspec := ensureObject(metadata, "kernelspec")
	kernelspec["name"], kernelspec["display_name"], kernelspec["language"] = spec.Name, spec.DisplayName, spec.Language
	metadata["language_info"] = session.LanguageInfo()
	for _, c := range n.cells {
		if c.isCode() {
			c["outputs"], c["execution_count"] = []any{}, nil
		}
	}

	var failures []error
	for index, c := range n.cells {
		switch {
		case ctx.Err() != nil:
			return errors.Join(together(failures), context.Cause(ctx))
		case c["cell_type"] == "markdown":
			options.Console.markdown(c.source())
		case c.hasCode() && !c.hasTag(skipTag):
			if err := r.run(ctx, c, &results[index]); err != nil {
				failures = append(failures, cellError{err})
				if !options.KeepGoing || results[index].outcome == stopped {
					return together(failures)
				}
			}
		}
	}
	return together(failures)
}

const skipTag = "skip-execution"

func (c cell) hasCode() bool { return c.isCode() && strings.TrimSpace(c.source()) != "" }

// cellError is a run's error that its Report has among the cells' results.
type cellError struct{ error }

func (e cellError) Unwrap() error { return e.error }

// together makes one error of the cells' errors, with a line for each.
func together(failures []error) error {
	if len(failures) < 2 {
		return errors.Join(failures...)
	}
	return fmt.Errorf("%d cells failed:\n%w", len(failures), errors.Join(failures...))
}

// runner is a Jupyter client in the same process as its session.
type runner struct {
	RunOptions
	session *session.Session
	inbox   *outbox.Outbox[protocol.Message]
	count   int
}

func (r *runner) receive(message protocol.Message) { r.inbox.Put(message, message.Size()) }

func (r *runner) run(ctx context.Context, c cell, result *result) error {
	if r.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, r.Timeout, fmt.Errorf("it ran past the time-out of %v", r.Timeout))
		defer cancel()
	}
	r.count++
	r.Console.code(r.count, c.source())
	started := time.Now()
	area, failure := r.execute(ctx, c.source())
	r.Console.endCell()
	c["outputs"], c["execution_count"] = area.saved(), r.count
	result.took, result.outputs, result.failure = time.Since(started), area.outputs, failure

	switch {
	case failure != nil && ctx.Err() != nil:
		result.outcome, result.summary = stopped, context.Cause(ctx).Error()
		return fmt.Errorf("cell %d was stopped: %w", r.count, context.Cause(ctx))
	case failure == nil || c.hasTag("raises-exception"):
		result.outcome = passed
		return nil
	}
	summary, _, _ := strings.Cut(failure.Message, "\n")
	result.outcome, result.summary = failed, strings.TrimPrefix(summary, fmt.Sprintf("cell %d, ", r.count))
	if r.AllowErrors {
		return nil
	}
	return fmt.Errorf("cell %d failed: %s", r.count, result.summary)
}

func (r *runner) closeWhenHurried(cellEnded <-chan struct{}) {
	select {
	case <-r.Hurry:
		r.session.Close()
	case <-cellEnded:
	}
}

func (r *runner) execute(ctx context.Context, source string) (area outputArea, failure *link.Failure) {
	request := protocol.New("run", protocol.Shell, "execute_request", protocol.Message{}, protocol.Content{"code": source, "stop_on_error": false})
	r.session.Handle(request, r.receive)
	show := func(next *output) {
		r.Console.output(next)
		area.add(next)
	}
	ended := make(chan struct{})
	defer close(ended)
	for finished := false; !finished; {
		for _, message := range r.inbox.Take() {
			next := &output{Type: message.Type}
			if json.Unmarshal(message.Content, next) != nil {
				continue
			}
			switch message.Type {
			case "execute_input": // only from here on does an interrupt reach this cell
				defer context.AfterFunc(ctx, r.session.Interrupt)()
				go r.closeWhenHurried(ended)
			case "status":
				finished = next.State == "idle"
			case "execute_reply":
				for _, page := range next.Payload { // JupyterLab too makes an output of it
					show(&output{Type: "display_data", Data: page.Data, Metadata: map[string]json.RawMessage{}})
				}
			case "error":
				failure = &next.Failure
				show(next)
			default:
				show(next)
			}
		}
	}
	return area, failure
}
