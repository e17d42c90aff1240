package gguf

import (
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/tokenizer"
)

// casedLetters is what DeepSeek LLM takes for the letters of a word.
const casedLetters = "" +
	"A-Za-z\u00b5\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u01ba\u01bc-\u01bf\u01c4-\u0293\u0295-\u02af\u0370-\u0373" +
	"\u0376\u0377\u037b-\u037d\u037f\u0386\u0388-\u038a\u038c\u038e-\u03a1\u03a3-\u03f5\u03f7-\u0481" +
	"\u048a-\u052f\u0531-\u0556\u10a0-\u10c5\u13a0-\u13f5\u13f8-\u13fd\u1c90-\u1cba\u1cbd-\u1cbf\u1d00-\u1d2b" +
	"\u1d6b-\u1d77\u1d79-\u1d9a\u1e00-\u1f15\u1f18-\u1f1d\u1f20-\u1f45\u1f48-\u1f4d\u1f50-\u1f57\u1f59\u1f5b" +
	"\u1f5d\u1f5f-\u1f7d\u1f80-\u1fb4\u1fb6-\u1fbc\u1fbe\u1fc2-\u1fc4\u1fc6-\u1fcc\u1fd0-\u1fd3\u1fd6-\u1fdb" +
	"\u1fe0-\u1fec\u1ff2-\u1ff4\u1ff6-\u1ffc\u2102\u2107\u210a-\u2113\u2115\u2119-\u211d\u2124\u2126\u2128" +
	"\u212a-\u212d\u212f-\u2134\u2139\u213c-\u213f\u2145-\u2149\u214e\u2183\u2184\u2c00-\u2c7b\u2c7e-\u2ce4" +
	"\u2ceb-\u2cee\u2cf2\u2cf3\ua640-\ua66d\ua680-\ua69b\ua722-\ua76f\ua771-\ua787\ua78b-\ua78e\uab70-\uabbf" +
	"\ufb00-\ufb06\ufb13-\ufb17\uff21-\uff3a\uff41-\uff5a\U00010400-\U0001044f\U000104b0-\U000104d3" +
	"\U000104d8-\U000104fb\U00010c80-\U00010cb2\U00010cc0-\U00010cf2\U000118a0-\U000118df" +
	"\U0001e900-\U0001e943"

const (
	contractions = `(?i:'s|'t|'re|'ve|'m|'ll|'d)`
	wordStart    = `[^\r\n\p{L}\p{N}]?`
	plainWords   = contractions + `|` + wordStart + `\p{L}+`
	spaces       = `|\s*[\r\n]+|\s+(?!\S)|\s+`
	upper        = `[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`
	lower        = `[\p{Ll}\p{Lm}\p{Lo}\p{M}]`
	lowerWord    = wordStart + upper + `*` + lower + `+`
	upperWord    = wordStart + upper + `+` + lower + `*`
	signs        = `| ?[^\s\p{L}\p{N}]+`
	lineBreak    = `[\r\n]`
	threeDigits  = `[0-9][0-9][0-9]`
	eastAsian    = "[\u0800-\u9fa5\uac00-\ud7ff]+"

	gpt2Pattern   = tokenizer.GPT2Pattern
	llama3Pattern = plainWords + `|\p{N}{1,3}` + signs + `[\r\n]*` + spaces
	tekkenPattern = lowerWord + `|` + upperWord + `|\p{N}` + signs + `[\r\n/]*` + spaces
	gpt4oPattern  = lowerWord + contractions + `?|` + upperWord + contractions + `?|\p{N}{1,3}` +
		signs + `[\r\n/]*` + spaces
	seedPattern  = plainWords + `|\p{N}| ?[^\s\p{L}\p{N}\r\n]+` + spaces
	bloomPattern = " ?[^(\\s|.,!?\u2026\u3002\uff0c\u3001\u0964\u06d4\u060c)]+"

	deepSeek3Pattern = "[!-/:-@\\[-`{-~][A-Za-z]+" + `|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*` + spaces

	// guessedPreset is for a file from before presets were named.
	guessedPreset = "default"
)

// preset is what GGUF leaves out of a byte-level tokenizer, and names in tokenizer.ggml.pre.
type preset struct {
	patterns              []string
	ignoreMerges, addsBOS bool
}

var presets = func() map[string]preset {
	all := map[string]preset{}
	add := func(names string, p preset, patterns ...string) {
		p.patterns = patterns
		for name := range strings.FieldsSeq(names) {
			all[name] = p
		}
	}
	add("gpt-2 phi-2 olmo mpt granite-docling jais trillion gigachat mellum a.x-4.0", preset{}, gpt2Pattern)
	add("smollm starcoder refact command-r codeshell exaone minerva-7b", preset{}, `\p{N}`, gpt2Pattern)
	add("llama3 llama-v3 llama-bpe falcon3 falcon-h1 midm-2.0 lfm2", preset{ignoreMerges: true, addsBOS: true},
		llama3Pattern)
	add("dbrx smaug-bpe chatglm-bpe", preset{}, llama3Pattern)
	add("glm4", preset{ignoreMerges: true}, llama3Pattern)
	add("qwen2 deepseek-r1-qwen stablelm2 hunyuan megrez kormo solar-open", preset{}, tokenizer.Qwen2Pattern)
	add("qwen35", preset{}, tokenizer.Qwen35Pattern)
	add("tekken pixtral", preset{ignoreMerges: true, addsBOS: true}, tekkenPattern)
	add("gpt-4o llama4 minimax-m2", preset{}, gpt4oPattern)
	add("seed-coder", preset{}, seedPattern)
	add("bloom poro-chat gpt3-finnish", preset{}, bloomPattern)
	add("viking", preset{}, bloomPattern, `\p{N}`)
	add("falcon", preset{}, "[\\p{P}$+<=>^~|`]+", gpt2Pattern, threeDigits)
	add("deepseek-coder", preset{}, lineBreak, `\s?\p{L}+`, `\s?\p{P}+`, eastAsian, `\p{N}`)
	add("deepseek-llm", preset{}, lineBreak, `\s?[`+casedLetters+`]+`,
		"\\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+", `\s+$`, eastAsian, `\p{N}+`)
	add("deepseek-v3 hunyuan-dense", preset{}, `\p{N}{1,3}`, "[\u4e00-\u9fa5\u3040-\u30ff]+", deepSeek3Pattern)
	add(guessedPreset, preset{}, `[\p{P}$+<=>^~|]+`, gpt2Pattern, `\p{N}+`, threeDigits)
	return all
}()
