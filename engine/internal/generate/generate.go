// Package generate continues a text or a chat, token by token.
package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/names"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/trace"
)

// Result is what was generated. After an error it is what had been so far.
type Result struct {
	Text   string
	Tokens []int
	Ended  string
	Stats  Stats
	Trace  *trace.Trace // nil unless the settings keep tensors

	LogProbs []float32 // of each token, if the settings ask
}

// Stats says how long a generation took.
type Stats struct {
	PromptTokens, ReusedTokens, NewTokens int
	Prefill, Decode                       time.Duration
}

// Text continues a prompt.
func Text(ctx context.Context, m *model.Model, value any, s *call.Settings) (*Result, error) {
	p, err := prompt.Read(ctx, m, value, s)
	if err != nil {
		return nil, err
	}
	return generate(ctx, m, p, s, nil)
}

// Chat generates the assistant's reply. What it shares with the last chat is not run again.
func Chat(ctx context.Context, m *model.Model, value any, s *call.Settings) (*Result, error) {
	prompt.WarnOfRoles(value, s)
	ids, err := prompt.Chat(m, value, s.TemplateValues, s.Pictures)
	if err != nil {
		return nil, err
	}
	p, err := prompt.Read(ctx, m, ids, s)
	if err != nil {
		return nil, err
	}
	return generate(ctx, m, p, s, func() int {
		// A template may write the start of this reply differently once it is history.
		values := maps.Collect(maps.All(s.TemplateValues))
		values["add_generation_prompt"] = false
		history, _ := prompt.Chat(m, value, values, s.Pictures) // if it fails, nothing is saved
		return runner.SharedPrefix(history, ids)
	})
}

// generate continues p. Given stable, as for Model.Resume, it reuses the caches of an earlier run if it can.
func generate(ctx context.Context, m *model.Model, p runner.Prompt, s *call.Settings, stable func() int) (*Result, error) {
	m, err := m.Having(ctx, s.Keep)
	if err != nil {
		return nil, err
	}
	j, err := newJob(m, p, s)
	if err != nil {
		return nil, err
	}
	if j.prompt.Later == 0 {
		m.Runner.WarnOfNoDecode(s.Listener)
	}
	if err = j.run(ctx, stable); j.Tokens == nil {
		return nil, err
	}
	return j.finish(), err
}

// job is the generation of one text.
type job struct {
	Result
	model    *model.Model
	settings *call.Settings
	prompt   runner.Prompt
	end      *ending
	sampling backend.Sampling
	work     runner.Work
	recorder *runner.Recorder // nil unless tensors are kept
}

func newJob(m *model.Model, p runner.Prompt, s *call.Settings) (j *job, err error) {
	j = &job{model: m, settings: s, prompt: p, Result: Result{Stats: Stats{PromptTokens: p.Length}}}
	if j.end, err = newEnding(m, p, s); err != nil {
		return nil, err
	}
	j.prompt.Later = j.end.limit - 1 // the last token never runs
	if j.work, j.recorder, err = keeping(m, p, s, j.end.limit); err != nil {
		return nil, err
	}
	j.sampling, err = newSampling(m, p.Length, j.end.tokens, s)
	return j, err
}

// emit takes a token, and reports whether the text goes on.
func (j *job) emit(token int) bool {
	j.Tokens = append(j.Tokens, token)
	j.Ended = j.end.after(j.Tokens)
	return j.Ended == ""
}

// run generates the text by itself.
func (j *job) run(ctx context.Context, stable func() int) (err error) {
	m, s, work := &j.model.Runner, j.settings, j.work
	if s.LogProbs {
		work.Sampled = func(logits []float32, token int) { j.LogProbs = append(j.LogProbs, logProbability(logits, token)) }
	}
	start := time.Now()
	var run *runner.Run
	if stable == nil || j.recorder != nil { // a trace has to see every token
		run = m.Begin(j.prompt, s.Listener)
	} else if run, j.Stats.ReusedTokens, err = m.Resume(ctx, j.prompt, s.Listener, stable); err != nil {
		return err
	}
	defer run.End()
	token, err := run.Sample(ctx, work, j.sampling)
	if err != nil {
		return err
	}
	j.Stats.Prefill = time.Since(start)
	if j.emit(token) {
		err = run.Decode(ctx, token, j.end.limit-1, work, j.sampling, j.emit)
	}
	j.Stats.Decode = time.Since(start) - j.Stats.Prefill
	return err
}

// finish returns the result of a job that has at least one token.
func (j *job) finish() *Result {
	m, g := j.model, j.Result
	g.Stats.NewTokens, g.Text = len(g.Tokens), j.end.text.Close()
	if j.recorder != nil {
		g.Trace = trace.New(m, j.prompt)
		g.Trace.Tokens = slices.Concat(j.prompt.Tokens, g.Tokens[:len(g.Tokens)-1])
		g.Trace.Pieces = prompt.Pieces(m, g.Trace.Tokens)
		g.Trace.Collect(m.Graph, j.work.Keep, j.recorder, j.settings.Listener)
	}
	if g.Ended == atContext {
		j.settings.Warn(fmt.Sprintf("the text ends because it has filled the context of %d tokens", m.Context()))
	}
	return &g
}

// keeping returns the work of a generation, and the recorder of what it keeps, if anything.
func keeping(m *model.Model, p runner.Prompt, s *call.Settings, limit int) (runner.Work, *runner.Recorder, error) {
	work := runner.Work{Wants: runner.None}
	if s.Keep == "" {
		if s.Layers != nil || s.Positions != nil {
			return work, nil, errors.New("the options Layers and Positions choose among what Keep keeps: add Keep(pattern)")
		}
		return work, nil, nil
	}
	g := m.Graph
	kept, err := trace.Choose(m, p, s.Keep, s)
	if err != nil {
		return work, nil, err
	}
	if _, err := names.Resolve("position", s.Positions, p.Length+limit-1); err != nil {
		return work, nil, err
	}
	if err := trace.CheckRoom(g, p, kept, cmp.Or(len(s.Positions), p.Length)); err != nil {
		return work, nil, err
	}
	recorder := runner.NewRecorder(s.Positions, p.Length)
	work.Keep, work.Observe, work.Planned = kept, recorder.Observe, recorder.Planned
	if slices.ContainsFunc(kept, func(name string) bool { return g.Node(name).Rows == graph.Picked }) {
		work.Wants = recorder.Wants
	}
	return work, recorder, nil
}
