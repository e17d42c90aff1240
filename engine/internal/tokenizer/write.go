package tokenizer

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
)

type object = map[string]any

// Definition returns what the tokenizer was built from, which must not be changed. Affixes overrules its PostProcessor.
func (t *Tokenizer) Definition() *Definition { return t.definition }

// Kind is BPE, Unigram or WordPiece.
func (d *Definition) Kind() string { return d.Model.kind() }

// Steps returns the normalisers and pre-tokenisers of one type.
func (d *Definition) Steps(name string) []*Step {
	return slices.Concat(d.Normalizer.ofType(name), d.PreTokenizer.ofType(name))
}

// Words returns the parts into which the pre-tokenisers split a text.
func (t *Tokenizer) Words(text string) ([]string, error) {
	pieces, err := t.preTokenize(piece{text, true})
	words := make([]string, len(pieces))
	for i, p := range pieces {
		words[i] = p.text
	}
	return words, err
}

// JSON returns a tokenizer.json that Python's tokenizers reads as this tokenizer, for one text at a time.
func (t *Tokenizer) JSON() ([]byte, error) {
	d := t.definition
	return json.Marshal(object{
		"version": "1.0", "added_tokens": append([]AddedToken{}, d.AddedTokens...), "model": t.modelObject(),
		"normalizer": d.Normalizer.object("normalizers"), "pre_tokenizer": d.PreTokenizer.object("pretokenizers"),
		"post_processor": t.templateObject(), "decoder": d.Decoder.object("decoders"),
	})
}

func (t *Tokenizer) modelObject() object {
	m := &t.definition.Model
	if m.kind() == "Unigram" {
		var pairs [][2]any
		for _, token := range m.Vocabulary.Scored {
			pairs = append(pairs, [2]any{token.Text, token.Score})
		}
		return object{"type": "Unigram", "vocab": pairs, "unk_id": m.UnknownID, "byte_fallback": m.ByteFallback}
	}
	o := object{"type": m.kind(), "vocab": m.Vocabulary.IDs}
	for key, value := range map[string]string{
		"unk_token": m.Unknown, "continuing_subword_prefix": m.SubwordPrefix, "end_of_word_suffix": m.WordSuffix,
	} {
		if value != "" {
			o[key] = value
		}
	}
	if m.kind() == "WordPiece" {
		o["max_input_chars_per_word"] = m.MaxWordLength
		return o
	}
	o["merges"], o["fuse_unk"] = m.Pairs(), m.FuseUnknown
	o["byte_fallback"], o["ignore_merges"] = m.ByteFallback, m.IgnoreMerges
	return o
}

// Pairs returns the Merges, or those that stand for the Scores: each way to join two tokens into a third.
func (m *Model) Pairs() Merges {
	pairs, ids := append(Merges{}, m.Merges...), m.Vocabulary.IDs
	if m.Scores == nil {
		return pairs
	}
	for _, token := range slices.SortedFunc(maps.Keys(ids), func(a, b string) int {
		return cmp.Or(cmp.Compare(m.Scores[ids[b]], m.Scores[ids[a]]), cmp.Compare(ids[a], ids[b]))
	}) {
		for at := range token {
			_, hasLeft := ids[token[:at]]
			if _, hasRight := ids[token[at:]]; at > 0 && hasLeft && hasRight {
				pairs = append(pairs, [2]string{token[:at], token[at:]})
			}
		}
	}
	return pairs
}

func (t *Tokenizer) templateObject() object {
	special := object{}
	tokens := func(ids []int, segment int) (items []object) {
		for _, id := range ids {
			name := t.Spelling(id)
			special[name] = object{"id": name, "ids": []int{id}, "tokens": []string{name}}
			items = append(items, object{"SpecialToken": object{"id": name, "type_id": segment}})
		}
		return items
	}
	text := func(name string, segment int) []object {
		return append([]object{{"Sequence": object{"id": name, "type_id": segment}}}, tokens(t.after, segment)...)
	}
	single := slices.Concat(tokens(t.before, 0), text("A", 0))
	pair := slices.Concat(single, text("B", 1))
	return object{"type": "TemplateProcessing", "single": single, "pair": pair, "special_tokens": special}
}

// object spells a step of the stage whose sequences list their parts under that key.
func (s *Step) object(stage string) object {
	if s == nil {
		return nil
	}
	o := s.members(stage)
	o["type"] = s.Type
	return o
}

// members has only what the step's type takes, since Python's reader tells some types apart by their members.
func (s *Step) members(stage string) object {
	pattern := object{"String": s.Pattern.String}
	if s.Pattern.Regex != "" {
		pattern = object{"Regex": s.Pattern.Regex}
	}
	switch s.Type {
	case "Sequence":
		parts := []object{}
		for _, part := range s.flatten() {
			if part.Type != "Precompiled" || len(part.CharacterMap) > 0 {
				parts = append(parts, part.object(stage))
			}
		}
		return object{stage: parts}
	case "Split":
		return object{"pattern": pattern, "behavior": s.Behavior, "invert": s.Invert}
	case "Punctuation":
		return object{"behavior": cmp.Or(s.Behavior, "Isolated")}
	case "Digits":
		return object{"individual_digits": s.IndividualDigits}
	case "Replace":
		return object{"pattern": pattern, "content": s.Content}
	case "Prepend":
		return object{"prepend": s.Prepend}
	case "Precompiled":
		return object{"precompiled_charsmap": s.CharacterMap}
	case "Strip":
		if stage == "decoders" {
			return object{"content": s.Content, "start": s.Start, "stop": s.Stop}
		}
		return object{"strip_left": s.StripLeft, "strip_right": s.StripRight}
	case "ByteLevel":
		prefixed, splits := onByDefault(s.AddPrefixSpace), onByDefault(s.UseRegex)
		return object{"add_prefix_space": prefixed, "use_regex": splits, "trim_offsets": true}
	case "Metaspace":
		return object{"replacement": s.Replacement, "prepend_scheme": s.Scheme(), "split": onByDefault(s.Split)}
	case "BertNormalizer":
		return object{
			"clean_text": s.CleanText, "handle_chinese_chars": s.HandleChinese,
			"strip_accents": s.StripAccents, "lowercase": s.Lowercase,
		}
	case "WordPiece":
		return object{"prefix": s.Prefix, "cleanup": s.Cleanup}
	}
	return object{}
}

// Scheme says where a Metaspace step of a built tokenizer puts a space before a text: "always", "first" or "never".
func (s *Step) Scheme() string {
	scheme, _ := s.prependScheme() // building has checked it
	return scheme
}
