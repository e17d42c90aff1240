package gguf

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/suggest"
	"github.com/dopplernb/dopplernb/engine/internal/tokenizer"
)

// The types of a token.
const (
	normalToken = 1 + iota
	unknownToken
	controlToken
	userToken
	unusedToken
)

const ggml = "tokenizer.ggml."

// turnEnders are tokens that end a generation wherever they are control tokens. GGUF keeps
// only one of a model's end tokens, so llama.cpp too knows the others by their names.
var turnEnders = strings.Fields(`<|eot_id|> <|eom_id|> <|end_of_text|> <|im_end|> <|endoftext|> <|end|>
	<end_of_turn> <turn|> <eos> </s> <end_of_utterance> <|tool_response>`)

// looseEnders are those of turnEnders that Gemma's files keep as ordinary added tokens.
var looseEnders = []string{"<end_of_turn>", "<|tool_response>"}

// vocabulary is a tokenizer in the making.
type vocabulary struct {
	tokenizer.Definition
	tokens []string
	// The ids to use when the file names none, by keys such as "bos", and whether to add BOS unless it says.
	defaults map[string]int
	addsBOS  bool
}

// readTokenizer keeps its faults apart, since a model runs on token ids without it.
func (t *translation) readTokenizer() {
	if t.err != nil {
		return
	}
	t.translateTokenizer()
	if t.err != nil {
		t.TokenizerErr = fmt.Errorf("%s: %w", t.Weights.Source, t.err)
		t.err = nil
	}
}

func (t *translation) translateTokenizer() {
	kind := t.text(ggml+"model", "none")
	if kind == "none" || kind == "no_vocab" {
		return
	}
	v, last := t.readVocabulary(kind), "eos"
	switch kind {
	case "gpt2":
		t.byteLevel(v)
	case "llama", "gemma4":
		t.sentencePiece(v, kind == "llama")
	case "bert":
		t.wordPiece(v)
		last = "seperator" // GGUF's spelling
	case "t5":
		t.unigram(v)
	default:
		t.refuse(ggml+"model", "gpt2, llama, gemma4, bert or t5")
	}
	id := func(role string) []int {
		key := ggml + role + "_token_id"
		if fallback, ok := v.defaults[role]; ok || t.has(key) {
			if found := t.number(key, float64(fallback)); found >= 0 && found < float64(len(v.tokens)) {
				return []int{int(found)}
			}
		}
		return nil
	}
	t.SpecialTokens = map[string]string{}
	for role, name := range map[string]string{"bos": "bos_token", "eos": "eos_token", "unknown": "unk_token", "padding": "pad_token"} {
		for _, found := range id(role) {
			t.SpecialTokens[name] = v.tokens[found]
		}
	}
	if kind != "gpt2" {
		v.Model.Unknown = t.SpecialTokens["unk_token"]
	}
	var before, after []int
	// Early files of Gemma 4 wrongly deny its BOS, and BERT's frame does not depend on these keys.
	if t.flag(ggml+"add_bos_token", v.addsBOS) || kind == "gemma4" || kind == "bert" {
		before = id("bos")
	}
	if t.flag(ggml+"add_eos_token", kind == "t5") || kind == "bert" {
		after = id(last)
	}
	ends := slices.Concat(id("eos"), id("eot"), id("eom"))
	for _, token := range v.AddedTokens {
		if slices.Contains(turnEnders, token.Content) && (token.Special || slices.Contains(looseEnders, token.Content)) {
			ends = append(ends, token.ID)
		}
	}
	t.Config["eos_token_id"] = ends
	t.readTemplates()
	if t.err != nil {
		return
	}
	applyName(t.text("general.name", ""), v.AddedTokens)
	built, err := tokenizer.New(&v.Definition)
	if err == nil {
		t.Tokenizer, err = built.WithAffixes(before, after)
	}
	if err != nil {
		t.fail("its tokenizer: %w", err)
	}
}

func (t *translation) readVocabulary(kind string) *vocabulary {
	v := &vocabulary{tokens: t.texts(ggml + "tokens")}
	types := t.numbers(ggml + "token_type")
	if types == nil {
		types = slices.Repeat([]float64{normalToken}, len(v.tokens))
	}
	if len(v.tokens) == 0 || len(types) < len(v.tokens) {
		t.fail("its tokenizer has %d tokens and %d token types", len(v.tokens), len(types))
		v.tokens = nil
	}
	v.Model = tokenizer.Model{Type: "BPE", Vocabulary: tokenizer.Vocabulary{IDs: make(map[string]int, len(v.tokens))}}
	for id, token := range v.tokens {
		switch role := types[id]; {
		case role == unusedToken && strings.HasPrefix(token, "[PAD"): // the converter's filler up to the table's length
			continue
		case role == unknownToken, role == controlToken, role == userToken:
			v.AddedTokens = append(v.AddedTokens, tokenizer.AddedToken{ID: id, Content: token, Special: role != userToken})
		case kind == "bert": // GGUF marks the tokens that start a word, and WordPiece the others
			if word, starts := strings.CutPrefix(token, tokenizer.SpaceMark); starts {
				token = word
			} else {
				token = "##" + token
			}
		}
		v.Model.Vocabulary.IDs[token] = id
	}
	return v
}

func (t *translation) readMerges(v *vocabulary) {
	var err error
	if !t.has(ggml + "merges") {
		t.refuse(ggml+"merges", "a list of pairs")
	} else if v.Model.Merges, err = tokenizer.ParseMerges(t.texts(ggml + "merges")); err != nil {
		t.fail("its tokenizer: %w", err)
	}
}

func (t *translation) byteLevel(v *vocabulary) {
	name := cmp.Or(t.text(ggml+"pre", ""), guessedPreset)
	if name == guessedPreset {
		t.Warn("its %spre does not say how a text splits into words, so llama.cpp's guess is used, "+
			"and ids may differ from the model's own; convert the model again, or pass token ids", ggml)
	}
	p, ok := presets[name]
	if !ok {
		// Every call on ids repeats this, so it does not list them all.
		t.refuse(ggml+"pre", fmt.Sprintf("one of the %d that are known, such as %s; "+
			"the model's safetensors come with a tokenizer.json, which needs no such name", len(presets)-1,
			strings.Join(suggest.Near(fmt.Sprintf("%.80s", name), slices.Sorted(maps.Keys(presets))), ", ")))
	}
	t.readMerges(v)
	v.Model.IgnoreMerges, v.addsBOS = p.ignoreMerges, p.addsBOS
	if t.flag(ggml+"normalizer.nfc", false) {
		v.Normalizer = &tokenizer.Step{Type: "NFC"}
	}
	v.UseByteLevel(p.patterns...)
}

// scores returns one for each token.
func (t *translation) scores(v *vocabulary) []float64 {
	scores := t.numbers(ggml + "scores")
	if len(scores) < len(v.tokens) {
		t.fail("its tokenizer has %d tokens and %d scores", len(v.tokens), len(scores))
		return nil
	}
	return scores[:len(v.tokens)]
}

func (t *translation) sentencePiece(v *vocabulary, scored bool) {
	v.Model.ByteFallback, v.addsBOS = true, true
	if scored {
		v.defaults = map[string]int{"unknown": 0, "bos": 1, "eos": 2}
		for _, score := range t.scores(v) {
			v.Model.Scores = append(v.Model.Scores, float32(score))
		}
	} else {
		t.readMerges(v)
	}
	normalizers := []tokenizer.Step{tokenizer.Replacing(" ", tokenizer.SpaceMark)}
	prefixed := t.flag(ggml+"add_space_prefix", scored)
	if scheme := t.text(ggml+"metaspace.prepend_scheme", ""); prefixed && scheme != "" {
		v.PreTokenizer = tokenizer.SpaceMarker(scheme)
	} else if prefixed {
		normalizers = append(normalizers, tokenizer.Step{Type: "Prepend", Prepend: tokenizer.SpaceMark})
	}
	v.Normalizer = &tokenizer.Step{Type: "Sequence", Normalizers: normalizers}
	v.Decoder = tokenizer.SentencePieceDecoder(prefixed)
}

// unigram is what GGUF calls t5, and multilingual embedders have.
func (t *translation) unigram(v *vocabulary) {
	v.defaults = map[string]int{"eos": 1, "unknown": 2}
	v.Model.Type, v.Model.UnknownID = "Unigram", new(t.whole(ggml+"unknown_token_id", v.defaults["unknown"]))
	lowest := 0.0
	for id, score := range t.scores(v) {
		if _, used := v.Model.Vocabulary.IDs[v.tokens[id]]; used {
			lowest = min(lowest, score)
		}
		// A filler's score is far below any token's, and must not become the measure for unknown characters.
		token := tokenizer.ScoredToken{Text: v.tokens[id], Score: max(score, lowest)}
		v.Model.Vocabulary.Scored = append(v.Model.Vocabulary.Scored, token)
	}
	var characterMap []byte
	for _, value := range t.numbers(ggml + "precompiled_charsmap") {
		characterMap = append(characterMap, byte(int(value))) // some files store them signed
	}
	normalizers := tokenizer.SentencePieceCleaning(characterMap, t.flag(ggml+"remove_extra_whitespaces", false))
	v.Normalizer = &tokenizer.Step{Type: "Sequence", Normalizers: normalizers}
	prefixed := t.flag(ggml+"add_space_prefix", false)
	if v.PreTokenizer = tokenizer.SpaceMarker("never"); prefixed {
		v.PreTokenizer = tokenizer.SpaceMarker("always")
	}
	v.Decoder = tokenizer.SentencePieceDecoder(prefixed)
}

func (t *translation) wordPiece(v *vocabulary) {
	v.defaults = map[string]int{"unknown": 100, "bos": 101, "seperator": 102}
	lowercase := t.flag(ggml+"normalizer.lowercase", true)
	v.UseWordPiece(lowercase, new(t.flag(ggml+"normalizer.strip_accents", lowercase)))
}

func (t *translation) readTemplates() {
	t.Templates = map[string]string{}
	for name, key := range map[string]string{"default": "tokenizer.chat_template", "tool_use": "tokenizer.chat_template.tool_use"} {
		if source := t.text(key, ""); source != "" {
			t.Templates[name] = source
		}
	}
}
