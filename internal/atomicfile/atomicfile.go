// Package atomicfile writes files that appear whole or not at all, so that a failed save never costs the old file.
package atomicfile

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Write replaces the file at path with what write produces. It follows a symbolic link, even to a file that is yet to be made,
// keeps an old file's permissions, and refuses one that is read-only.
// The writer is buffered and remembers its first error, so write need not check each call.
func Write(path string, write func(io.Writer) error) error {
	if err := replace(path, write); err != nil {
		// The temporary file's name would only confuse.
		if pathError, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathError.Err
		}
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

// WriteBytes is Write for contents that are at hand.
func WriteBytes(path string, contents []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(contents)
		return err
	})
}

func replace(path string, write func(io.Writer) error) error {
	path, err := followLinks(path)
	if err != nil {
		return err
	}
	mode := fs.FileMode(0o644) // less the umask
	old, err := os.Stat(path)
	exists := err == nil
	if exists {
		if !old.Mode().IsRegular() {
			return errors.New("it is not a regular file")
		}
		if mode = old.Mode().Perm(); mode&0o222 == 0 { // a rename would not ask
			return fmt.Errorf("it is read-only: %w", fs.ErrPermission)
		}
	}
	folder, _ := filepath.Split(path)
	file, err := os.OpenFile(folder+".saving-"+rand.Text(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if exists {
		err = file.Chmod(mode)
	}
	buffer := bufio.NewWriter(file)
	if err := cmp.Or(err, write(buffer), buffer.Flush(), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// followLinks returns the name that opening path would write to. Nothing is cleaned, because ".." after a link is not its parent.
func followLinks(path string) (string, error) {
	const maxLinks = 40 // as on Linux
	for range maxLinks {
		target, err := os.Readlink(path)
		if err != nil {
			return path, nil //nolint:nilerr // It is no link, or has a fault that writing will report.
		}
		if folder, _ := filepath.Split(path); !filepath.IsAbs(target) {
			target = folder + target
		}
		path = target
	}
	return "", syscall.ELOOP
}
