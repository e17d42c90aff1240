package tokenizer

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
)

// readOlder reads one of the formats from before tokenizer.json. They hold a vocabulary, and the class knows the rest.
func (r *reading) readOlder(source string) error {
	if source != r.class.source {
		return fmt.Errorf("%s is not read for the tokenizer class %s; set tokenizer_class in %s, or %s",
			r.path(source), r.class.name, configFile, adviceToSave)
	}
	switch source {
	case wordListFile:
		return r.readWordList()
	case vocabularyFile:
		return r.readByteLevel()
	}
	return r.readSentencePiece()
}

func (r *reading) lines(name string) ([]string, error) {
	const maxLines = 1 << 22
	data, err := jsonfile.Bytes(r.path(name))
	if err != nil {
		return nil, err
	}
	if bytes.Count(data, []byte("\n")) > maxLines {
		return nil, fmt.Errorf("%s has more than %d lines", r.path(name), maxLines)
	}
	var lines []string
	for line := range strings.Lines(string(data)) {
		if !utf8.ValidString(line) {
			return nil, fmt.Errorf("%s: line %d is not valid UTF-8", r.path(name), len(lines)+1)
		}
		lines = append(lines, strings.TrimRight(line, "\r\n"))
	}
	return lines, nil
}

// readWordList reads BERT's vocab.txt, in which a token's id is the number of its line.
func (r *reading) readWordList() error {
	lines, err := r.lines(wordListFile)
	if err != nil {
		return err
	}
	tokens := make([]ScoredToken, len(lines))
	for id, line := range lines {
		tokens[id].Text = strings.TrimRightFunc(line, unicode.IsSpace)
	}
	r.nameDefaults(r.class.tokens, func(string) bool { return true })
	r.Model = Model{Vocabulary: Listed(tokens), Unknown: r.named["unk_token"].Content}
	r.UseWordPiece(true, nil)
	return nil
}

// readByteLevel reads GPT-2's vocab.json and merges.txt.
func (r *reading) readByteLevel() error {
	if err := jsonfile.Read(r.path(vocabularyFile), &r.Model.Vocabulary.IDs); err != nil {
		return err
	}
	lines, err := r.lines(mergesFile)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s has %s, but not the %s that goes with it", r.folder, vocabularyFile, mergesFile)
	} else if err != nil {
		return err
	}
	lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" })
	if r.Model.Merges, err = ParseMerges(lines); err != nil {
		return fmt.Errorf("%s: %w", r.path(mergesFile), err)
	}
	if r.class.composes {
		r.Normalizer = &Step{Type: "NFC"}
	}
	if r.class.pattern != "" {
		r.UseByteLevel(r.class.pattern)
		return nil
	}
	r.UseByteLevel()
	r.PreTokenizer = &Step{Type: "ByteLevel", AddPrefixSpace: new(false)} // a space that it adds goes before the split
	return nil
}
