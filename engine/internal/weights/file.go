package weights

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/weights/guard"
)

// File is a memory-mapped file that belongs to a Set.
type File struct {
	Path string

	lock  sync.RWMutex
	data  []byte // nil once closed
	watch *watch // nil for a part of an archive, which is unpacked into memory
}

// Map maps a file for reading until the set is closed.
func (s *Set) Map(path string) (*File, error) {
	// Opening a pipe would wait for ever, so look first.
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	if info.Size() == 0 {
		return nil, fmt.Errorf("%s is empty; download it again", path)
	}
	handle, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	file, err := mapFile(handle)
	if err != nil {
		return nil, fmt.Errorf("mapping %s: %w", path, errors.Join(err, handle.Close()))
	}
	s.files = append(s.files, file)
	return file, jsonfile.CheckNotPointer(path, file.data)
}

func mapFile(handle *os.File) (*File, error) {
	w, err := newWatch(handle)
	if err != nil {
		return nil, err
	}
	data, err := unix.Mmap(int(handle.Fd()), 0, int(w.seen.Size), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	if w.guard, err = guard.Watch(data); err != nil {
		return nil, errors.Join(err, unix.Munmap(data))
	}
	return &File{Path: handle.Name(), data: data, watch: w}, nil
}

// Bytes returns the file's contents.
func (f *File) Bytes() []byte {
	f.lock.RLock()
	defer f.lock.RUnlock()
	if f.data == nil {
		panic("weights: " + f.Path + " was read after its model was closed")
	}
	return f.data
}

// Span is a run of bytes in a file.
type Span struct {
	File         *File
	Offset, Size int
}

// check refuses a tensor's span if it is not all in its file.
func (s Span) check(name string) error {
	if length := len(s.File.Bytes()); s.Offset < 0 || s.Size < 0 || s.Size > length-s.Offset {
		return fmt.Errorf("tensor %s takes %d bytes from byte %d, but the file has only %d: "+
			"it is truncated or corrupt; download it again", name, s.Size, s.Offset, length)
	}
	return nil
}

// StoredSize returns the bytes that a tensor takes, or an error for a shape that no real file has.
func StoredSize(format Type, shape []int) (int, error) {
	const maxAxes, maxValues = 8, 1 << 48
	values := 1
	for _, length := range shape {
		if length < 0 || length > math.MaxInt32 || max(length, 1) > maxValues/values || len(shape) > maxAxes {
			return 0, fmt.Errorf("its shape %v is impossible", shape[:min(len(shape), maxAxes+1)])
		}
		values *= max(length, 1)
	}
	return (&Tensor{Shape: shape, Type: format}).Size(), nil
}

// FromSpans returns the tensor whose bytes are the spans, one after another. It trusts none of its numbers.
func FromSpans(name string, format Type, shape []int, spans ...Span) (*Tensor, error) {
	size, err := StoredSize(format, shape)
	if err != nil {
		return nil, fmt.Errorf("tensor %s: %w", name, err)
	}
	stored := 0
	for _, span := range spans {
		if err := span.check(name); err != nil {
			return nil, err
		}
		stored += span.Size
	}
	if stored != size {
		return nil, fmt.Errorf("tensor %s is %v %v, which takes %d bytes, but %d are stored: the file is corrupt", name, format, shape, size, stored)
	}
	t := &Tensor{Name: name, Shape: slices.Clone(shape), Type: format}
	row := t.rowBytes()
	t.read = func(from, to int) []byte {
		var parts [][]byte
		for _, span := range clip(spans, from*row, to*row) {
			parts = append(parts, span.File.Bytes()[span.Offset:][:span.Size:span.Size])
		}
		if len(parts) == 1 {
			return parts[0]
		}
		return slices.Concat(parts...)
	}
	t.evict = func(from, to int) {
		for _, span := range clip(spans, from*row, to*row) {
			span.Evict()
		}
	}
	return t, nil
}

// clip returns the parts of spans that hold bytes [start, end) of their concatenation.
func clip(spans []Span, start, end int) []Span {
	var parts []Span
	for _, span := range spans {
		if a, b := max(start, 0), min(end, span.Size); a < b {
			parts = append(parts, Span{span.File, span.Offset + a, b - a})
		}
		start, end = start-span.Size, end-span.Size
	}
	return parts
}

// Evict tells the operating system that the span's pages may go.
func (s Span) Evict() {
	s.File.lock.RLock()
	defer s.File.lock.RUnlock()
	if s.File.data != nil && s.File.watch != nil {
		start := s.Offset - s.Offset%os.Getpagesize()
		_ = unix.Madvise(s.File.data[start:s.Offset+s.Size], unix.MADV_DONTNEED) // only advice
	}
}

func (f *File) close() error {
	f.lock.Lock()
	defer f.lock.Unlock()
	if f.data == nil {
		return nil
	}
	data := f.data
	f.data = nil
	f.watch.guard.Release()
	return errors.Join(unix.Munmap(data), f.watch.handle.Close())
}
