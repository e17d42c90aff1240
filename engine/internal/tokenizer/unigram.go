package tokenizer

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"
)

// maxTokenBytes bounds the work at each character. SentencePiece's tokens have at most 16 characters by default.
const maxTokenBytes = 1024

// unigram splits a word into the tokens whose scores have the highest sum.
type unigram struct {
	Vocabulary
	longest      [256]int // of the tokens that start with each byte, in bytes
	unknown      int
	unknownScore float64
	byteFallback bool
}

func newUnigram(m *Model) (model, error) {
	const unknownPenalty = 10 // below the rarest token's score
	u := &unigram{Vocabulary: m.Vocabulary, unknown: none, unknownScore: math.Inf(1), byteFallback: m.ByteFallback}
	if len(u.Scored) == 0 {
		return nil, errors.New("a Unigram model's vocab must be a list of tokens and scores")
	}
	if m.UnknownID != nil {
		if u.unknown = *m.UnknownID; u.unknown < 0 || u.unknown >= len(u.Scored) {
			return nil, fmt.Errorf("the unk_id is %d, in a vocabulary of %d", u.unknown, len(u.Scored))
		}
	}
	for id, token := range u.Scored {
		if len(token.Text) > maxTokenBytes {
			return nil, fmt.Errorf("token %d has %d bytes, and the limit is %d", id, len(token.Text), maxTokenBytes)
		}
		if token.Text != "" {
			u.longest[token.Text[0]] = max(u.longest[token.Text[0]], len(token.Text))
		}
		u.unknownScore = min(u.unknownScore, token.Score-unknownPenalty)
	}
	return u, nil
}

// split is the best way found so far to spell the start of a word: its score, and its last token.
type split struct {
	score     float64
	id, start int
	found     bool
}

// splits returns the best split of word[:end], for each end of a character.
func (u *unigram) splits(word string) []split {
	best := make([]split, len(word)+1)
	offer := func(id, start, end int, score float64) {
		score += best[start].score
		if !best[end].found || score > best[end].score {
			best[end] = split{score, id, start, true}
		}
	}
	for start := range word {
		_, size := utf8.DecodeRuneInString(word[start:])
		if _, known := u.IDs[word[start:start+size]]; !known {
			offer(u.unknown, start, start+size, u.unknownScore)
		}
		for end := start + size; end <= min(len(word), start+u.longest[word[start]]); end++ {
			if end < len(word) && !utf8.RuneStart(word[end]) {
				continue
			}
			if id, known := u.IDs[word[start:end]]; known {
				offer(id, start, end, u.Scored[id].Score)
			}
		}
	}
	return best
}

func (u *unigram) encode(ids []int, word string) []int {
	best, first := u.splits(word), len(ids)
	for end := len(word); end > 0; {
		id, start := best[end].id, best[end].start
		if id == u.unknown {
			for start > 0 && best[start].id == u.unknown { // a run of them counts as one
				start = best[start].start
			}
			for _, id := range slices.Backward(u.spell(word[start:end])) {
				ids = append(ids, id)
			}
		} else {
			ids = append(ids, id)
		}
		end = start
	}
	slices.Reverse(ids[first:])
	return ids
}

// spell returns the ids for a run of unknown characters: its bytes, or the unknown token.
func (u *unigram) spell(text string) []int {
	if id, known := u.IDs[text]; known {
		return []int{id}
	}
	if !u.byteFallback {
		return []int{u.unknown}
	}
	ids := make([]int, len(text))
	for i, value := range []byte(text) {
		var known bool
		if ids[i], known = u.IDs[fmt.Sprintf("<0x%02X>", value)]; !known {
			return []int{u.unknown}
		}
	}
	return ids
}
