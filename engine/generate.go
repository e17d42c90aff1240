package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// Generation is the result of Generate or Chat.
type Generation struct {
	Text   string // without the end token or the stop string; empty, with a warning, if the model has no tokenizer
	Tokens []int  // the new ones, down to the one that ended the text, as transformers gives them
	Ended  string // why: "end token", "stop string", "max tokens" or "context"; empty after an error
	Stats  Stats
	// Trace holds what Keep asked for, at the prompt's tokens and every new one but the last, which is never run.
	Trace *Trace
}

func (g *Generation) String() string { return g.Text }

// Stats says how long a generation took.
type Stats struct {
	PromptTokens int
	ReusedTokens int // of the prompt's, those that were still in the cache from an earlier Chat
	NewTokens    int
	Prefill      time.Duration // until the first new token
	Decode       time.Duration // from then on
}

// PrefillRate is the number of the prompt's tokens that were run in a second.
func (s Stats) PrefillRate() float64 { return rate(s.PromptTokens-s.ReusedTokens, s.Prefill) }

// DecodeRate is the number of tokens generated in a second, after the first.
func (s Stats) DecodeRate() float64 { return rate(s.NewTokens-1, s.Decode) }

func rate(tokens int, elapsed time.Duration) float64 {
	if tokens <= 0 || elapsed <= 0 {
		return 0
	}
	return float64(tokens) / elapsed.Seconds()
}

func (s Stats) String() string {
	reused := ""
	if s.ReusedTokens > 0 {
		reused = fmt.Sprintf(" (%d reused)", s.ReusedTokens)
	}
	return fmt.Sprintf("%d prompt tokens%s at %.1f/s, %d new tokens at %.1f/s", s.PromptTokens, reused, s.PrefillRate(), s.NewTokens, s.DecodeRate())
}

// Generate continues a prompt. If it fails or is cancelled on the way, it returns what it has with the error.
func (m *Model) Generate(ctx context.Context, prompt any, options ...Option) (*Generation, error) {
	s, err := m.begin(inGenerate, options)
	if err != nil {
		return nil, err
	}
	defer m.leave()
	m, ids, err := m.prompted(ctx, prompt, s)
	if err != nil {
		return nil, err
	}
	return m.generate(ctx, ids, s, func(runner.Work) (*runner.Sequence, int, error) { return m.runner.Begin(s.warn), 0, nil })
}

// generate continues ids, in the sequence that begin returns along with the number of tokens that it did not have to run.
func (m *Model) generate(ctx context.Context, ids []int, s *settings, begin func(runner.Work) (*runner.Sequence, int, error)) (*Generation, error) {
	const defaultMaxTokens = 256
	stated := m.family.files.Generation
	limit, atLimit := cmp.Or(s.maxTokens, max(first(0, stated.MaxNewTokens), 0), defaultMaxTokens), "max tokens"
	if room := m.context() - len(ids); room == 0 {
		return nil, fmt.Errorf("the prompt fills the context of %d tokens, and leaves no room for more: shorten it, or raise ContextLength", len(ids))
	} else if room < limit {
		limit, atLimit = room, "context"
	}
	if err := checkIDs(s.endTokens, m.config.Vocabulary); err != nil {
		return nil, fmt.Errorf("EndTokens: %w", err)
	}
	if s.endTokens == nil {
		s.endTokens = stated.EndTokens
	}
	text, err := m.newWriter(ids, s)
	if err != nil {
		return nil, err
	}
	work, recorder, err := m.keeping(s, len(ids), limit)
	if err != nil {
		return nil, err
	}
	g, sampling := &Generation{Stats: Stats{PromptTokens: len(ids)}}, s.sampling(stated)
	emit := func(token int) bool {
		switch g.Tokens = append(g.Tokens, token); {
		case slices.Contains(s.endTokens, token):
			g.Ended = "end token"
		case text.Add(token):
			g.Ended = "stop string"
		case len(g.Tokens) == limit:
			g.Ended = atLimit
		}
		return g.Ended == ""
	}

	start := time.Now()
	sequence, reused, err := begin(work)
	if err != nil {
		return nil, err
	}
	defer sequence.End()
	token, err := sequence.Sample(ctx, ids[len(sequence.Tokens()):], work, sampling)
	if err != nil {
		return nil, err
	}
	g.Stats.ReusedTokens, g.Stats.Prefill = reused, time.Since(start)
	if emit(token) {
		err = sequence.Decode(ctx, token, limit-1, work, sampling, emit)
	}
	g.Stats.NewTokens, g.Stats.Decode = len(g.Tokens), time.Since(start)-g.Stats.Prefill
	g.Text = text.Close()
	if recorder != nil {
		g.Trace = m.newTrace(sequence.Tokens(), len(ids), work.Keep, recorder)
	}
	if g.Ended == "context" {
		s.warn(fmt.Sprintf("the text ends because it has filled the context of %d tokens", m.context()))
	}
	return g, err
}

func (m *Model) newWriter(prompt []int, s *settings) (*runner.Writer, error) {
	t, err := m.family.files.Tokenizer()
	if err != nil {
		if len(s.stops) > 0 {
			return nil, fmt.Errorf("stop strings need a tokenizer: %w", err)
		}
		s.warn(fmt.Sprintf("the result has Tokens but no Text, since %v", err))
		return &runner.Writer{}, nil
	}
	if s.stops == nil {
		s.stops = m.family.files.Generation.StopStrings
	}
	return &runner.Writer{Stream: t.Stream(prompt), Stops: s.stops, Write: s.onText}, nil
}

// keeping returns the work of a generation, and the recorder of what it keeps, if anything.
func (m *Model) keeping(s *settings, prompt, limit int) (work runner.Work, recorder *runner.Recorder, err error) {
	work.Progress = s.reportTokens(prompt)
	if s.keep == "" {
		if s.layers != nil || s.positions != nil {
			err = errors.New("the options Layers and Positions choose among what Keep keeps: add Keep(pattern)")
		}
		work.Wants = func(int) bool { return false }
		return work, nil, err
	}
	if work.Keep, err = m.choose(s.keep, m.names, s.layers); err != nil {
		return work, nil, err
	}
	if _, err = resolve("position", s.positions, prompt+limit-1); err != nil {
		return work, nil, err
	}
	if err = m.checkRoom(work.Keep, cmp.Or(len(s.positions), prompt), prompt); err != nil {
		return work, nil, err
	}
	recorder = runner.NewRecorder(s.positions, prompt)
	picked := slices.ContainsFunc(work.Keep, m.picked)
	work.Observe, work.Wants = recorder.Observe, func(slot int) bool { return picked && recorder.Wants(slot) }
	return work, recorder, nil
}

// sampling settles how tokens are chosen, from the options and then from what the checkpoint states.
func (s *settings) sampling(stated checkpoint.Generation) backend.Sampling {
	const defaultTopK = 50
	seed := uint64(first(rand.Int(), s.seed))
	sampling := backend.Sampling{TopP: 1, Penalty: float32(first(1, s.penalty, stated.RepetitionPenalty)), Seed: uint32(seed ^ seed>>32)}
	if s.temperature != nil || s.topK != nil || s.topP != nil || first(false, stated.Sample) {
		sampling.Temperature = float32(first(1, s.temperature, stated.Temperature))
	}
	if sampling.Temperature > 0 {
		sampling.TopK, sampling.TopP = max(first(defaultTopK, s.topK, stated.TopK), 0), float32(first(1, s.topP, stated.TopP))
		if first(0, stated.MinP) > 0 {
			s.warn("generation_config.json sets min_p, which is not applied: TopK and TopP also cut off unlikely tokens")
		}
	}
	return sampling
}
