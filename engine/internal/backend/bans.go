package backend

import (
	"math"
	"slices"
)

// Bans rules tokens out by what one sequence holds so far. All of its state is that sequence's tokens, so a batch needs
// only a value for each sequence. A length counts the prompt too. The zero value bans nothing.
type Bans struct {
	PromptLength int
	NotFirst     []int // may not follow the prompt directly

	MinLength int
	Ends      []int // may not come until the sequence has MinLength tokens

	Phrases [][]int // may not be completed
	NGram   int     // no run of this many tokens may come twice; zero for no such rule
}

// Over reports whether nothing is banned once a sequence has that length, or at any time after.
func (b Bans) Over(length int) bool {
	return b.NGram == 0 && len(b.Phrases) == 0 &&
		(len(b.NotFirst) == 0 || length > b.PromptLength) &&
		(len(b.Ends) == 0 || length >= b.MinLength)
}

// after lists the tokens that may not follow a sequence.
func (b Bans) after(tokens []int) (banned []int) {
	endsWith := func(run []int) bool {
		return len(run) <= len(tokens) && slices.Equal(tokens[len(tokens)-len(run):], run)
	}
	forbid := func(phrase []int) {
		if last := len(phrase) - 1; endsWith(phrase[:last]) {
			banned = append(banned, phrase[last])
		}
	}
	if len(tokens) == b.PromptLength {
		banned = append(banned, b.NotFirst...)
	}
	if len(tokens) < b.MinLength {
		banned = append(banned, b.Ends...)
	}
	for _, phrase := range b.Phrases {
		forbid(phrase)
	}
	for end := b.NGram; b.NGram > 0 && end <= len(tokens); end++ {
		forbid(tokens[end-b.NGram : end])
	}
	return banned
}

func ruleOut(logits []float32, tokens []int) {
	for _, token := range tokens {
		logits[token] = float32(math.Inf(-1))
	}
}
