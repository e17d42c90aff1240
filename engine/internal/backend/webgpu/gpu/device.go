// Package gpu is the only code that touches a WebGPU runtime: the linked binding, or the library in library/.
// It offers buffers, compute programs and submissions, the same on both and safe for concurrent use,
// and turns into errors the misuses at which a runtime would abort the process.
package gpu

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

// Adapter is a GPU, or a driver that imitates one.
type Adapter struct {
	Name, Driver string
	API          string // "vulkan" or "metal"
	Type         string // "discrete-gpu", "integrated-gpu", "cpu" or "unknown"
	Hardware     bool
	Runtime      string // Linked or Current

	offered abilities
	open    func(asked abilities) (driver, error)
}

// Alignment divides the offset of every binding.
const Alignment = 256

// Device is an open adapter. It is never closed.
type Device struct {
	Adapter
	BindingLimit   int // bytes in one binding, and in one buffer
	WorkgroupBytes int
	Invocations    int // in a workgroup
	Bindings       int // of storage, in a kernel

	Features     shader.Features
	SubgroupSize int // 0 unless it is one fixed size
	MatrixTile   int // the side of a cooperative matrix: 16, 8, or 0 for none

	timestamps bool
	clock      func() Clock
	allocated  atomic.Int64

	mu     sync.Mutex // the binding reports errors through one stack of scopes for the whole device
	driver driver
}

// Open opens an adapter.
func Open(adapter Adapter) (*Device, error) {
	asked := adapter.offered
	asked.bindings = min(asked.bindings, 24)
	// Metal's timestamps are reported to hang the device on macOS 26, so they are never tried.
	asked.timestamps = asked.timestamps && adapter.API != "metal"
	return open(adapter, asked)
}

// OpenGuaranteed opens an adapter as if it had only what WebGPU guarantees.
func OpenGuaranteed(adapter Adapter) (*Device, error) { return open(adapter, guaranteed) }

func open(adapter Adapter, asked abilities) (*Device, error) {
	driver, err := adapter.open(asked)
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", adapter.Name, err)
	}
	d := &Device{
		Adapter:        adapter,
		BindingLimit:   asked.bufferBytes,
		WorkgroupBytes: asked.workgroupBytes,
		Invocations:    asked.invocations,
		Bindings:       asked.bindings,
		Features:       asked.features,
		SubgroupSize:   asked.subgroupSize,
		MatrixTile:     asked.matrixTile,
		timestamps:     asked.timestamps,
		driver:         driver,
	}
	d.clock = sync.OnceValue(d.chooseClock)
	return d, nil
}

// Allocated is the number of bytes in live buffers of device memory.
func (d *Device) Allocated() int64 { return d.allocated.Load() }
