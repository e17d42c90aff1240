package gguf

import (
	"maps"
	"slices"
	"strings"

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

const (
	ggml      = "tokenizer.ggml."
	spaceMark = "▁"

	contractions = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|`
	wordStart    = `[^\r\n\p{L}\p{N}]?`
	spaces       = `|\s*[\r\n]+|\s+(?!\S)|\s+`
	upper        = `[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`
	lower        = `[\p{Ll}\p{Lm}\p{Lo}\p{M}]`

	llama3Pattern = contractions + wordStart + `\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*` + spaces
	qwen2Pattern  = contractions + wordStart + `\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*` + spaces
	qwen35Pattern = contractions + wordStart + `[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*` + spaces
	tekkenPattern = wordStart + upper + `*` + lower + `+|` + wordStart + upper + `+` + lower + `*|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*` + spaces
)

// preset is what GGUF leaves out of a byte-level tokenizer, and names in tokenizer.ggml.pre.
type preset struct {
	patterns              []string
	ignoreMerges, addsBOS bool
}

var presets = func() map[string]preset {
	all := map[string]preset{}
	for names, p := range map[string]preset{
		"gpt-2 phi-2 olmo mpt granite-docling":   {patterns: []string{tokenizer.GPT2Pattern}},
		"smollm starcoder refact command-r":      {patterns: []string{`\p{N}`, tokenizer.GPT2Pattern}},
		"llama3 llama-v3 llama-bpe falcon3 lfm2": {patterns: []string{llama3Pattern}, ignoreMerges: true, addsBOS: true},
		"dbrx smaug-bpe":                         {patterns: []string{llama3Pattern}},
		"qwen2 deepseek-r1-qwen":                 {patterns: []string{qwen2Pattern}},
		"qwen35":                                 {patterns: []string{qwen35Pattern}},
		"tekken pixtral":                         {patterns: []string{tekkenPattern}, ignoreMerges: true, addsBOS: true},
	} {
		for name := range strings.FieldsSeq(names) {
			all[name] = p
		}
	}
	return all
}()

// turnEnders are tokens that end a generation wherever they are control tokens. GGUF keeps
// only one of a model's end tokens, so llama.cpp too knows the others by their names.
var turnEnders = strings.Fields(`<|eot_id|> <|eom_id|> <|end_of_text|> <|im_end|> <|endoftext|> <|end|>
	<end_of_turn> <turn|> <eos> </s> <end_of_utterance>`)

// vocabulary is a tokenizer in the making.
type vocabulary struct {
	tokenizer.Definition
	tokens []string
	// The ids to use when the file names none, by keys such as "bos", and whether to add BOS unless it says.
	defaults map[string]int
	addsBOS  bool
}

func (t *translation) readTokenizer() {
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
	default:
		t.refuse(ggml+"model", "gpt2, llama, gemma4 or bert")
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
	if t.flag(ggml+"add_eos_token", false) || kind == "bert" {
		after = id(last)
	}
	if t.err != nil {
		return
	}
	built, err := tokenizer.New(&v.Definition)
	if err == nil {
		t.Tokenizer, err = built.WithAffixes(before, after)
	}
	if err != nil {
		t.fail("its tokenizer: %w", err)
		return
	}
	ends := slices.Concat(id("eos"), id("eot"), id("eom"))
	for _, token := range v.AddedTokens {
		if slices.Contains(turnEnders, token.Content) && (token.Special || token.Content == "<end_of_turn>") {
			ends = append(ends, token.ID)
		}
	}
	t.Config["eos_token_id"] = ends
	t.readTemplates()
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
	v.Model = tokenizer.Model{Type: "BPE", Vocabulary: make(tokenizer.Vocabulary, len(v.tokens))}
	for id, token := range v.tokens {
		switch role := types[id]; {
		case role == unusedToken && strings.HasPrefix(token, "[PAD"): // the converter's filler up to the table's length
			continue
		case role == unknownToken, role == controlToken, role == userToken:
			v.AddedTokens = append(v.AddedTokens, tokenizer.AddedToken{ID: id, Content: token, Special: role != userToken})
		case kind == "bert": // GGUF marks the tokens that start a word, and WordPiece the others
			if word, starts := strings.CutPrefix(token, spaceMark); starts {
				token = word
			} else {
				token = "##" + token
			}
		}
		v.Model.Vocabulary[token] = id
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
	p, ok := presets[t.text(ggml+"pre", "")]
	if !ok {
		t.refuse(ggml+"pre", "one of "+strings.Join(slices.Sorted(maps.Keys(presets)), ", "))
	}
	t.readMerges(v)
	v.Model.IgnoreMerges, v.addsBOS = p.ignoreMerges, p.addsBOS
	if t.flag(ggml+"normalizer.nfc", false) {
		v.Normalizer = &tokenizer.Step{Type: "NFC"}
	}
	var steps []tokenizer.Step
	for _, pattern := range p.patterns {
		steps = append(steps, tokenizer.Step{Type: "Split", Pattern: tokenizer.Pattern{Regex: pattern}, Behavior: "Isolated"})
	}
	v.Decoder = &tokenizer.Step{Type: "ByteLevel", AddPrefixSpace: new(false), UseRegex: new(false)}
	v.PreTokenizer = &tokenizer.Step{Type: "Sequence", PreTokenizers: append(steps, *v.Decoder)}
}

func replacing(old, replacement string) tokenizer.Step {
	return tokenizer.Step{Type: "Replace", Pattern: tokenizer.Pattern{String: old}, Content: replacement}
}

func (t *translation) sentencePiece(v *vocabulary, scored bool) {
	v.Model.ByteFallback, v.addsBOS = true, true
	if scored {
		v.defaults = map[string]int{"unknown": 0, "bos": 1, "eos": 2}
		v.Model.Scores = make([]float32, len(v.tokens))
		scores := t.numbers(ggml + "scores")
		for id := range min(len(scores), len(v.tokens)) {
			v.Model.Scores[id] = float32(scores[id])
		}
		if len(scores) < len(v.tokens) {
			t.fail("its tokenizer has %d tokens and %d scores", len(v.tokens), len(scores))
		}
	} else {
		t.readMerges(v)
	}
	normalizers := []tokenizer.Step{replacing(" ", spaceMark)}
	decoders := []tokenizer.Step{replacing(spaceMark, " "), {Type: "ByteFallback"}, {Type: "Fuse"}}
	if t.flag(ggml+"add_space_prefix", scored) {
		decoders = append(decoders, tokenizer.Step{Type: "Strip", Content: " ", Start: 1})
		if scheme := t.text(ggml+"metaspace.prepend_scheme", ""); scheme != "" {
			v.PreTokenizer = &tokenizer.Step{Type: "Metaspace", Replacement: spaceMark, PrependScheme: scheme, Split: new(false)}
		} else {
			normalizers = append(normalizers, tokenizer.Step{Type: "Prepend", Prepend: spaceMark})
		}
	}
	v.Normalizer = &tokenizer.Step{Type: "Sequence", Normalizers: normalizers}
	v.Decoder = &tokenizer.Step{Type: "Sequence", Decoders: decoders}
}

func (t *translation) wordPiece(v *vocabulary) {
	v.defaults = map[string]int{"unknown": 100, "bos": 101, "seperator": 102}
	v.Model.Type, v.Model.SubwordPrefix, v.Model.MaxWordLength = "WordPiece", "##", 100
	lowercase := t.flag(ggml+"normalizer.lowercase", true)
	v.Normalizer = &tokenizer.Step{
		Type: "BertNormalizer", CleanText: true, HandleChinese: true,
		Lowercase: lowercase, StripAccents: new(t.flag(ggml+"normalizer.strip_accents", lowercase)),
	}
	v.PreTokenizer = &tokenizer.Step{Type: "BertPreTokenizer"}
	v.Decoder = &tokenizer.Step{Type: "WordPiece", Prefix: "##", Cleanup: true}
	t.copy(t.Config, ggml+"token_type_count", "type_vocab_size")
}

func (t *translation) readTemplates() {
	t.Templates = map[string]string{}
	for name, key := range map[string]string{"default": "tokenizer.chat_template", "tool_use": "tokenizer.chat_template.tool_use"} {
		if source := t.text(key, ""); source != "" {
			t.Templates[name] = source
		}
	}
}
