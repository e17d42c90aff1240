// Package gpu is the only code that touches the WebGPU binding. It offers buffers, compute programs and submissions,
// safe for concurrent use, and turns into errors the misuses at which the binding would abort the process.
package gpu

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cogentcore/webgpu/wgpu"
)

// Adapter is a GPU, or a driver that imitates one.
type Adapter struct {
	Name, Driver string
	API          string // "vulkan" or "metal"
	Type         string // "discrete-gpu", "integrated-gpu", "cpu" or "unknown"
	Hardware     bool

	raw *wgpu.Adapter
}

// Adapters lists the usable adapters, the best first.
var Adapters = sync.OnceValue(func() []Adapter {
	wgpu.SetLogLevel(wgpu.LogLevelOff)
	// Mesa's layer for choosing a GPU looks for a display, and complains on standard error where there is none.
	if name := "NODEVICE_SELECT"; os.Getenv(name) == "" && os.Setenv(name, "1") == nil {
		defer os.Unsetenv(name)
	}
	var adapters []Adapter
	for _, raw := range newInstance().EnumerateAdapters(nil) {
		info := raw.GetInfo()
		name, driver := info.DriverDescription, info.Name
		if runtime.GOOS == "linux" && runtime.GOARCH == "arm64" {
			name, driver = driver, name // there the binding links wgpu 22, which has the two in their right fields
		}
		adapters = append(adapters, Adapter{
			Name: name, Driver: driver, API: info.BackendType.String(),
			Type: info.AdapterType.String(), Hardware: info.AdapterType != wgpu.AdapterTypeCPU, raw: raw,
		})
	}
	order := []string{"discrete-gpu", "integrated-gpu", "unknown", "cpu"}
	slices.SortStableFunc(adapters, func(a, b Adapter) int { return slices.Index(order, a.Type) - slices.Index(order, b.Type) })
	return adapters
})

// Alignment divides the offset of every binding.
const Alignment = 256

// Device is an open adapter. It is never closed.
type Device struct {
	Adapter
	BindingLimit   int // bytes in one binding, and in one buffer
	WorkgroupBytes int
	Invocations    int // in a workgroup
	Bindings       int // of storage, in a kernel

	timestamps bool
	clock      func() Clock
	allocated  atomic.Int64

	mu    sync.Mutex // the binding reports errors through one stack of scopes for the whole device
	raw   *wgpu.Device
	queue *wgpu.Queue
}

// Open opens an adapter.
func Open(adapter Adapter) (*Device, error) {
	// Metal's timestamps are reported to hang the device on macOS 26, so they are never tried.
	timestamps := adapter.API != "metal" && adapter.raw.HasFeature(wgpu.FeatureNameTimestampQuery)
	return open(adapter, adapter.raw.GetLimits().Limits, timestamps)
}

// OpenGuaranteed opens an adapter as if it had only what WebGPU guarantees.
func OpenGuaranteed(adapter Adapter) (*Device, error) { return open(adapter, guaranteed, false) }

var guaranteed = wgpu.Limits{
	MaxStorageBufferBindingSize:       128 << 20,
	MaxBufferSize:                     256 << 20,
	MaxStorageBuffersPerShaderStage:   8,
	MaxComputeWorkgroupStorageSize:    16384,
	MaxComputeInvocationsPerWorkgroup: 256,
	MaxComputeWorkgroupSizeX:          256,
	MaxComputeWorkgroupSizeY:          256,
}

func open(adapter Adapter, offered wgpu.Limits, timestamps bool) (*Device, error) {
	// Asking for the adapter's own limits fails, so only those that matter are raised.
	limits := wgpu.DefaultLimits()
	limits.MaxStorageBufferBindingSize = min(offered.MaxStorageBufferBindingSize, offered.MaxBufferSize, 1<<31-Alignment)
	limits.MaxBufferSize = limits.MaxStorageBufferBindingSize
	limits.MaxStorageBuffersPerShaderStage = min(offered.MaxStorageBuffersPerShaderStage, 24)
	limits.MaxComputeWorkgroupStorageSize = offered.MaxComputeWorkgroupStorageSize
	limits.MaxComputeInvocationsPerWorkgroup = offered.MaxComputeInvocationsPerWorkgroup
	limits.MaxComputeWorkgroupSizeX = offered.MaxComputeWorkgroupSizeX
	limits.MaxComputeWorkgroupSizeY = offered.MaxComputeWorkgroupSizeY
	d := &Device{
		Adapter:        adapter,
		BindingLimit:   int(limits.MaxBufferSize),
		WorkgroupBytes: int(limits.MaxComputeWorkgroupStorageSize),
		Invocations:    int(limits.MaxComputeInvocationsPerWorkgroup),
		Bindings:       int(limits.MaxStorageBuffersPerShaderStage),
		timestamps:     timestamps,
	}
	d.clock = sync.OnceValue(d.chooseClock)
	descriptor := &wgpu.DeviceDescriptor{RequiredLimits: &wgpu.RequiredLimits{Limits: limits}}
	if d.timestamps {
		descriptor.RequiredFeatures = []wgpu.FeatureName{wgpu.FeatureNameTimestampQuery}
	}
	var err error
	if d.raw, err = adapter.raw.RequestDevice(descriptor); err != nil {
		return nil, fmt.Errorf("opening %s: %w", adapter.Name, err)
	}
	d.queue = d.raw.GetQueue()
	return d, nil
}

// Allocated is the number of bytes in live buffers of device memory.
func (d *Device) Allocated() int64 { return d.allocated.Load() }

// Buffer is memory that kernels can bind, or host memory through which such memory is read or written.
type Buffer struct {
	Size int

	device *Device
	raw    *wgpu.Buffer // nil once freed
	onHost bool
	mapped bool
}

var (
	errFreed  = errors.New("a GPU buffer was used after it was freed")
	errMapped = errors.New("a GPU buffer was used while the host had it")
)

// NewBuffer allocates zeroed device memory.
func (d *Device) NewBuffer(size int) (*Buffer, error) {
	return d.newBuffer(size, wgpu.BufferUsageStorage|wgpu.BufferUsageUniform|wgpu.BufferUsageCopySrc|wgpu.BufferUsageCopyDst|wgpu.BufferUsageQueryResolve)
}

// NewReadback allocates host memory that a submission can copy to.
func (d *Device) NewReadback(size int) (*Buffer, error) {
	return d.newBuffer(size, wgpu.BufferUsageMapRead|wgpu.BufferUsageCopyDst)
}

func (d *Device) newBuffer(size int, usage wgpu.BufferUsage) (*Buffer, error) {
	if size > d.BindingLimit {
		return nil, fmt.Errorf("a buffer of %d bytes is past the limit of %d on %s", size, d.BindingLimit, d.Name)
	}
	b := &Buffer{Size: size, device: d, onHost: usage&wgpu.BufferUsageStorage == 0}
	d.mu.Lock()
	defer d.mu.Unlock()
	var err error
	exhausted := catchExhaustion(d.raw, func() {
		b.raw, err = d.raw.CreateBuffer(&wgpu.BufferDescriptor{Size: uint64(size), Usage: usage})
	})
	if exhausted || err != nil {
		if b.raw != nil {
			b.raw.Release()
		}
		return nil, errors.Join(fmt.Errorf("%s has no room for %d MB more, with %d MB in use: close a model, or quantise this one",
			d.Name, size>>20, d.Allocated()>>20), err)
	}
	if !b.onHost {
		d.allocated.Add(int64(size))
	}
	return b, nil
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
	b.raw.Destroy()
	b.raw.Release()
	b.raw = nil
	d.raw.Poll(false, nil)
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
	return b.device.queue.WriteBuffer(b.raw, uint64(offset), data)
}

// Range is a part of a buffer.
type Range struct {
	Buffer       *Buffer
	Offset, Size int
}

// Whole is all of the buffer.
func (b *Buffer) Whole() Range { return Range{Buffer: b, Size: b.Size} }
