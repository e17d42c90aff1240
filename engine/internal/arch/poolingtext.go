package arch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
)

// textSettingsFiles are the names that the settings of a Transformer module have had. The first one found counts.
var textSettingsFiles = []string{
	"sentence_bert_config.json", "sentence_roberta_config.json", "sentence_distilbert_config.json",
	"sentence_camembert_config.json", "sentence_albert_config.json", "sentence_xlm-roberta_config.json",
	"sentence_xlnet_config.json",
}

// arguments is what sentence-transformers passes on to a part of transformers.
type arguments map[string]json.RawMessage

// take removes a key, and decodes any value that it has.
func (a arguments) take(key string, value any) {
	if stated, ok := a[key]; ok {
		if err := jsonfile.Decode(stated, value); err != nil {
			Fail("%s: %v", key, err)
		}
		delete(a, key)
	}
}

// harmlessArguments choose how a model is loaded or a batch is laid out, and change no text's embedding but by rounding.
var harmlessArguments = strings.Fields(`trust_remote_code revision token cache_dir local_files_only use_fast
	dtype torch_dtype device_map attn_implementation low_cpu_mem_usage use_safetensors use_cache add_pooling_layer
	padding padding_side pad_to_multiple_of return_tensors`)

// textSettings is sentence_bert_config.json. Its unpad_inputs changes only speed.
type textSettings struct {
	MaxSeqLength   float64 `json:"max_seq_length"`
	QueryLength    float64 `json:"query_length"`
	DocumentLength float64 `json:"document_length"`
	LowerCase      bool    `json:"do_lower_case"`

	// Of each pair, the second is the older name, which wins.
	Processor    arguments            `json:"processor_kwargs"`
	OldProcessor arguments            `json:"tokenizer_args"`
	Model        arguments            `json:"model_kwargs"`
	OldModel     arguments            `json:"model_args"`
	Config       arguments            `json:"config_kwargs"`
	OldConfig    arguments            `json:"config_args"`
	Processing   map[string]arguments `json:"processing_kwargs"`

	Task       string `json:"transformer_task"`
	Output     string `json:"module_output_name"`
	Tokenizer  string `json:"tokenizer_name_or_path"`
	Expansion  any    `json:"query_expansion"`
	Modalities map[string]struct {
		Method string
		Output any `json:"method_output_name"`
	} `json:"modality_config"`
}

// readTextSettings reads how a text becomes tokens.
func (p *Pooling) readTextSettings(folder string) {
	var s textSettings
	at := slices.IndexFunc(textSettingsFiles, func(name string) bool { return exists(filepath.Join(folder, name)) })
	file := filepath.Join(folder, textSettingsFiles[max(at, 0)])
	readIfThere(file, &s)
	var tokenizer struct {
		ModelMaxLength float64 `json:"model_max_length"`
		MaxLen         float64 `json:"max_len"`
	}
	readIfThere(filepath.Join(folder, "tokenizer_config.json"), &tokenizer)

	if s.OldProcessor != nil {
		s.Processor = s.OldProcessor
	}
	var ofProcessor, ofEveryCall float64
	s.Processor.take("model_max_length", &ofProcessor)
	s.Processing["text"].take("max_length", &ofEveryCall)
	p.MaxTokens = tokenLimit(ofEveryCall, ofProcessor, s.MaxSeqLength, tokenizer.ModelMaxLength, tokenizer.MaxLen)
	p.MaxTokensAs = map[string]int{}
	for name, length := range map[string]float64{"query": s.QueryLength, "document": s.DocumentLength} {
		if length > 0 {
			p.MaxTokensAs[name] = tokenLimit(ofEveryCall, length)
		}
	}
	s.Processor.take("truncation_side", &p.CutSide)
	if p.CutSide != "" && p.CutSide != "left" && p.CutSide != "right" {
		Fail(`%s: truncation_side is %q, and must be "left" or "right"`, file, p.CutSide)
	}
	p.LowerCase = s.LowerCase
	p.warnOf(file, s.unapplied())
}

// tokenLimit returns the first limit that is stated, or zero. A tokenizer with no limit states an enormous one.
func tokenLimit(stated ...float64) int {
	if limit := cmp.Or(stated...); limit > 0 && limit <= maxCount {
		return int(limit)
	}
	return 0
}

// unapplied names the settings that would change an embedding, and that nothing has taken.
func (s *textSettings) unapplied() []string {
	var names []string
	add := func(stated bool, name string) {
		if stated {
			names = append(names, name)
		}
	}
	if cuts := string(s.Processing["text"]["truncation"]); cuts == "true" || cuts == `"longest_first"` {
		delete(s.Processing["text"], "truncation")
	}
	for group, all := range map[string]arguments{
		"processor_kwargs": s.Processor, "model_kwargs": s.Model, "model_args": s.OldModel,
		"config_kwargs": s.Config, "config_args": s.OldConfig,
		"processing_kwargs.text": s.Processing["text"], "processing_kwargs.common": s.Processing["common"],
	} {
		for key := range maps.Keys(all) {
			add(!slices.Contains(harmlessArguments, key), group+"."+key)
		}
	}
	text, hasText := s.Modalities["text"]
	_, hasMessages := s.Modalities["message"]
	add(hasText && (text.Method != "forward" || text.Output != "last_hidden_state"), "modality_config.text")
	add(hasMessages, "modality_config.message, which sends each text through the chat template")
	add(s.Task != "" && s.Task != "feature-extraction", "transformer_task")
	add(s.Output != "" && s.Output != "token_embeddings", "module_output_name")
	add(s.Tokenizer != "", "tokenizer_name_or_path")
	add(s.Expansion != nil, "query_expansion")
	slices.Sort(names)
	return names
}

// readModelSettings reads config_sentence_transformers.json. Its similarity_fn_name is for comparing embeddings.
func (p *Pooling) readModelSettings(folder string) {
	var s struct {
		Prompts       map[string]string `json:"prompts"`
		DefaultPrompt string            `json:"default_prompt_name"`
		Width         *int              `json:"truncate_dim"`
		Type          string            `json:"model_type"`
	}
	file := filepath.Join(folder, "config_sentence_transformers.json")
	readIfThere(file, &s)
	p.Prompts = s.Prompts
	var ok bool
	if p.Prompt, ok = p.Prompts[s.DefaultPrompt]; !ok && s.DefaultPrompt != "" {
		Fail("the default_prompt_name %q is not among the prompts", s.DefaultPrompt)
	}
	p.setWidth(s.Width)
	if s.Type != "" && s.Type != "SentenceTransformer" {
		p.warnOf(file, []string{"model_type " + s.Type})
	}
}

func (p *Pooling) warnOf(file string, settings []string) {
	if len(settings) > 0 {
		p.warnings = append(p.warnings, fmt.Sprintf(
			"%s: these settings are not applied, so embeddings may differ from sentence-transformers': %s",
			file, strings.Join(settings, "; ")))
	}
}

func readIfThere(file string, value any) {
	if exists(file) {
		check(jsonfile.Read(file, value))
	}
}
