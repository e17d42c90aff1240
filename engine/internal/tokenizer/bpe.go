package tokenizer

import (
	"container/heap"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// none stands for a missing id or neighbour.
const none = -1

// bpe is byte-pair encoding: a word starts as its characters, and the most urgent pair of neighbours is merged until none can be.
type bpe struct {
	Model
	merges  map[[2]int32]merge // by the ids of the pair
	unknown int
	byteIDs [256]int // of the tokens <0x00> to <0xFF>
}

type merge struct {
	rank float32 // the lowest goes first
	id   int32
}

// symbol is a token in the making: bytes [start, end) of the word, in a linked list.
type symbol struct {
	id, start, end, previous, next int
}

func newBPE(m *Model) (model, error) {
	if m.Dropout != 0 {
		return nil, errors.New("BPE dropout makes tokens random and is not supported; set model.dropout to null")
	}
	b := &bpe{Model: *m, merges: make(map[[2]int32]merge, len(m.Merges))}
	b.Merges = nil
	if b.unknown = b.lookUp(m.Unknown); b.unknown == none && m.Unknown != "" {
		return nil, fmt.Errorf("the unk_token %q is not in the vocabulary", m.Unknown)
	}
	for value := range b.byteIDs {
		b.byteIDs[value] = b.lookUp(fmt.Sprintf("<0x%02X>", value))
	}
	for rank, pair := range m.Merges {
		left, right := b.lookUp(pair[0]), b.lookUp(pair[1])
		joined := b.lookUp(pair[0] + strings.TrimPrefix(pair[1], m.SubwordPrefix))
		if left == none || right == none || joined == none {
			return nil, fmt.Errorf("merge %d, %q, needs a token that is not in the vocabulary", rank, pair)
		}
		b.merges[[2]int32{int32(left), int32(right)}] = merge{float32(rank), int32(joined)}
	}
	return b, nil
}

func (b *bpe) lookUp(token string) int {
	if id, ok := b.Vocabulary.IDs[token]; ok && token != "" {
		return id
	}
	return none
}

func (b *bpe) encode(ids []int, word string) []int {
	if b.IgnoreMerges {
		if id := b.lookUp(word); id != none {
			return append(ids, id)
		}
	}
	symbols := b.characters(word)
	b.mergeAll(word, symbols)
	for at := 0; at < len(symbols); at = symbols[at].next {
		if s := symbols[at]; s.id != none {
			ids = append(ids, s.id)
		} else {
			ids = append(ids, b.spell(word[s.start:s.end])...)
		}
	}
	return ids
}

// characters returns a word's symbols before any merge.
func (b *bpe) characters(word string) []symbol {
	symbols := make([]symbol, 0, utf8.RuneCountInString(word))
	add := func(id, start, end int) {
		symbols = append(symbols, symbol{id, start, end, len(symbols) - 1, len(symbols) + 1})
	}
	afterUnknown := false
	for start, r := range word {
		end := start + utf8.RuneLen(r)
		token := word[start:end]
		if start > 0 {
			token = b.SubwordPrefix + token
		}
		if end == len(word) {
			token += b.WordSuffix
		}
		// Under scores, a character that is no token may still merge into one, so it is spelt afterwards.
		if id := b.lookUp(token); id != none || b.Scores != nil {
			add(id, start, end)
			afterUnknown = false
			continue
		}
		for _, id := range b.spell(token) {
			if id != b.unknown || !afterUnknown || !b.FuseUnknown {
				add(id, start, end)
			}
			afterUnknown = id == b.unknown
		}
	}
	return symbols
}

// spell returns the ids for a character that is no token: its bytes, or the unknown token, or nothing.
func (b *bpe) spell(character string) []int {
	var ids []int
	for _, value := range []byte(character) {
		if b.byteIDs[value] != none {
			ids = append(ids, b.byteIDs[value])
		}
	}
	switch {
	case b.ByteFallback && len(ids) == len(character):
		return ids
	case b.unknown != none:
		return []int{b.unknown}
	}
	return nil
}

func (b *bpe) findMerge(word string, left, right symbol) (merge, bool) {
	if b.Scores == nil {
		m, ok := b.merges[[2]int32{int32(left.id), int32(right.id)}]
		return m, ok
	}
	id := b.lookUp(word[left.start:right.end])
	if id == none {
		return merge{}, false
	}
	return merge{-b.Scores[id], int32(id)}, true
}

// mergeAll keeps the possible merges in a heap, because without a pre-tokeniser a word is the whole text.
func (b *bpe) mergeAll(word string, symbols []symbol) {
	queue := make(candidates, 0, len(symbols))
	offer := func(at int) {
		if at != none && symbols[at].next < len(symbols) {
			right := symbols[at].next
			if m, ok := b.findMerge(word, symbols[at], symbols[right]); ok {
				queue = append(queue, candidate{m, at, right, symbols[right].next})
				heap.Fix(&queue, len(queue)-1) // heap.Push would allocate for each
			}
		}
	}
	for at := range symbols {
		offer(at)
	}
	for len(queue) > 0 {
		c := queue[0]
		heap.Pop(&queue)
		left, right := &symbols[c.left], &symbols[c.right]
		if left.next != c.right || right.next != c.after {
			continue // one of the pair has merged since
		}
		left.id, left.end, left.next, right.next = int(c.id), right.end, right.next, none
		if left.next < len(symbols) {
			symbols[left.next].previous = c.left
		}
		offer(left.previous)
		offer(c.left)
	}
}

// candidate is a possible merge of two symbols, with the symbol that followed them when it was found.
type candidate struct {
	merge
	left, right, after int
}

// candidates is a heap: the lowest rank first, and of equal ranks the leftmost.
type candidates []candidate

func (q candidates) Len() int      { return len(q) }
func (q candidates) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q candidates) Less(i, j int) bool {
	return q[i].rank < q[j].rank || q[i].rank == q[j].rank && q[i].left < q[j].left
}
func (q *candidates) Push(c any) { *q = append(*q, c.(candidate)) }

// Pop returns nothing, to save an allocation: the caller has read the top already.
func (q *candidates) Pop() any {
	*q = (*q)[:len(*q)-1]
	return nil
}
