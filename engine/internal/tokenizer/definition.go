package tokenizer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Definition is the contents of a tokenizer.json file. Other formats build one and call New.
type Definition struct {
	AddedTokens   []AddedToken `json:"added_tokens"`
	Normalizer    *Step        `json:"normalizer"`
	PreTokenizer  *Step        `json:"pre_tokenizer"`
	Model         Model        `json:"model"`
	PostProcessor *Step        `json:"post_processor"`
	Decoder       *Step        `json:"decoder"`
	// Truncation is read only for the end at which a text is to be cut.
	Truncation struct{ Direction string } `json:"truncation"`

	splitsSpecial bool // special tokens in a text are read as plain text
	tidies        bool // Decode takes back the space before punctuation
}

// AddedToken is a token that is found in the text as a whole, before the model sees it.
type AddedToken struct {
	ID         int    `json:"id"`
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"` // only where no word character adjoins it
	StripLeft  bool   `json:"lstrip"`      // swallows the white space before it
	StripRight bool   `json:"rstrip"`
	Normalized bool   `json:"normalized"` // sought in the normalised text
	Special    bool   `json:"special"`

	asText bool // once found, it is left in the text
}

// Model describes what turns one word into tokens. Its Type is BPE, Unigram or WordPiece.
type Model struct {
	Type          string     `json:"type"`
	Vocabulary    Vocabulary `json:"vocab"`
	Merges        Merges     `json:"merges"`
	Unknown       string     `json:"unk_token"`
	UnknownID     *int       `json:"unk_id"` // a Unigram model's
	SubwordPrefix string     `json:"continuing_subword_prefix"`
	WordSuffix    string     `json:"end_of_word_suffix"`
	FuseUnknown   bool       `json:"fuse_unk"`
	ByteFallback  bool       `json:"byte_fallback"`
	IgnoreMerges  bool       `json:"ignore_merges"` // a word that is a token is not split
	Dropout       float64    `json:"dropout"`
	MaxWordLength int        `json:"max_input_chars_per_word"`

	// Scores, by id, stand in for Merges in SentencePiece's own form of BPE:
	// two neighbours merge if their text is a token, the highest score first.
	Scores []float32 `json:"-"`
}

// Vocabulary is a model's tokens.
type Vocabulary struct {
	IDs map[string]int
	// Scored lists a Unigram model's tokens, by id.
	Scored []ScoredToken
}

// ScoredToken is a token and the logarithm of its probability.
type ScoredToken struct {
	Text  string
	Score float64
}

// Listed returns the vocabulary in which these tokens have the ids 0, 1, 2 and so on.
func Listed(tokens []ScoredToken) Vocabulary {
	ids := make(map[string]int, len(tokens))
	for id, token := range tokens {
		ids[token.Text] = id
	}
	return Vocabulary{ids, tokens}
}

// UnmarshalJSON reads an object of ids, or a Unigram model's list of tokens and scores.
func (v *Vocabulary) UnmarshalJSON(data []byte) error {
	if !bytes.HasPrefix(data, []byte("[")) {
		return json.Unmarshal(data, &v.IDs)
	}
	var pairs [][2]any
	if err := json.Unmarshal(data, &pairs); err != nil {
		return err
	}
	tokens := make([]ScoredToken, len(pairs))
	for id, pair := range pairs {
		text, isText := pair[0].(string)
		score, isScore := pair[1].(float64)
		if !isText || !isScore {
			return fmt.Errorf("entry %d of the vocabulary is not a token and its score", id)
		}
		tokens[id] = ScoredToken{text, score}
	}
	*v = Listed(tokens)
	return nil
}

// Merges lists the pairs that BPE joins, most urgent first.
type Merges [][2]string

// UnmarshalJSON reads both spellings: ["a", "b"] and the older "a b".
func (m *Merges) UnmarshalJSON(data []byte) error {
	if !bytes.HasPrefix(bytes.TrimSpace(data[1:]), []byte(`"`)) {
		return json.Unmarshal(data, (*[][2]string)(m))
	}
	var lines []string
	err := json.Unmarshal(data, &lines)
	if err == nil {
		*m, err = ParseMerges(lines)
	}
	return err
}

// ParseMerges reads merges that are each two tokens with a space between them.
func ParseMerges(lines []string) (Merges, error) {
	merges := make(Merges, 0, len(lines))
	for _, line := range lines {
		if strings.HasPrefix(line, "#version") {
			continue
		}
		// The first token may itself be a space.
		space := strings.IndexByte(line[min(1, len(line)):], ' ') + 1
		if space == 0 {
			return nil, fmt.Errorf("the merge %q is not two tokens", line)
		}
		merges = append(merges, [2]string{line[:space], line[space+1:]})
	}
	return merges, nil
}

// Step is a normaliser, pre-tokeniser, post-processor or decoder. Its Type says which other fields count.
type Step struct {
	Type string `json:"type"`

	// The parts of a Sequence.
	Normalizers   []Step `json:"normalizers"`
	PreTokenizers []Step `json:"pretokenizers"`
	Processors    []Step `json:"processors"`
	Decoders      []Step `json:"decoders"`

	// Split, Punctuation, Digits, Replace and Prepend.
	Pattern          Pattern `json:"pattern"`
	Behavior         string  `json:"behavior"`
	Invert           bool    `json:"invert"`
	IndividualDigits bool    `json:"individual_digits"`
	Content          string  `json:"content"`
	Prepend          string  `json:"prepend"`

	// Precompiled.
	CharacterMap []byte `json:"precompiled_charsmap"`

	// Strip, as a normaliser and as a decoder.
	StripLeft  bool `json:"strip_left"`
	StripRight bool `json:"strip_right"`
	Start      int  `json:"start"`
	Stop       int  `json:"stop"`

	// ByteLevel and Metaspace. The three switches are on when absent.
	AddPrefixSpace *bool  `json:"add_prefix_space"`
	UseRegex       *bool  `json:"use_regex"`
	Split          *bool  `json:"split"`
	Replacement    string `json:"replacement"`
	PrependScheme  string `json:"prepend_scheme"`

	// BertNormalizer and the WordPiece decoder.
	CleanText     bool   `json:"clean_text"`
	HandleChinese bool   `json:"handle_chinese_chars"`
	StripAccents  *bool  `json:"strip_accents"` // follows Lowercase when absent
	Lowercase     bool   `json:"lowercase"`
	Prefix        string `json:"prefix"`
	Cleanup       bool   `json:"cleanup"`

	// TemplateProcessing.
	Single []struct {
		SpecialToken *struct{ ID string } // nil for the text itself
	} `json:"single"`
	SpecialTokens map[string]struct{ IDs []int } `json:"special_tokens"`

	// BertProcessing and RobertaProcessing: a token and its id.
	Class     [2]any `json:"cls"`
	Separator [2]any `json:"sep"`
}

// Pattern is a literal string or a regular expression.
type Pattern struct{ String, Regex string }

// flatten returns the steps that s stands for, with every Sequence opened.
func (s *Step) flatten() []*Step {
	if s == nil {
		return nil
	}
	if s.Type != "Sequence" {
		return []*Step{s}
	}
	var steps []*Step
	for _, parts := range [][]Step{s.Normalizers, s.PreTokenizers, s.Processors, s.Decoders} {
		for i := range parts {
			steps = append(steps, parts[i].flatten()...)
		}
	}
	return steps
}

// ofType returns the steps of one type among those that s stands for.
func (s *Step) ofType(name string) []*Step {
	return slices.DeleteFunc(s.flatten(), func(step *Step) bool { return step.Type != name })
}

// growth bounds the factor by which a step can lengthen a text.
func (s *Step) growth() int {
	switch s.Type {
	case "Replace", "Metaspace", "Prepend", "WordPiece":
		return 2 + len(s.Content) + len(s.Replacement) + len(s.Prepend)
	case "ByteLevel", "BertNormalizer":
		return 3
	case "Precompiled":
		return maxMapGrowth
	}
	return 1
}

// compile builds each step of one stage of the pipeline.
func compile[T any](stage string, root *Step, build func(*Step) (T, error)) ([]T, error) {
	const maxSteps, maxGrowth = 64, 1000
	var compiled []T
	growth := 1
	for _, step := range root.flatten() {
		if growth *= step.growth(); growth > maxGrowth || len(compiled) == maxSteps {
			return nil, fmt.Errorf("the %s has more than %d steps, or could make a text over %d times as long", stage, maxSteps, maxGrowth)
		}
		result, err := build(step)
		if err != nil {
			return nil, fmt.Errorf("the %s %q: %w", stage, step.Type, err)
		}
		compiled = append(compiled, result)
	}
	return compiled, nil
}

func onByDefault(setting *bool) bool { return setting == nil || *setting }
