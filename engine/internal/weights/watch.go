package weights

import (
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dopplernb/dopplernb/engine/internal/weights/guard"
)

const (
	// A file of up to wholeBytes has a checksum of all of it. Of a larger one, reading all would slow every load.
	wholeBytes           = 16 << 20
	samples, sampleBytes = 64, 4 << 10
	// clockTick bounds how long after one write another can leave a file's times as they were.
	clockTick = 20 * time.Millisecond
)

// watch notices that a mapped file was written to. A file that is deleted, or replaced by
// a rename, is not: the mapping keeps the old one.
type watch struct {
	handle *os.File
	guard  *guard.Guard

	lock     sync.Mutex
	seen     unix.Stat_t
	settled  bool // any later write must alter seen
	checksum uint32
	changed  bool
}

func newWatch(handle *os.File) (*watch, error) {
	w := &watch{handle: handle}
	if err := unix.Fstat(int(handle.Fd()), &w.seen); err != nil {
		return nil, err
	}
	w.settled = isSettled(&w.seen)
	var err error
	w.checksum, err = w.sum()
	return w, err
}

func isSettled(status *unix.Stat_t) bool {
	return time.Since(time.Unix(status.Ctim.Unix())).Abs() > clockTick
}

// sum reads through the handle, which unlike the mapping adds nothing to the process's memory.
func (w *watch) sum() (uint32, error) {
	size, hash := w.seen.Size, crc32.NewIEEE()
	if size <= wholeBytes {
		_, err := io.Copy(hash, io.NewSectionReader(w.handle, 0, size))
		return hash.Sum32(), err
	}
	sample := make([]byte, sampleBytes)
	for i := range int64(samples) {
		if _, err := w.handle.ReadAt(sample, (size-sampleBytes)*i/(samples-1)); err != nil {
			return 0, err
		}
		hash.Write(sample)
	}
	return hash.Sum32(), nil
}

// hasChanged costs one system call unless something has happened to the file.
func (w *watch) hasChanged(path string) bool {
	w.lock.Lock()
	defer w.lock.Unlock()
	var now unix.Stat_t
	if w.changed || w.guard.Tripped() || unix.Fstat(int(w.handle.Fd()), &now) != nil || now.Size != w.seen.Size {
		w.changed = true
		return true
	}
	touched := now.Mtim != w.seen.Mtim || now.Ctim != w.seen.Ctim
	if !touched && w.settled {
		return false
	}
	settled := isSettled(&now)
	checksum, err := w.sum()
	// Samples can miss an edit, so for a large file there must also be a better explanation than a write.
	w.changed = err != nil || checksum != w.checksum || touched && now.Size > wholeBytes && !w.isExplained(path, &now)
	w.seen, w.settled = now, settled
	return w.changed
}

// isExplained reports whether the file was linked, unlinked, moved or given other rights. Each of those alters
// the time of its status, as does a write whose author then puts the time of its contents back.
func (w *watch) isExplained(path string, now *unix.Stat_t) bool {
	var named unix.Stat_t
	moved := unix.Stat(path, &named) != nil || named.Ino != now.Ino
	old := &w.seen
	return now.Mtim == old.Mtim &&
		(moved || now.Nlink != old.Nlink || now.Mode != old.Mode || now.Uid != old.Uid || now.Gid != old.Gid)
}

// CheckUnchanged returns an error if one of the set's files has been overwritten or truncated since it was mapped.
// What was read from the set before a check that passes is right.
func (s *Set) CheckUnchanged() error {
	for _, file := range s.files {
		if file.hasChanged() {
			return fmt.Errorf("%s was overwritten or truncated while it was in use: load it again. "+
				"To replace a file that is loaded, write another and rename it", file.Path)
		}
	}
	return nil
}

// Maps reports whether a file is one of the set's.
func (s *Set) Maps(file os.FileInfo) bool {
	return slices.ContainsFunc(s.files, func(f *File) bool {
		f.lock.RLock()
		defer f.lock.RUnlock()
		if f.data == nil {
			return false
		}
		own, err := f.watch.handle.Stat()
		return err == nil && os.SameFile(own, file)
	})
}

func (f *File) hasChanged() bool {
	f.lock.RLock()
	defer f.lock.RUnlock()
	return f.data != nil && f.watch.hasChanged(f.Path)
}
