// Package gguf reads llama.cpp's model files, and undoes what its converter did to the model. A Draft writes them.
package gguf

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/foreign"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

const (
	magic     = "GGUF"
	extension = ".gguf"
	// usualTag is the quantisation that llama.cpp takes from a repository when none is named.
	usualTag = "Q4_K_M"
)

var (
	splitSuffix = regexp.MustCompile(`-\d{5}-of-(\d{5})\.gguf$`)
	draftName   = regexp.MustCompile(`(?i)(^|/)(mtp|eagle3|dflash|dspark)-[^/]*\.gguf$`)
)

// Is reports whether a file is GGUF, by its name or else by its first bytes, since caches keep files under their hashes.
func Is(path string) bool {
	if info, err := os.Stat(path); strings.HasSuffix(path, extension) || err != nil || !info.Mode().IsRegular() {
		return strings.HasSuffix(path, extension)
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, int64(len(magic))))
	return err == nil && string(start) == magic
}

// Open maps a GGUF file, or all the parts of a split one given any of them.
func Open(path string) (*foreign.Model, error) {
	t := &translation{Model: foreign.Model{Weights: weights.NewSet(path)}}
	if err := t.open(path); err != nil {
		return nil, errors.Join(err, t.Weights.Close())
	}
	return &t.Model, nil
}

// translation is a model on its way from GGUF's terms to transformers'.
type translation struct {
	foreign.Model
	*metadata
	stored map[string]*weights.Tensor // by GGUF's names, until they move to Weights
}

func (t *translation) open(path string) error {
	if err := t.readParts(path); err != nil {
		return err
	}
	if t.translate(); t.err != nil {
		return fmt.Errorf("%s: %w", path, t.err)
	}
	return nil
}

func (t *translation) readParts(path string) error {
	t.stored = map[string]*weights.Tensor{}
	paths := Parts(path)
	var expanded expansion
	for _, part := range paths {
		file, err := t.Weights.Map(part)
		if err != nil {
			return fmt.Errorf("opening a GGUF model of %d part(s): %w", len(paths), err)
		}
		values, err := parse(file, t.stored, &expanded)
		if err != nil {
			return fmt.Errorf("%s: %w", part, err)
		}
		if t.metadata == nil { // only the first part has it all
			t.metadata = &metadata{values: values, read: map[string]bool{}}
		}
	}
	if count := max(t.whole("split.count", 1), 1); count != len(paths) {
		return fmt.Errorf("%s is one of %d parts; keep them together, with names that end as -00001-of-%05d.gguf does", path, count, count)
	}
	if expanded.tensors > 0 {
		t.Weights.ExpandedBytes = expanded.bytes
		t.Warn("%v", expanded)
	}
	return nil
}

// Parts returns the names of all the files of the model that has this one.
func Parts(name string) []string {
	match := splitSuffix.FindStringSubmatch(name)
	if match == nil {
		return []string{name}
	}
	count, _ := strconv.Atoi(match[1]) // five digits
	names := make([]string, max(count, 1))
	for i := range names {
		names[i] = fmt.Sprintf("%s-%05d-of-%s%s", strings.TrimSuffix(name, match[0]), i+1, match[1], extension)
	}
	return names
}

// IsDraft reports whether a name is that of a small model which only guesses ahead for the one beside it.
func IsDraft(name string) bool { return draftName.MatchString(name) }

// models returns the first file of each model among names, leaving out drafts, vision projectors and importance matrices.
func models(names []string) []string {
	var firsts []string
	for _, name := range names {
		lower := strings.ToLower(name)
		isOther := IsDraft(name) || strings.Contains(lower, "mmproj") || strings.HasSuffix(lower, "imatrix.gguf")
		if strings.HasSuffix(name, extension) && !isOther {
			firsts = append(firsts, Parts(name)[0])
		}
	}
	slices.Sort(firsts)
	return slices.Compact(firsts)
}

// Any reports whether there is a GGUF model among the files of a repository.
func Any(names []string) bool { return len(models(names)) > 0 }

// Companions returns the GGUF files among names that are no model of their own.
func Companions(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return !strings.HasSuffix(name, extension) || Any([]string{name})
	})
}

// Choose returns the files of the one model among names whose quantisation is tag, in any case.
// With no tag it takes the only model, or else the Q4_K_M one.
func Choose(names []string, tag string) ([]string, error) {
	all := models(names)
	if len(all) == 0 {
		return nil, errors.New("it has no GGUF file of a model")
	}
	if tag == "" && len(all) == 1 {
		return Parts(all[0]), nil
	}
	tag = cmp.Or(tag, usualTag)
	tagged := func(prefix string) []string {
		pattern := regexp.MustCompile(`(?i)(^|[-._/])` + regexp.QuoteMeta(strings.ToValidUTF8(prefix+tag, "?")) + `(-\d{5}-of-\d{5})?\.gguf$`)
		return slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !pattern.MatchString(name) })
	}
	matches := tagged("")
	if dynamic := tagged("UD-"); len(dynamic) < len(matches) { // a publisher's variant of the same name
		matches = slices.DeleteFunc(matches, func(name string) bool { return slices.Contains(dynamic, name) })
	}
	if len(matches) != 1 {
		return nil, fmt.Errorf("%d of its GGUF models are %s; add one of these names to the source: %s",
			len(matches), tag, strings.Join(all, ", "))
	}
	return Parts(matches[0]), nil
}
