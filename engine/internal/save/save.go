// Package save writes a model as a transformers folder or a GGUF file.
//
// It knows no family's mathematics. Before anything is written, it builds a model from what is about to be, as Load
// would, and holds that graph against the model's own. So a setting that a format lacks is an error, and never a loss.
package save

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/chat"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/internal/paths"
)

// saving is one call of Save.
type saving struct {
	*model.Model
	ctx      context.Context
	listener runner.Listener
	path     string

	own     *arch.Model // what the user's Family and Preset make of the checkpoint, with Config alone
	reading *reading
	checked map[string]fs.FileInfo // the files that were found to be as Save wrote them

	config  object // config.json, with the overrides
	weights []weight
	notices []string // held back until the model is saved
}

// Save writes a model that has been entered.
func Save(ctx context.Context, m *model.Model, path string, listener runner.Listener) error {
	if strings.TrimSpace(path) == "" {
		return errors.New(`Save: the path is empty: name a folder, or a file such as "model.gguf"`)
	}
	s := &saving{Model: m, ctx: ctx, listener: listener, path: paths.ExpandHome(path)}
	s.checked = map[string]fs.FileInfo{}
	if err := s.save(); err != nil {
		return fmt.Errorf("saving %s: %w", path, err)
	}
	for _, notice := range s.notices {
		listener.Warn(path + ": " + notice)
	}
	return nil
}

func (s *saving) save() (err error) {
	if err := errors.Join(s.ctx.Err(), s.checkOptions()); err != nil {
		return err
	}
	extension := filepath.Ext(s.path)
	isGGUF := strings.EqualFold(extension, ".gguf")
	if err := s.chooseReading(isGGUF); err != nil {
		return err
	}
	if s.config, err = s.foldedConfig(); err != nil {
		return err
	}
	s.listWeights()
	if _, err := s.Files().Chat(); err != nil && !errors.Is(err, chat.ErrAbsent) && (isGGUF || s.Files().IsForeign()) {
		s.notice("its chat template cannot be read, and is left out: %v", err) // between folders it is copied
	}
	switch {
	case isGGUF:
		return s.saveGGUF()
	case weights.IsFile(s.path):
		return fmt.Errorf("a %s file holds no config or tokenizer: name a folder, or a .gguf file", extension)
	}
	return s.saveFolder()
}

// checkOptions refuses what is neither a weight nor a setting.
func (s *saving) checkOptions() error {
	if s.Graph.Rows != graph.Tokens {
		return errors.New("a vision tower cannot be saved alone: save the model that it belongs to")
	}
	var unsaved []string
	for _, change := range s.Changes {
		unsaved = append(unsaved, change.String())
	}
	if s.Rearranged() {
		unsaved = append(unsaved, "a layer Pipeline")
	}
	if s.TowerOptions != nil {
		unsaved = append(unsaved, "the options of its Vision tower")
	}
	if unsaved != nil {
		return fmt.Errorf("a model's files hold only weights and settings, and this one has %s; "+
			"save a variant without that, or get its effect with SetWeight", strings.Join(unsaved, "; "))
	}
	if s.Path.HasCustom() {
		s.notice("the kernels of the model's path are no part of it, and are not saved")
	}
	return nil
}

func (s *saving) notice(format string, args ...any) {
	s.notices = append(s.notices, fmt.Sprintf(format, args...))
}

// stream has write fill a file with some tensors, while it reports progress and heeds the context.
func (s *saving) stream(file io.Writer, tensors []*weights.Tensor, write func(io.Writer) error) error {
	w := &meter{ctx: s.ctx, file: file}
	w.Listener, w.Task, w.Unit = s.listener, filepath.Base(s.path), "bytes"
	for _, t := range tensors {
		w.Total += int64(t.Size())
	}
	if err := write(w); err != nil {
		return err
	}
	return s.CheckFiles() // or else the weights that were read may be anything
}

type meter struct {
	runner.Tally
	ctx  context.Context
	file io.Writer
}

func (m *meter) Write(data []byte) (int, error) {
	if err := m.ctx.Err(); err != nil {
		return 0, err
	}
	m.Add(min(len(data), int(m.Total-m.Done))) // the total leaves out the header
	return m.file.Write(data)
}

// some lists the first few names for a message.
func some(names []string) string {
	const shown = 2
	if len(names) <= shown {
		return strings.Join(names, " and ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
