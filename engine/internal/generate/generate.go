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
	end, err := newEnding(m, p, s)
	if err != nil {
		return nil, err
	}
	work, recorder, err := keeping(m, p, s, end.limit)
	if err != nil {
		return nil, err
	}
	sampling, err := newSampling(m, p.Length, end.tokens, s)
	if err != nil {
		return nil, err
	}
	g := &Result{Stats: Stats{PromptTokens: p.Length}}
	emit := func(token int) bool {
		g.Tokens = append(g.Tokens, token)
		g.Ended = end.after(g.Tokens)
		return g.Ended == ""
	}

	start := time.Now()
	var run *runner.Run
	if stable == nil || recorder != nil { // a trace has to see every token
		run = m.Runner.Begin(p, s.Listener)
	} else if run, g.Stats.ReusedTokens, err = m.Runner.Resume(ctx, p, s.Listener, stable); err != nil {
		return nil, err
	}
	defer run.End()
	token, err := run.Sample(ctx, work, sampling)
	if err != nil {
		return nil, err
	}
	g.Stats.Prefill = time.Since(start)
	if emit(token) {
		err = run.Decode(ctx, token, end.limit-1, work, sampling, emit)
	}
	g.Stats.NewTokens, g.Stats.Decode = len(g.Tokens), time.Since(start)-g.Stats.Prefill
	g.Text = end.text.Close()
	if recorder != nil {
		g.Trace = trace.New(m, p)
		g.Trace.Tokens = slices.Clone(run.Tokens())
		g.Trace.Pieces = prompt.Pieces(m, run.Tokens())
		g.Trace.Collect(m.Graph, work.Keep, recorder, s.Listener)
	}
	if g.Ended == atContext {
		s.Warn(fmt.Sprintf("the text ends because it has filled the context of %d tokens", m.Context()))
	}
	return g, err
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
