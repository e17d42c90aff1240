package save

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

const weightsFile = "model.safetensors"

func (s *saving) saveFolder() error {
	folder, err := filepath.Abs(s.path)
	if err != nil {
		return err
	}
	if target, err := filepath.EvalSymlinks(folder); err == nil {
		folder = target
	}
	if err := cmp.Or(s.checkReplaceable(folder), s.respell()); err != nil {
		return err
	}
	tensors := s.layOut()
	files, err := s.Files().SideFiles(s.config)
	if err != nil {
		return err
	}
	if err := s.checkPooling(files["modules.json"] != nil); err != nil {
		return err
	}
	back, err := arch.Build(s.source(files["config.json"], weights.NewSet("it", tensors...)))
	if err = cmp.Or(err, s.compare(back)); err != nil {
		return fmt.Errorf("a transformers folder cannot hold this model: %w", err)
	}
	s.noteReload()

	if err := os.MkdirAll(filepath.Dir(folder), 0o777); err != nil {
		return err
	}
	draft := filepath.Join(filepath.Dir(folder), ".saving-"+rand.Text())
	defer os.RemoveAll(draft)
	if err := s.fill(draft, files, tensors); err != nil {
		if pathError, ok := errors.AsType[*fs.PathError](err); ok {
			return pathError.Err // the draft's name would only confuse
		}
		return err
	}
	if err := cmp.Or(s.checkCopied(draft), s.checkReplaceable(folder)); err != nil {
		return err
	}
	return replace(folder, draft)
}

// checkPooling looks at the settings of an embedding, which sentence-transformers keeps outside config.json.
func (s *saving) checkPooling(hasModules bool) error {
	for key := range s.Overrides {
		first, _, _ := strings.Cut(key, ".")
		if first == "truncate_dim" || first == "max_seq_length" || first == "pooling" && hasModules {
			return fmt.Errorf("Config(%q) belongs to sentence-transformers' modules, which are copied as they are; "+
				"save the model without it, and give it to Load", key)
		}
	}
	if s.Pooling != nil && !hasModules {
		s.notice("its pooling is written in config.json, where sentence-transformers does not look")
	}
	return nil
}

func (s *saving) fill(folder string, files map[string][]byte, tensors []*weights.Tensor) error {
	sums := map[string]uint32{}
	add := func(name string, write func(io.Writer) error) error {
		sum := newChecksum()
		err := create(filepath.Join(folder, name), func(w io.Writer) error { return write(io.MultiWriter(w, sum)) })
		sums[name] = sum.Sum32()
		return err
	}
	for name, contents := range files {
		if err := add(name, func(w io.Writer) error {
			_, err := w.Write(contents)
			return err
		}); err != nil {
			return err
		}
	}
	// With the widest first, every tensor is aligned.
	slices.SortStableFunc(tensors, func(a, b *weights.Tensor) int { return b.Type.BlockBytes() - a.Type.BlockBytes() })
	write := func(w io.Writer) error {
		return weights.StreamSafetensors(w, tensors, map[string]string{"format": "pt"})
	}
	if err := add(weightsFile, func(file io.Writer) error { return s.stream(file, tensors, write) }); err != nil {
		return err
	}
	list := func(w io.Writer) error { return json.NewEncoder(w).Encode(sums) }
	return create(filepath.Join(folder, checksumFile), list)
}

func create(path string, write func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffer := bufio.NewWriter(file)
	return cmp.Or(write(buffer), buffer.Flush(), file.Sync(), file.Close())
}

// checkCopied opens a folder as Load would, since the files that were copied may have changed after the model's load.
func (s *saving) checkCopied(folder string) error {
	back, err := checkpoint.Open(folder)
	if err != nil {
		return err
	}
	defer back.Close()
	own, _ := s.Files().Tokenizer()
	saved, _ := back.Tokenizer()
	switch {
	case sameTokens(own, saved):
	case saved != nil && s.Files().IsForeign():
		s.notice("tokenizer.json cannot say all that the model's tokenizer does, so some texts get other ids")
	default:
		return fmt.Errorf("the tokenizer's files have changed or gone since %s was loaded: load it again", s.Source)
	}
	if _, err := os.Stat(s.Files().Path); err != nil && !s.Files().IsForeign() {
		return fmt.Errorf("the settings beside the model's weights are copied, but they have gone: %w", err)
	}
	return nil
}

func checkUnloaded(file string) error {
	if info, err := os.Stat(file); err == nil && model.IsLoaded(info) {
		return errors.New("it holds the weights of a model that is loaded: choose another name, or Close that model")
	}
	return nil
}

// replace puts one folder in the place of another, which may be absent.
func replace(folder, draft string) error {
	old := draft + "-old"
	if info, err := os.Stat(folder); err == nil {
		if err := os.Chmod(draft, info.Mode().Perm()); err != nil {
			return err
		}
		if err := os.Rename(folder, old); err != nil {
			return err
		}
	}
	if err := os.Rename(draft, folder); err != nil {
		_ = os.Rename(old, folder) // there may be none
		return err
	}
	return os.RemoveAll(old)
}
