// Package tokenizer turns text into token ids and back, exactly as Hugging Face's
// tokenizers library does with the same tokenizer.json. ReadFolder adds what transformers
// takes from the files beside it, and reads the older formats that stand in for it.
//
// Text passes through five stages: added tokens are cut out, the rest is normalised,
// pre-tokenisers split it into words, the model splits each word into tokens, and the
// post-processor puts tokens such as BOS around the whole. Encode never cuts or pads.
package tokenizer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
)

var errUnsupported = errors.New("this type is not supported")

// Tokenizer is an immutable tokenizer, safe for concurrent use.
type Tokenizer struct {
	tokens  []string // by id; empty for an unused id
	ids     map[string]int
	added   map[string]int
	special map[int]bool
	named   map[string]string

	definition *Definition

	raw, normalized addedTokens  // sought before and after normalising
	toNormalize     []AddedToken // those of normalized, as they were written
	normalizers     []normalizer
	preTokenizers   []preTokenizer
	model           model
	before, after   []int
	decoders        []decoder

	lowercases bool // it has a Lowercase step
	cutsLeft   bool
	tidies     bool
}

// model appends the ids of one word to ids.
type model interface {
	encode(ids []int, word string) []int
}

// Read reads a tokenizer.json file.
func Read(path string) (*Tokenizer, error) {
	var definition Definition
	if err := jsonfile.Read(path, &definition); err != nil {
		return nil, err
	}
	t, err := New(&definition)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

// New builds a tokenizer. It refuses, by name, any part that it cannot follow exactly.
func New(d *Definition) (*Tokenizer, error) {
	t := &Tokenizer{
		ids: d.Model.Vocabulary.IDs, added: map[string]int{}, special: map[int]bool{},
		lowercases: len(d.Normalizer.ofType("Lowercase")) > 0,
		cutsLeft:   strings.EqualFold(d.Truncation.Direction, "left"),
		tidies:     d.tidies,
		definition: d,
	}
	var err error
	if t.normalizers, err = compile("normalizer", d.Normalizer, newNormalizer); err != nil {
		return nil, err
	}
	if t.preTokenizers, err = compile("pre-tokenizer", d.PreTokenizer, newPreTokenizer); err != nil {
		return nil, err
	}
	if t.decoders, err = newDecoders(d.Decoder); err != nil {
		return nil, err
	}
	if err = t.listTokens(d); err != nil {
		return nil, err
	}
	if t.model, err = newModel(&d.Model); err != nil {
		return nil, err
	}
	wrappers, err := compile("post-processor", d.PostProcessor, newAffixes)
	if err != nil {
		return nil, err
	}
	var before, after []int
	for _, w := range wrappers {
		before, after = slices.Concat(w.before, before), slices.Concat(after, w.after)
	}
	return t.WithAffixes(before, after)
}

// WithAffixes returns a tokenizer whose Encode puts these ids before and after those of a text.
func (t *Tokenizer) WithAffixes(before, after []int) (*Tokenizer, error) {
	for _, id := range slices.Concat(before, after) {
		if id < 0 || id >= t.Size() {
			return nil, fmt.Errorf("id %d is to be added to every text, but there are %d tokens", id, t.Size())
		}
	}
	changed := *t
	changed.before, changed.after = before, after
	return &changed, nil
}

func newModel(m *Model) (model, error) {
	switch m.kind() {
	case "BPE":
		return newBPE(m)
	case "Unigram":
		return newUnigram(m)
	case "WordPiece":
		return newWordPiece(m)
	}
	return nil, fmt.Errorf("the model type %q is not supported; BPE, Unigram and WordPiece are", m.Type)
}

// kind is the model's type, which old files do not name.
func (m *Model) kind() string {
	switch {
	case m.Type != "":
		return m.Type
	case m.Merges != nil:
		return "BPE"
	case m.Vocabulary.Scored != nil:
		return "Unigram"
	case m.MaxWordLength > 0:
		return "WordPiece"
	}
	return ""
}

// listTokens fills the tables of the model's tokens and the added ones.
func (t *Tokenizer) listTokens(d *Definition) error {
	const maxUnusedIDs = 1 << 18 // so that one false id cannot exhaust memory
	count := len(t.ids) + len(d.AddedTokens)
	t.tokens = make([]string, 0, count)
	put := func(token string, id int) error {
		if id < 0 || id > count+maxUnusedIDs {
			return fmt.Errorf("token %q has id %d, in a vocabulary of %d", token, id, count)
		}
		if id >= len(t.tokens) {
			t.tokens = append(t.tokens, make([]string, id+1-len(t.tokens))...)
		}
		t.tokens[id] = token
		return nil
	}
	for _, token := range d.Model.Vocabulary.Scored { // a repeated one has only its last id in t.ids
		t.tokens = append(t.tokens, token.Text)
	}
	for token, id := range t.ids {
		if err := put(token, id); err != nil {
			return err
		}
	}
	for _, token := range d.AddedTokens {
		if id, known := t.ids[token.Content]; known {
			token.ID = id
		}
		t.added[token.Content], t.special[token.ID] = token.ID, token.Special
		token.asText = token.Special && d.splitsSpecial
		finder := &t.raw
		if token.Normalized {
			t.toNormalize = append(t.toNormalize, token)
			var err error
			if token.Content, err = t.normalize(token.Content); err != nil {
				return err
			}
			finder = &t.normalized
		}
		if err := put(token.Content, token.ID); err != nil {
			return err
		}
		finder.add(token)
	}
	return nil
}

// Encode returns the ids of text, with whatever the tokenizer puts around them, such as BOS.
func (t *Tokenizer) Encode(text string) ([]int, error) {
	ids, err := t.EncodeBare(text)
	if err != nil {
		return nil, err
	}
	return slices.Concat(t.before, ids, t.after), nil
}

// EncodeBare returns the ids of text alone. A rendered chat needs it, since its template has written any BOS.
func (t *Tokenizer) EncodeBare(text string) ([]int, error) {
	if !utf8.ValidString(text) {
		return nil, errors.New("the text is not valid UTF-8; convert it first, or mend it with strings.ToValidUTF8")
	}
	var ids []int
	seen := map[string][]int{}
	emit := func(id int) { ids = append(ids, id) }
	encodeWords := func(normalized piece) error {
		words, err := t.preTokenize(normalized)
		for _, word := range words {
			if known, ok := seen[word.text]; ok {
				ids = append(ids, known...)
				continue
			}
			start := len(ids)
			ids = t.model.encode(ids, word.text)
			seen[word.text] = ids[start:]
		}
		return err
	}
	err := t.raw.split(piece{text, true}, emit, func(raw piece) error {
		normalized, err := t.normalize(raw.text)
		if err != nil {
			return err
		}
		return t.normalized.split(piece{normalized, raw.first}, emit, encodeWords)
	})
	if err != nil {
		return nil, err
	}
	if slices.Contains(ids, none) {
		return nil, errors.New("the text has a character with no token, and the tokenizer has no unk_id for it")
	}
	return ids, nil
}

// CutsLeft reports whether a text that is too long should lose its start, and not its end.
func (t *Tokenizer) CutsLeft() bool { return t.cutsLeft }

// Affixes returns the ids that Encode puts before and after those of a text.
func (t *Tokenizer) Affixes() (before, after []int) {
	return slices.Clone(t.before), slices.Clone(t.after)
}

// Size returns one more than the highest id. A model's vocabulary may be padded beyond it.
func (t *Tokenizer) Size() int { return len(t.tokens) }

// ID returns the id of a token as the vocabulary spells it, such as "<|im_end|>" or "ĠMary".
func (t *Tokenizer) ID(token string) (int, bool) {
	if id, ok := t.added[token]; ok {
		return id, true
	}
	id, ok := t.ids[token]
	return id, ok
}

// Spelling returns a token as the vocabulary spells it, or "" for an unused id.
func (t *Tokenizer) Spelling(id int) string {
	if id < 0 || id >= len(t.tokens) {
		return ""
	}
	return t.tokens[id]
}

// Named returns the special tokens of a folder's tokenizer by keys such as "bos_token", its class's own among them.
func (t *Tokenizer) Named() map[string]string { return maps.Clone(t.named) }

// Special reports whether id is a control token, such as BOS, rather than text.
func (t *Tokenizer) Special(id int) bool { return t.special[id] }
