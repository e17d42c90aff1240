package gpu

import (
	"errors"
	"fmt"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
)

// Buffer is memory that kernels can bind, or host memory through which such memory is read or written.
type Buffer struct {
	Size int

	device *Device
	raw    object // nil once freed
	onHost bool
	mapped bool
}

var (
	errFreed  = errors.New("a GPU buffer was used after it was freed")
	errMapped = errors.New("a GPU buffer was used while the host had it")
)

// NewBuffer allocates zeroed device memory.
func (d *Device) NewBuffer(size int) (*Buffer, error) {
	return d.newBuffer(size, onDevice)
}

// NewReadback allocates host memory that a submission can copy to.
func (d *Device) NewReadback(size int) (*Buffer, error) {
	return d.newBuffer(size, forReadback)
}

func (d *Device) newBuffer(size int, kind memory) (*Buffer, error) {
	buffer, err := d.allocate(size, kind)
	if errors.Is(err, errExhausted) {
		backend.Reclaim()
		return d.allocate(size, kind)
	}
	return buffer, err
}

func (d *Device) allocate(size int, kind memory) (*Buffer, error) {
	if size > d.BindingLimit {
		return nil, fmt.Errorf("a buffer of %d bytes is past the limit of %d on %s", size, d.BindingLimit, d.Name)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	raw, err := d.driver.newBuffer(size, kind)
	if errors.Is(err, errExhausted) {
		return nil, fmt.Errorf("%w: %s has no room for %d MB more, with %d MB in use: close a model, or quantise this one",
			err, d.Name, size>>20, d.Allocated()>>20)
	}
	if err != nil {
		return nil, fmt.Errorf("a buffer of %d bytes on %s: %w", size, d.Name, err)
	}
	if kind == onDevice {
		d.allocated.Add(int64(size))
	}
	return &Buffer{Size: size, device: d, raw: raw, onHost: kind != onDevice}, nil
}

// check says why the device cannot use the buffer, if so. It needs the device's lock.
func (b *Buffer) check() error {
	switch {
	case b == nil || b.raw == nil:
		return errFreed
	case b.mapped:
		return errMapped
	}
	return nil
}

// Free gives the memory back once submitted work is done with it. It accepts nil, and a freed buffer.
func (b *Buffer) Free() {
	if b == nil {
		return
	}
	d := b.device
	d.mu.Lock()
	defer d.mu.Unlock()
	if b.raw == nil {
		return
	}
	d.driver.freeBuffer(b.raw)
	b.raw = nil
	if !b.onHost {
		d.allocated.Add(-int64(b.Size))
	}
}

// Write changes a buffer ahead of the next submission. Offset and length are multiples of four.
func (b *Buffer) Write(offset int, data []byte) error {
	b.device.mu.Lock()
	defer b.device.mu.Unlock()
	if b.raw == nil {
		return errFreed
	}
	return b.device.driver.write(b.raw, offset, data)
}

// Range is a part of a buffer.
type Range struct {
	Buffer       *Buffer
	Offset, Size int
}

// Whole is all of the buffer.
func (b *Buffer) Whole() Range { return Range{Buffer: b, Size: b.Size} }
