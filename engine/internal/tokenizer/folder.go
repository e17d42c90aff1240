package tokenizer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
)

// File holds a whole tokenizer. The other files adjust it, or stand in for it.
const File = "tokenizer.json"

const (
	configFile        = "tokenizer_config.json"
	tokenMapFile      = "special_tokens_map.json"
	addedFile         = "added_tokens.json"
	wordListFile      = "vocab.txt"
	vocabularyFile    = "vocab.json"
	mergesFile        = "merges.txt"
	sentencePieceFile = "tokenizer.model"
)

// ErrAbsent is the error for a folder with no tokenizer of any format.
var ErrAbsent = errors.New("no " + File + ", tokenizer.model, vocab.json or vocab.txt")

// Files returns the files that ReadFolder needs, of those that a folder has.
func Files(has func(name string) bool) []string {
	names := []string{configFile, tokenMapFile, addedFile, File}
	if !has(File) {
		names = append(names, wordListFile, vocabularyFile, mergesFile, sentencePieceFile)
	}
	return slices.DeleteFunc(names, func(name string) bool { return !has(name) })
}

// reading is a folder's tokenizer in the making.
type reading struct {
	Definition
	sideTokens
	folder   string
	settings *settings
	class    class
	warnings []string
}

// ReadFolder reads the tokenizer in a model's folder, with what transformers takes from the files beside it.
// The warnings name the settings that are not applied.
func ReadFolder(folder string) (t *Tokenizer, warnings []string, err error) {
	r := &reading{folder: folder}
	source, err := r.chooseSource()
	if err != nil {
		return nil, nil, err
	}
	if err := r.readSideTokens(); err != nil {
		return nil, nil, err
	}
	if source == File {
		err = jsonfile.Read(r.path(File), &r.Definition)
	} else {
		err = r.readOlder(source)
	}
	if err != nil {
		return nil, nil, err
	}
	r.addTokens(source == File)
	r.applySettings()
	if t, err = New(&r.Definition); err == nil {
		t, err = r.frame(t, source == File)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", r.path(source), err)
	}
	t.named = map[string]string{}
	for key, token := range r.named {
		if token.Content != "" {
			t.named[key] = token.Content
		}
	}
	return t, r.warnings, nil
}

// chooseSource reads the settings, and returns the file that has the vocabulary.
func (r *reading) chooseSource() (string, error) {
	sources := []string{File, sentencePieceFile, vocabularyFile, wordListFile}
	sources = slices.DeleteFunc(sources, func(name string) bool { return !r.has(name) })
	if len(sources) == 0 {
		for _, name := range []string{"spiece.model", "sentencepiece.bpe.model", "tekken.json"} {
			if r.has(name) {
				return "", fmt.Errorf("%s is a kind of tokenizer that is not read; %s", r.path(name), adviceToSave)
			}
		}
		return "", fmt.Errorf("%s has %w", r.folder, ErrAbsent)
	}
	if err := r.readSettings(); err != nil {
		return "", err
	}
	if err := r.chooseClass(sources[0]); err != nil {
		return "", err
	}
	if sources[0] != File && slices.Contains(sources, r.class.source) {
		return r.class.source, nil
	}
	return sources[0], nil
}

const adviceToSave = "write a " + File + " with AutoTokenizer's save_pretrained"

func (r *reading) path(name string) string { return filepath.Join(r.folder, name) }

func (r *reading) has(name string) bool {
	_, err := os.Lstat(r.path(name))
	return err == nil
}

// readIfThere leaves value alone if the folder lacks the file.
func (r *reading) readIfThere(name string, value any) error {
	if err := jsonfile.Read(r.path(name), value); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (r *reading) warn(file, format string, args ...any) {
	r.warnings = append(r.warnings, r.path(file)+": "+fmt.Sprintf(format, args...))
}
