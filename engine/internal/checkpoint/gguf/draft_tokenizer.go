package gguf

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/tokenizer"
)

// SampleText has something of all that tokenizers treat differently.
const SampleText = "Hello, world!  It's 1234567 o'clock; WE'LL see camelCaseWords and HTTPServer (x+=y/2.50)...\n\n" +
	"\tif a<b: $`c`/\r\n  \n   3 x42 na\u00efve \u0939\u093f\u0928\u094d\u0926\u0940 \u0663\u0664\u0665\u0666 " +
	"\u4f60\u597d\u3002\u3053\u3093 \ud55c\uad6d \u041f\u0440\u0438\u0432\u0435\u0442 \U0001f600 a.\n/b end  "

// writtenPresets has one name of each of presets' groups, the commonest first.
var writtenPresets = strings.Fields(`gpt-2 smollm llama-bpe dbrx qwen2 qwen35 tekken gpt-4o seed-coder bloom viking
	falcon deepseek-coder deepseek-llm deepseek-v3`)

func (d *Draft) writeTokenizer() {
	t := d.Tokenizer
	kind, preset := d.tokenizerKind()
	d.set(ggml+"model", kind)
	if kind == "none" {
		if t != nil {
			d.Notices = append(d.Notices, "GGUF has no tokenizer like the model's, so the file has none, "+
				"nor a chat template or end tokens, and runs on token ids")
		}
		return
	}
	d.set(ggml+"pre", preset)
	d.writeTokens(kind)
	switch definition := t.Definition(); kind {
	case "gpt2":
		d.writeMerges()
		if len(definition.Steps("NFC")) > 0 {
			d.set(ggml+"normalizer.nfc", true)
		}
	case "gemma4":
		d.writeMerges()
		d.writeSpacePrefix()
	case "llama":
		d.writeScores()
		d.writeSpacePrefix()
	case "t5":
		d.writeScores()
		d.writeSpacePrefix()
		tidiers := slices.Concat(definition.Steps("Replace"), definition.Steps("WhitespaceSplit"))
		d.set(ggml+"remove_extra_whitespaces", len(tidiers) > 0)
		for _, step := range definition.Steps("Precompiled") {
			d.set(ggml+"precompiled_charsmap", step.CharacterMap)
		}
	case "bert":
		for _, step := range definition.Steps("BertNormalizer") {
			d.set(ggml+"normalizer.lowercase", step.Lowercase)
			if step.StripAccents != nil {
				d.set(ggml+"normalizer.strip_accents", *step.StripAccents)
			}
		}
	}
	d.writeRoles(kind)
	if source := d.Templates["default"]; source != "" {
		d.set("tokenizer.chat_template", source)
	}
	if source := d.Templates["tool_use"]; source != "" {
		d.set("tokenizer.chat_template.tool_use", source)
		d.set("tokenizer.chat_templates", []string{"tool_use"})
	}
}

// tokenizerKind returns the values of the keys model and pre.
func (d *Draft) tokenizerKind() (kind, preset string) {
	if d.Tokenizer == nil {
		return "none", ""
	}
	switch definition := d.Tokenizer.Definition(); {
	case definition.Kind() == "WordPiece":
		return "bert", guessedPreset
	case definition.Kind() == "Unigram":
		return "t5", guessedPreset
	case len(definition.Steps("ByteLevel")) > 0:
		if preset = findPreset(d.Tokenizer); preset != "" {
			return "gpt2", preset
		}
	case definition.Model.ByteFallback && d.architecture == "gemma4":
		return "gemma4", "gemma4"
	case definition.Model.ByteFallback:
		return "llama", guessedPreset
	}
	return "none", ""
}

// findPreset goes by how a text is split, since one pattern has many spellings.
func findPreset(t *tokenizer.Tokenizer) (found string) {
	wanted, _ := t.Words(SampleText) // a failure matches none
	for _, name := range writtenPresets {
		var definition tokenizer.Definition
		definition.UseByteLevel(presets[name].patterns...)
		splitter, err := tokenizer.New(&definition)
		if err != nil {
			continue
		}
		words, _ := splitter.Words(SampleText)
		better := found == "" || presets[found].ignoreMerges != t.Definition().Model.IgnoreMerges &&
			presets[name].ignoreMerges == t.Definition().Model.IgnoreMerges
		if better && slices.Equal(words, wanted) {
			found = name
		}
	}
	return found
}

// writeTokens lists one for each row of the embedding table, as llama.cpp requires.
func (d *Draft) writeTokens(kind string) {
	const byteToken = 6
	t := d.Tokenizer
	added := map[int]string{}
	for _, token := range t.Definition().AddedTokens {
		id, _ := t.ID(token.Content)
		added[id] = token.Content
	}
	tokens, types := make([]string, d.Vocabulary), make([]int32, d.Vocabulary)
	for id := range tokens {
		token, role := t.Spelling(id), int32(normalToken)
		switch {
		case token == "":
			token, role = fmt.Sprintf("[PAD%d]", id), unusedToken
		case t.Special(id):
			token, role = added[id], controlToken
		case added[id] != "":
			token, role = added[id], userToken
		case kind == "bert":
			var continues bool
			if token, continues = strings.CutPrefix(token, "##"); !continues {
				token = tokenizer.SpaceMark + token
			}
		case kind != "gpt2" && len(token) == len("<0x00>") && strings.HasPrefix(token, "<0x"):
			role = byteToken
		}
		tokens[id], types[id] = token, role
	}
	d.set(ggml+"tokens", tokens)
	d.set(ggml+"token_type", types)
}

func (d *Draft) writeMerges() {
	merges := []string{}
	for _, pair := range d.Tokenizer.Definition().Model.Pairs() {
		merges = append(merges, pair[0]+" "+pair[1])
	}
	d.set(ggml+"merges", merges)
}

// writeScores gives each token its own score or, in a BPE that has merges, the rank of the first that makes it.
func (d *Draft) writeScores() {
	const never = -1e9
	model := &d.Tokenizer.Definition().Model
	scores := slices.Repeat([]float64{never}, max(d.Vocabulary, d.Tokenizer.Size(), len(model.Scores)))
	for rank, pair := range slices.Backward(model.Merges) {
		scores[model.Vocabulary.IDs[pair[0]+pair[1]]] = -float64(rank)
	}
	for id, score := range model.Scores {
		scores[id] = float64(score)
	}
	for id, token := range model.Vocabulary.Scored {
		scores[id] = token.Score
	}
	if model.Vocabulary.Scored != nil { // added tokens must not become the measure for unknown characters
		clear(scores[len(model.Vocabulary.Scored):])
	}
	d.set(ggml+"scores", scores[:d.Vocabulary])
}

func (d *Draft) writeSpacePrefix() {
	definition := d.Tokenizer.Definition()
	prefixed := len(definition.Steps("Prepend")) > 0
	for _, step := range definition.Steps("Metaspace") {
		if step.Scheme() != "never" {
			prefixed = true
			d.set(ggml+"metaspace.prepend_scheme", step.Scheme())
		}
	}
	d.set(ggml+"add_space_prefix", prefixed)
}

// writeRoles names the special tokens. GGUF has room for three that end a generation.
func (d *Draft) writeRoles(kind string) {
	t := d.Tokenizer
	ids := map[string]int{}
	for role, name := range map[string]string{
		"bos": "bos_token", "eos": "eos_token", "unknown": "unk_token", "padding": "pad_token", "mask": "mask_token",
	} {
		if id, ok := t.ID(d.SpecialTokens[name]); ok {
			ids[role] = id
		}
	}
	model := &t.Definition().Model
	if id, ok := t.ID(model.Unknown); ok {
		ids["unknown"] = id
	} else if model.UnknownID != nil {
		ids["unknown"] = *model.UnknownID
	}
	before, after := t.Affixes()
	if len(before) > 0 {
		ids["bos"] = before[0]
	}
	if len(after) > 0 && kind == "bert" {
		ids["seperator"] = after[0]
	} else if len(after) > 0 {
		ids["eos"] = after[0]
	}
	ends := slices.DeleteFunc(slices.Clone(d.EndTokens), func(id int) bool {
		own, named := ids["eos"]
		return named && (id == own || t.Special(id) && slices.Contains(turnEnders, t.Spelling(id)))
	})
	for _, role := range []string{"eos", "eot", "eom"} {
		if _, taken := ids[role]; !taken && len(ends) > 0 {
			ids[role], ends = ends[0], ends[1:]
		}
	}
	for _, role := range []string{"bos", "eos", "eot", "eom", "unknown", "seperator", "padding", "mask"} {
		if id, ok := ids[role]; ok && id < d.Vocabulary {
			d.set(ggml+role+"_token_id", id)
		}
	}
	d.set(ggml+"add_bos_token", len(before) > 0)
	d.set(ggml+"add_eos_token", len(after) > 0 && kind != "bert")
}
