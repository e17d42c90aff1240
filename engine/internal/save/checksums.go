package save

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dopplernb/dopplernb/internal/paths"
)

// checksumFile lists what Save wrote into a folder, and so may replace.
const checksumFile = ".dopplernb-checksums"

// newChecksum has only to notice an edit, and must keep up with a disk.
func newChecksum() hash.Hash32 { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) }

// checkReplaceable accepts a folder that is absent or empty, or is as Save left it and has no model's loaded weights.
func (s *saving) checkReplaceable(folder string) error {
	info, err := os.Stat(folder)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.IsDir():
		return errors.New("it is a file: name a folder, or end the name in .gguf")
	}
	if paths.Same(".", folder) {
		return errors.New("it is the working folder, which cannot be replaced: name a new folder in it")
	}
	if err := checkUnloaded(filepath.Join(folder, weightsFile)); err != nil {
		return err
	}
	var written map[string]uint32
	text, _ := os.ReadFile(filepath.Join(folder, checksumFile)) // without it, Save wrote nothing
	if json.Unmarshal(text, &written) != nil {
		written = nil
	}
	return fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || name == checksumFile && written != nil {
			return err
		}
		sum, listed := written[name]
		if !listed || !entry.Type().IsRegular() {
			return fmt.Errorf("the folder holds %s, which Save did not write: name a new folder", name)
		}
		same, err := s.hasChecksum(filepath.Join(folder, name), sum)
		if err == nil && !same {
			err = fmt.Errorf("its %s has changed since Save wrote it, and would be lost: "+
				"name a new folder, or delete that file", name)
		}
		return err
	})
}

// hasChecksum reads a file once in a Save, unless it changes meanwhile.
func (s *saving) hasChecksum(path string, wanted uint32) (bool, error) {
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return false, err
	}
	if old := s.checked[path]; old != nil && os.SameFile(old, info) && old.ModTime().Equal(info.ModTime()) {
		return true, nil
	}
	sum := newChecksum()
	for err == nil {
		const stretch = 1 << 26 // between two looks at the context
		if err = s.ctx.Err(); err == nil {
			_, err = io.CopyN(sum, file, stretch)
		}
	}
	if !errors.Is(err, io.EOF) {
		return false, err
	}
	if sum.Sum32() != wanted {
		return false, nil
	}
	s.checked[path] = info
	return true, nil
}
