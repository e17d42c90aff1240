package tokenizer

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// settings is the keys of tokenizer_config.json that bear on one text's ids or on their decoding, other than its tokens.
//
// Of the other keys that transformers reads, package chat has chat_template, and embeddings have model_max_length and
// max_len. These cannot matter: padding_side, pad_to_multiple_of and pad_token_type_id, since nothing is padded;
// trim_offsets and model_input_names, since only ids are given; response_template and response_schema, which parse a
// reply; and errors, do_basic_tokenize, never_split, sp_model_kwargs, spaces_between_special_tokens,
// use_default_system_prompt, max_length, stride and truncation_strategy, which transformers keeps and does not apply.
type settings struct {
	Class          string `json:"tokenizer_class"`
	TruncationSide string `json:"truncation_side"`
	SplitsSpecial  bool   `json:"split_special_tokens"`
	Tidies         bool   `json:"clean_up_tokenization_spaces"`
	TidiesBPE      bool   `json:"clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"`

	AddBOS         *bool `json:"add_bos_token"`
	AddEOS         *bool `json:"add_eos_token"`
	AddPrefixSpace *bool `json:"add_prefix_space"`
	Legacy         *bool `json:"legacy"`
	Lowercase      *bool `json:"do_lower_case"`
	StripAccents   *bool `json:"strip_accents"`
	SplitsChinese  *bool `json:"tokenize_chinese_chars"`

	// These get a warning.
	Code            json.RawMessage `json:"auto_map"`
	Sanitizes       bool            `json:"sanitize_control_tokens"`
	FixesRegex      bool            `json:"fix_mistral_regex"`
	FilesForVersion []string        `json:"fast_tokenizer_files"`
}

func isOn(setting *bool) bool { return setting != nil && *setting }

func (r *reading) readSettings() error {
	r.settings = &settings{}
	if err := r.readIfThere(configFile, r.settings); err != nil {
		return err
	}
	if side := r.settings.TruncationSide; side != "" && side != "left" && side != "right" {
		return fmt.Errorf(`%s: truncation_side is %q, and must be "left" or "right"`, r.path(configFile), side)
	}
	return nil
}

// applySettings changes the steps that a setting speaks of. The others stay as tokenizer.json has them.
func (r *reading) applySettings() {
	s := r.settings
	if s.TruncationSide != "" {
		r.Truncation.Direction = s.TruncationSide
	}
	r.splitsSpecial = s.SplitsSpecial
	r.tidies = s.Tidies && (r.Model.kind() != "BPE" || s.TidiesBPE)

	switch name := r.class.name; {
	case name == bertClass && r.has(configFile):
		for _, step := range r.Normalizer.ofType("BertNormalizer") {
			step.Lowercase = onByDefault(s.Lowercase)
			step.StripAccents = s.StripAccents
			step.HandleChinese = onByDefault(s.SplitsChinese)
		}
	case name == llamaClass && r.Model.ByteFallback && r.Model.kind() == "BPE":
		if s.AddPrefixSpace != nil || s.Legacy != nil {
			r.markSpacesAsLlama()
		}
	case name == xlmClass && s.AddPrefixSpace != nil:
		for _, step := range slices.Concat(r.PreTokenizer.ofType("Metaspace"), r.Decoder.ofType("Metaspace")) {
			step.AddPrefixSpace, step.PrependScheme = s.AddPrefixSpace, "always"
		}
	case r.class.source == vocabularyFile && s.AddPrefixSpace != nil:
		for _, step := range r.PreTokenizer.ofType("ByteLevel") {
			step.AddPrefixSpace = s.AddPrefixSpace
		}
	}
	r.warnOfUnapplied()
}

func (r *reading) warnOfUnapplied() {
	s := r.settings
	code := string(s.Code) // older files list the tokenizer's classes alone
	unapplied := map[string]bool{
		"auto_map":                strings.Contains(code, "AutoTokenizer") || strings.HasPrefix(code, "["),
		"sanitize_control_tokens": s.Sanitizes,
		"fix_mistral_regex":       s.FixesRegex,
		"fast_tokenizer_files":    len(s.FilesForVersion) > 0,
	}
	if _, known := classes[r.class.name]; !known { // what it would do with these is in its code
		for key, setting := range map[string]*bool{
			"add_prefix_space": s.AddPrefixSpace, "do_lower_case": s.Lowercase, "strip_accents": s.StripAccents,
		} {
			unapplied[key+" of the class "+r.class.name] = isOn(setting)
		}
	}
	maps.DeleteFunc(unapplied, func(_ string, stated bool) bool { return !stated })
	if len(unapplied) > 0 {
		r.warn(configFile, "these settings are not applied, so ids may differ from transformers': %s",
			strings.Join(slices.Sorted(maps.Keys(unapplied)), ", "))
	}
}

// frame settles the ids around a text. Those of a tokenizer.json stand, as in transformers 5, which drops add_bos_token
// and add_eos_token beside one.
func (r *reading) frame(t *Tokenizer, whole bool) (*Tokenizer, error) {
	id := func(key string, wanted bool) []int {
		if id, ok := t.ID(r.named[key].Content); ok && wanted && r.named[key].Content != "" {
			return []int{id}
		}
		return nil
	}
	s := r.settings
	switch {
	case r.class.framed && r.PostProcessor == nil && (!whole || r.has(configFile)):
		return t.WithAffixes(id("cls_token", true), id("sep_token", true))
	case !whole:
		return t.WithAffixes(id("bos_token", isOn(s.AddBOS)), id("eos_token", isOn(s.AddEOS)))
	}
	compare := func(key string, stated *bool, added []int) {
		if stated != nil && *stated != (len(added) > 0) && id(key, true) != nil && !r.class.framed {
			r.warn(configFile, "add_%s is %t, but %s says otherwise, and is followed as in transformers 5",
				key, *stated, File)
		}
	}
	compare("bos_token", s.AddBOS, t.before)
	compare("eos_token", s.AddEOS, t.after)
	return t, nil
}
