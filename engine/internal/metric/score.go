package metric

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/chat"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// text is some tokens, of which those from an index on are scored.
type text struct {
	prompt int
	tokens []int
	from   int  // at least one
	choice bool // those from there on are no part of the prompt
}

// logProbabilities gives that of each scored token of each text. count is the number of prompts.
func logProbabilities(ctx context.Context, m *model.Model, texts []text, count int, s *call.Settings) ([][]float32, error) {
	results, sequences := make([][]float32, len(texts)), make([]*runner.Sequence, len(texts))
	tally := &runner.Tally{Listener: s.Listener, Progress: runner.Progress{Task: "scoring", Unit: "tokens"}}
	for i, t := range texts {
		sequences[i] = &runner.Sequence{
			Prompt: t.prompt, Tokens: t.tokens,
			Wants: func(position int) bool { return t.from-1 <= position && position < len(t.tokens)-1 },
			Observe: func(rows runner.Rows) error {
				results[i] = append(results[i], rows.Data...)
				tally.Add(len(rows.Data))
				return nil
			},
		}
		if t.choice {
			sequences[i].Continuation = len(t.tokens) - t.from
		}
		tally.Total += int64(len(t.tokens) - t.from)
	}
	if err := m.Runner.Admit(count, sequences...); err != nil {
		return nil, err
	}
	m.Runner.WarnOfNoDecode(s.Listener)
	b, err := Metric{Kind: Loss}.Bind(ctx, m, nil, s)
	if err != nil {
		return nil, err
	}
	return results, b.Runner.RunAll(ctx, runner.Listed(sequences), b.Work(), s.Listener)
}

// LogProbs gives that of each token of a prompt but the first.
func LogProbs(ctx context.Context, m *model.Model, value any, s *call.Settings) ([]float32, error) {
	p, err := prompt.Read(ctx, m, value, s)
	if err != nil || p.Length == 1 {
		return nil, err
	}
	results, err := logProbabilities(ctx, m, []text{{tokens: p.Tokens, from: 1}}, 1, s)
	if err != nil {
		return nil, err
	}
	return results[0], nil
}

// Perplexity is that of a text of any length. Past the context it runs in windows that overlap by half, and scores each
// token once, in the first window that has it.
func Perplexity(ctx context.Context, m *model.Model, value any, s *call.Settings) (float64, error) {
	ids, err := prompt.AnyLength(m, value)
	if err != nil {
		return 0, err
	}
	window := m.Context()
	if min(len(ids), window) < 2 {
		return 0, errors.New("a perplexity needs a text, and a context, of at least two tokens")
	}
	var texts []text
	for start, scored := 0, 1; scored < len(ids); start += window / 2 {
		end := min(start+window, len(ids))
		texts = append(texts, text{tokens: ids[start:end], from: scored - start})
		scored = end
	}
	results, err := logProbabilities(ctx, m, texts, 1, s)
	return math.Exp(-sum(slices.Concat(results...)) / float64(len(ids)-1)), err
}

func sum(values []float32) (total float64) {
	for _, value := range values {
		total += float64(value)
	}
	return total
}

// Score gives the summed log-probability of each of a prompt's choices.
func Score(ctx context.Context, m *model.Model, value, choices any, s *call.Settings) ([]float32, error) {
	switch choices.(type) {
	case []string, [][]int:
	default:
		return nil, fmt.Errorf("choices are a []string or a [][]int, not %s", call.TypeOf(choices))
	}
	list, _ := prompt.List(choices)
	scores, err := score(ctx, m, []any{value}, [][]any{list}, s)
	if err != nil {
		return nil, err
	}
	return scores[0], nil
}

// ScoreAll is Score for many prompts, each with choices of its own.
func ScoreAll(ctx context.Context, m *model.Model, value, choices any, s *call.Settings) ([][]float32, error) {
	prompts, err := prompt.Listed(value)
	if err != nil {
		return nil, err
	}
	var lists [][]any
	switch choices := choices.(type) {
	case [][]string:
		lists = listsOf(choices)
	case [][][]int:
		lists = listsOf(choices)
	default:
		return nil, fmt.Errorf("choices are a list for each prompt, a [][]string or a [][][]int, not %s",
			call.TypeOf(choices))
	}
	if len(lists) != len(prompts) {
		return nil, call.Miscounted("choices", len(lists), "list", len(prompts))
	}
	m.Runner.WarnOfKernel(s.Listener, graph.Prefill)
	return score(ctx, m, prompts, lists, s)
}

func listsOf[T any](choices [][]T) [][]any {
	lists := make([][]any, len(choices))
	for i, own := range choices {
		lists[i], _ = prompt.List(own)
	}
	return lists
}

func score(ctx context.Context, m *model.Model, prompts []any, choices [][]any, s *call.Settings) ([][]float32, error) {
	var texts []text
	warned := false
	for i, one := range prompts {
		if len(choices[i]) == 0 {
			return nil, prompt.Fault(i, errors.New("it has no choices"))
		}
		for j, choice := range choices[i] {
			t, err := join(ctx, m, one, choice, s)
			if err != nil {
				return nil, fmt.Errorf("prompt %d, choice %d: %w", i, j, err)
			}
			if !warned && runsOn(one, choice) {
				warned = true
				s.Warn(fmt.Sprintf("prompt %d, choice %d: no space parts %q from the prompt, "+
					"so it is scored as the rest of a word: for a new word, start it with a space", i, j, choice))
			}
			t.prompt = i
			texts = append(texts, t)
		}
	}
	results, err := logProbabilities(ctx, m, texts, len(prompts), s)
	if err != nil {
		return nil, err
	}
	scores := make([][]float32, len(prompts))
	for i, t := range texts {
		scores[t.prompt] = append(scores[t.prompt], float32(sum(results[i])))
	}
	return scores, nil
}

// runsOn reports whether a choice follows a word or a clause with no space, in a script that would have one.
func runsOn(start, choice any) bool {
	before, _ := start.(string)
	after, _ := choice.(string)
	last, _ := utf8.DecodeLastRuneInString(before)
	first, _ := utf8.DecodeRuneInString(after)
	spaced := func(r rune) bool {
		return unicode.In(r, unicode.Upper, unicode.Lower, unicode.Arabic, unicode.Hebrew, unicode.Devanagari)
	}
	if unicode.IsDigit(first) { // which may well go on with a number
		return spaced(last) || strings.ContainsRune(":?", last)
	}
	return spaced(first) && (spaced(last) || unicode.IsDigit(last) || strings.ContainsRune(".,:;?!", last))
}

// join returns a prompt followed by a choice.
func join(ctx context.Context, m *model.Model, start, choice any, s *call.Settings) (t text, err error) {
	var head []int
	before, isText := start.(string)
	if after, both := choice.(string); both && isText {
		head, t.tokens, err = encodeTogether(m, before, after)
	} else {
		head, t.tokens, err = encodeApart(m, start, choice, s)
	}
	switch {
	case err != nil:
		return t, err
	case len(head) == 0:
		return t, errors.New("the prompt is empty, so nothing predicts the choice's first token")
	case len(t.tokens) == len(head) || choice == "":
		return t, errors.New("the choice is empty")
	}
	t.from, t.choice = len(head), true
	_, err = prompt.Read(ctx, m, t.tokens, s)
	return t, cmp.Or(err, ctx.Err())
}

// encodeTogether gives a space at the prompt's end to the choice, as a tokenizer gives it to the next word.
func encodeTogether(m *model.Model, before, after string) (head, whole []int, err error) {
	tokenizer, err := m.Files().Tokenizer()
	if err != nil {
		return nil, nil, err
	}
	if head, err = tokenizer.Encode(strings.TrimRight(before, " ")); err != nil {
		return nil, nil, err
	}
	if whole, err = tokenizer.Encode(before + after); err != nil {
		return nil, nil, err
	}
	if shared := runner.SharedPrefix(head, whole); shared < min(len(head), len(whole)) {
		return nil, nil, fmt.Errorf("the token %q lies across the end of the prompt: start the choice with a space, "+
			"move the boundary, or give ids", prompt.Pieces(m, whole[shared:][:1])[0])
	}
	return head[:min(len(head), len(whole))], whole, nil
}

func encodeApart(m *model.Model, start, choice any, s *call.Settings) (head, whole []int, err error) {
	if messages, ok := start.([]chat.Message); ok {
		head, err = prompt.Conversation(m, messages, s.TemplateValues)
	} else {
		head, err = prompt.Tokens(m, start)
	}
	if err != nil {
		return nil, nil, err
	}
	after, isText := choice.(string)
	if !isText {
		return head, slices.Concat(head, choice.([]int)), nil
	}
	tokenizer, err := m.Files().Tokenizer()
	if err != nil {
		return nil, nil, err
	}
	ids, err := tokenizer.EncodeBare(after)
	return head, slices.Concat(head, ids), err
}
