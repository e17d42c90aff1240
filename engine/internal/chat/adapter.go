package chat

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
)

// Has reports whether a folder has a template, even one that cannot be read.
func Has(folder string) bool {
	return slices.ContainsFunc([]string{templateFile, processorFile, configFile}, func(name string) bool {
		sources, err := readSources(filepath.Join(folder, name))
		return len(sources) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist)
	})
}

// WithSpecialTokens returns the same template with other values for bos_token and the like.
func (t *Template) WithSpecialTokens(tokens map[string]string) *Template {
	changed := *t
	changed.specialTokens = tokens
	changed.needsParts = sync.OnceValue(changed.probe)
	return &changed
}
