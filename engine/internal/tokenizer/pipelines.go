package tokenizer

// The usual steps of each kind of tokenizer, for the formats that store only a vocabulary.

// SpaceMark is how SentencePiece spells a space.
const SpaceMark = "▁"

// The patterns of Qwen's words.
const (
	Qwen2Pattern  = qwenStart + `\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+` + qwenEnd
	Qwen35Pattern = qwenStart + `[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+` + qwenEnd

	qwenStart = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?`
	qwenEnd   = `[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

// UseByteLevel makes the definition a byte-level BPE, whose words are found by each of these patterns in turn.
func (d *Definition) UseByteLevel(patterns ...string) {
	var steps []Step
	for _, pattern := range patterns {
		steps = append(steps, isolating(pattern))
	}
	d.Model.Type = "BPE"
	d.Decoder = &Step{Type: "ByteLevel", AddPrefixSpace: new(false), UseRegex: new(false)}
	d.PreTokenizer = &Step{Type: "Sequence", PreTokenizers: append(steps, *d.Decoder)}
}

// UseWordPiece makes the definition BERT's. A nil stripAccents follows lowercase.
func (d *Definition) UseWordPiece(lowercase bool, stripAccents *bool) {
	d.Model.Type, d.Model.SubwordPrefix, d.Model.MaxWordLength = "WordPiece", "##", 100
	d.Normalizer = &Step{
		Type: "BertNormalizer", CleanText: true, HandleChinese: true, Lowercase: lowercase, StripAccents: stripAccents,
	}
	d.PreTokenizer = &Step{Type: "BertPreTokenizer"}
	d.Decoder = &Step{Type: "WordPiece", Prefix: "##", Cleanup: true}
}

// SentencePieceDecoder returns the decoder of marked spaces and byte tokens. If prefixed, it drops a text's first space.
func SentencePieceDecoder(prefixed bool) *Step {
	steps := []Step{Replacing(SpaceMark, " "), {Type: "ByteFallback"}, {Type: "Fuse"}}
	if prefixed {
		steps = append(steps, Step{Type: "Strip", Content: " ", Start: 1})
	}
	return &Step{Type: "Sequence", Decoders: steps}
}

// SpaceMarker returns the pre-tokeniser that marks spaces, and by its scheme puts one before a text.
func SpaceMarker(scheme string) *Step {
	return &Step{Type: "Metaspace", Replacement: SpaceMark, PrependScheme: scheme, Split: new(false)}
}

// SentencePieceCleaning returns the normalisers that apply a character map, and perhaps drop every space that does not
// part two words.
func SentencePieceCleaning(characterMap []byte, dropsSpaces bool) []Step {
	steps := []Step{{Type: "Precompiled", CharacterMap: characterMap}}
	if dropsSpaces {
		steps = append(steps, Step{Type: "Replace", Pattern: Pattern{Regex: `\A +| (?= |\z)`}})
	}
	return steps
}

// Replacing returns the step that replaces a string.
func Replacing(old, replacement string) Step {
	return Step{Type: "Replace", Pattern: Pattern{String: old}, Content: replacement}
}

func isolating(pattern string) Step {
	return Step{Type: "Split", Pattern: Pattern{Regex: pattern}, Behavior: "Isolated"}
}
