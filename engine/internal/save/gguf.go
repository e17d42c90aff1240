package save

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/foreign"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/gguf"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/internal/atomicfile"
)

func (s *saving) saveGGUF() error {
	if err := checkUnloaded(s.path); err != nil {
		return err
	}
	if len(gguf.Parts(s.path)) > 1 {
		return errors.New("that names a part of a split model, and Save writes one file: leave out the numbers")
	}
	draft, err := s.draftGGUF()
	if err != nil {
		return fmt.Errorf("GGUF cannot hold this model: %w; save it as a folder", err)
	}
	if err := os.MkdirAll(filepath.Dir(s.path), 0o777); err != nil {
		return err
	}
	return atomicfile.Write(s.path, func(file io.Writer) error { return s.stream(file, draft.Tensors(), draft.Write) })
}

func (s *saving) draftGGUF() (*gguf.Draft, error) {
	if s.reading.family == "" {
		return nil, errors.New("it has only built-in architectures, and the Family or Preset describes another")
	}
	source, err := s.sourceOfGGUF()
	if err != nil {
		return nil, err
	}
	draft, err := gguf.NewDraft(source)
	if err != nil {
		return nil, err
	}
	read, err := draft.Read()
	if err != nil {
		return nil, err
	}
	config, err := json.Marshal(read.Config)
	if err != nil {
		return nil, err
	}
	back, err := arch.Build(arch.Source{Config: config, Weights: read.Weights})
	if err = cmp.Or(err, s.compare(back)); err != nil {
		return nil, err
	}
	s.notices = append(s.notices, draft.Notices...)
	s.noteDecoded(draft.Decoded)
	s.noteText(read)
	return draft, nil
}

func (s *saving) sourceOfGGUF() (*gguf.Source, error) {
	config, err := json.Marshal(s.config)
	if err != nil {
		return nil, err
	}
	stated, err := arch.ReadStated(s.source(config, nil))
	if err != nil {
		return nil, err
	}
	c, files := s.Transformer, s.Files()
	source := &gguf.Source{
		Name: strings.TrimSuffix(filepath.Base(s.path), filepath.Ext(s.path)), Family: s.reading.family,
		Graph:  s.Graph,
		Layers: c.Layers, Width: c.Width, Inner: c.Inner, Heads: c.Heads, KVHeads: c.KVHeads, HeadSize: c.HeadSize,
		Vocabulary: c.Vocabulary, Context: c.ContextLength, Experts: c.Experts, ExpertsPerToken: c.ExpertsPerToken,
		Tensors: map[string]*weights.Tensor{}, SpecialTokens: files.SpecialTokens(),
		EndTokens: files.Generation.EndTokens, Sampling: s.sampling(),
		Setting: func(key string) any {
			_, value := stated.Find(key)
			return value
		},
	}
	for _, w := range s.weights {
		source.Tensors[w.Name] = w.value
		if w.Kind == arch.Small {
			source.Tensors[w.Name] = w.value.As(weights.F32) // llama.cpp's ops take nothing else there
		}
	}
	source.Tokenizer, _ = files.Tokenizer() // a model may have none
	if template, err := files.Chat(); err == nil {
		source.Templates = template.Sources()
	}
	return source, nil
}

func (s *saving) sampling() gguf.Sampling {
	g := s.Files().Generation
	sampling := gguf.Sampling{TopK: g.TopK, TopP: g.TopP, MinP: g.MinP, Penalty: g.RepetitionPenalty}
	sampling.Suppressed = g.Suppressed
	if g.Sample != nil && *g.Sample {
		sampling.Temperature = cmp.Or(g.Temperature, new(1.0))
	} else if g.Sample != nil {
		sampling.Temperature = new(0.0)
	}
	return sampling
}

func (s *saving) noteDecoded(names []string) {
	if len(names) > 0 {
		s.notice("%s have rows that GGUF's blocks cannot hold, so they are written as their decoded values, in F32; "+
			"q4_k needs a multiple of 256 columns and q8_0 of 32, and QuantizeWeights can mix them", some(names))
	}
}

// noteText names what the file loses of the way from text to tokens and back, and of the checkpoint.
func (s *saving) noteText(read *foreign.Model) {
	g := s.Files().Generation
	own, _ := s.Files().Tokenizer()
	if read.Tokenizer != nil && !sameTokens(own, read.Tokenizer) {
		s.notice("GGUF cannot say all that the model's tokenizer does, so some texts get other ids")
	} else if read.TokenizerErr != nil {
		s.notice("its tokenizer will not load back: %v", read.TokenizerErr)
	}
	ends, _ := read.Config["eos_token_id"].([]int)
	lostEnd := slices.ContainsFunc(g.EndTokens, func(id int) bool { return !slices.Contains(ends, id) })
	p := cmp.Or(s.Pooling, &arch.Pooling{})
	hasTowers := s.config["vision_config"] != nil || s.config["audio_config"] != nil
	lost := map[string]bool{
		"stop_strings": len(g.StopStrings) > 0, "begin_suppress_tokens": len(g.SuppressedFirst) > 0,
		"bad_words_ids": len(g.BadWords) > 0, "no_repeat_ngram_size": g.NGram > 0,
		"min_length": g.MinLength > 0, "min_new_tokens": g.MinNewTokens != nil,
		"max_length": g.MaxLength > 0, "max_new_tokens": g.MaxNewTokens != nil,
		"some of its end tokens": lostEnd && read.Tokenizer != nil,
		"max_seq_length":         p.MaxTokens > 0 && p.MaxTokens < s.Transformer.ContextLength,
		"an embedding's prompts": len(p.Prompts) > 0, "do_lower_case": p.LowerCase,
		"the generation settings that are not applied here": g.Warning(true) != "",
		"its towers for pictures or sound":                  hasTowers,
	}
	maps.DeleteFunc(lost, func(_ string, is bool) bool { return !is })
	if len(lost) > 0 {
		s.notice("GGUF has no place for %s", strings.Join(slices.Sorted(maps.Keys(lost)), ", "))
	}
}
