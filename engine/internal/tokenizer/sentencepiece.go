package tokenizer

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
)

// readSentencePiece reads tokenizer.model as transformers converts it. The classes of Llama and Gemma take only its
// vocabulary; without one of them, its own settings count.
func (r *reading) readSentencePiece() error {
	if info, err := os.Stat(r.path(sentencePieceFile)); err == nil && info.Size() > maxModelBytes {
		return fmt.Errorf("%s has %d bytes, and the limit is %d", r.path(sentencePieceFile), info.Size(), maxModelBytes)
	}
	data, err := jsonfile.Bytes(r.path(sentencePieceFile))
	if err != nil {
		return err
	}
	m, err := parseSentencePiece(data)
	if err != nil {
		return fmt.Errorf("%s: %w", r.path(sentencePieceFile), err)
	}
	if m.kind == unigramModel && r.class.name != genericClass {
		r.warn(sentencePieceFile, "it is a unigram model and is run as one, though transformers' %s would take it for BPE",
			r.class.name)
		r.class = class{name: genericClass}
	}
	for id, piece := range m.pieces {
		if m.types[id] == controlPiece || m.types[id] == userPiece && r.class.name != genericClass {
			r.extra = append(r.extra, AddedToken{Content: piece.Text, Special: m.types[id] == controlPiece})
		}
	}
	if r.class.name == genericClass {
		r.followSentencePiece(m)
	} else {
		r.takeSentencePieceVocabulary(m)
	}
	return nil
}

func (r *reading) takeSentencePieceVocabulary(m *sentencePieceModel) {
	ids := Listed(m.pieces).IDs
	merges := mergesOf(m.pieces, ids, func(a, b merging) int { return cmp.Compare(a.id, b.id) })
	r.Model = Model{Type: "BPE", Vocabulary: Vocabulary{IDs: ids}, Merges: merges, FuseUnknown: true, ByteFallback: true}
	r.Model.Unknown = m.unknown()
	if r.class.name == llamaClass {
		r.markSpacesAsLlama()
		return
	}
	r.Normalizer = new(Replacing(" ", SpaceMark))
	r.Decoder = SentencePieceDecoder(false)
}

// markSpacesAsLlama puts a space before a text. With legacy, one also follows each added token.
func (r *reading) markSpacesAsLlama() {
	prefixed, scheme := onByDefault(r.settings.AddPrefixSpace), "first"
	if !prefixed {
		scheme = "never"
	} else if isOn(r.settings.Legacy) {
		scheme = "always"
	}
	r.Normalizer, r.PreTokenizer, r.Decoder = nil, SpaceMarker(scheme), SentencePieceDecoder(prefixed)
}

func (r *reading) followSentencePiece(m *sentencePieceModel) {
	if m.kind == bpeModel {
		r.renamePieces(m)
	}
	vocabulary := Listed(m.pieces)
	r.nameDefaults(m.named, func(text string) bool {
		_, known := vocabulary.IDs[text]
		return known
	})
	userTokens := m.userTokens()
	r.Model = Model{Type: "Unigram", Vocabulary: vocabulary, ByteFallback: m.byteFallback}
	if id := slices.Index(m.types, unknownPiece); id >= 0 {
		r.Model.UnknownID = &id
	}
	if m.kind == bpeModel {
		normal := maps.Clone(vocabulary.IDs)
		maps.DeleteFunc(normal, func(_ string, id int) bool { return m.types[id] != normalPiece })
		r.Model.Merges = mergesOf(m.pieces, normal, func(a, b merging) int {
			return cmp.Or(cmp.Compare(m.pieces[b.id].Score, m.pieces[a.id].Score), cmp.Compare(a.id, b.id))
		})
		r.Model.Type, r.Model.Unknown = "BPE", m.unknown()
		r.Model.FuseUnknown, r.Model.IgnoreMerges = true, len(userTokens) > 0
	}

	normalizers := SentencePieceCleaning(m.characterMap, m.dropsSpaces)
	var preTokenizers []Step
	switch {
	case m.prefixed && onByDefault(r.settings.Legacy):
		// SentencePiece puts its space even before another, and Metaspace does not.
		twice := Step{Type: "Replace", Pattern: Pattern{Regex: `\A[ ` + SpaceMark + `]`}, Content: SpaceMark + SpaceMark}
		normalizers = append(normalizers, twice)
		preTokenizers = append(preTokenizers, *SpaceMarker("always"))
	case m.prefixed:
		preTokenizers = append(preTokenizers, *SpaceMarker("first"))
	case m.marksSpaces:
		normalizers = append(normalizers, Replacing(" ", SpaceMark))
	}
	if len(userTokens) > 0 {
		preTokenizers = append(preTokenizers, isolating(strings.Join(mapped(userTokens, regexp.QuoteMeta), "|")))
	}
	r.Normalizer = &Step{Type: "Sequence", Normalizers: normalizers}
	r.PreTokenizer = &Step{Type: "Sequence", PreTokenizers: preTokenizers}
	r.Decoder = SentencePieceDecoder(m.prefixed)
	for id, token := range r.numbered {
		token.Normalized = token.Normalized && !m.prefixed
		r.numbered[id] = token
	}
}

// renamePieces lets an added token take the place of the piece with its id, as fine-tunes do with spare ones.
func (r *reading) renamePieces(m *sentencePieceModel) {
	ids := Listed(m.pieces).IDs
	for id, token := range r.numbered {
		if _, known := ids[token.Content]; !known && id >= 0 && id < len(m.pieces) && token.Content != "" {
			m.pieces[id].Text = token.Content
		}
	}
}

func (m *sentencePieceModel) unknown() string {
	if id := slices.Index(m.types, unknownPiece); id >= 0 {
		return m.pieces[id].Text
	}
	return ""
}

// userTokens returns the tokens that are never split or merged, the longest first.
func (m *sentencePieceModel) userTokens() []string {
	var tokens []string
	for id, piece := range m.pieces {
		if m.types[id] == userPiece {
			tokens = append(tokens, piece.Text)
		}
	}
	slices.SortStableFunc(tokens, func(a, b string) int { return len(b) - len(a) })
	return tokens
}

// merging is one way to make the token id: from its first cut bytes, and the rest.
type merging struct{ id, cut int }

// mergesOf returns every way to make one of the tokens in ids from two others. Those of one token stay in the order of
// their cuts.
func mergesOf(pieces []ScoredToken, ids map[string]int, order func(a, b merging) int) Merges {
	has := func(text string) bool {
		_, known := ids[text]
		return known
	}
	var found []merging
	for id, piece := range pieces {
		for cut := range piece.Text {
			if cut > 0 && has(piece.Text[:cut]) && has(piece.Text[cut:]) && has(piece.Text) {
				found = append(found, merging{id, cut})
			}
		}
	}
	slices.SortStableFunc(found, order)
	merges := make(Merges, len(found))
	for i, m := range found {
		text := pieces[m.id].Text
		merges[i] = [2]string{text[:m.cut], text[m.cut:]}
	}
	return merges
}
