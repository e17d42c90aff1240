// Package xla runs a program through a PJRT plug-in, as a cross-check whose arithmetic is all someone else's.
//
// A program is cut into segments, at most a layer each, which are lowered to StableHLO when a batch first needs them.
// Equal layers give equal text, and so share one executable. Lengths are rounded up to a few sizes, so most new ones
// compile nothing. Weights and caches stay on the device, and all arithmetic is f32.
package xla

import (
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/gomlx/gopjrt/dtypes"
	"github.com/gomlx/gopjrt/pjrt"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/ledger"
	"github.com/dopplernb/dopplernb/engine/internal/backend/xla/hlo"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

type device struct {
	client      *pjrt.Client
	weights     ledger.Shared[*weights.Tensor, *pjrt.Buffer]
	executables ledger.Shared[string, *pjrt.LoadedExecutable] // by their text
	allocated   atomic.Int64

	mutex   sync.Mutex
	retired []string // executables that closed plans have yet to release, oldest first
}

var opened struct {
	sync.Mutex
	*device
}

// Open returns the process's one xla device. After a failure it looks again, as a plug-in may have been installed since.
func Open() (backend.Device, error) {
	opened.Lock()
	defer opened.Unlock()
	if opened.device == nil {
		path, err := findPlugin(hasNvidiaGPU())
		if err != nil {
			return nil, err
		}
		client, err := newClient(path)
		if err != nil {
			return nil, fmt.Errorf("the PJRT plug-in %s did not start (set %s to use another): %w", path, pluginVariable, err)
		}
		opened.device = &device{client: client}
	}
	return opened.device, nil
}

func (d *device) Info() backend.Info {
	platform := d.client.Platform()
	return backend.Info{Backend: "xla", Name: fmt.Sprintf("%s, from %s", platform, d.client.Plugin().Path()), Hardware: platform != "cpu"}
}

func (d *device) Allocated() int64 { return d.allocated.Load() }

func (*device) Room() backend.Room { return ledger.HostRoom() }

func (d *device) NewSession() backend.Session {
	return &session{device: d, stores: map[string]*store{}}
}

// formats are the weight formats that XLA knows.
var formats = map[weights.Type]struct {
	element hlo.Element
	dtype   dtypes.DType
}{
	weights.F32:  {hlo.F32, dtypes.Float32},
	weights.F16:  {hlo.F16, dtypes.Float16},
	weights.BF16: {hlo.BF16, dtypes.BFloat16},
}

// stored is a weight as the device holds it. A block format is expanded to f32, which holds its values exactly.
func stored(w *weights.Tensor) *weights.Tensor {
	if _, known := formats[w.Type]; known {
		return w
	}
	return w.As(weights.F32)
}

func (d *device) acquireWeight(w *weights.Tensor) (*pjrt.Buffer, error) {
	return d.weights.Acquire(w, func() (*pjrt.Buffer, error) {
		plain := stored(w)
		buffer, err := d.client.BufferFromHost().FromRawData(plain.Bytes(), formats[plain.Type].dtype, w.Shape).Done()
		if err != nil {
			return nil, fmt.Errorf("copying %s to the device: %w", w.Name, err)
		}
		w.Evict()
		d.allocated.Add(int64(plain.Size()))
		return buffer, nil
	})
}

func (d *device) releaseWeight(w *weights.Tensor) {
	d.weights.Release(w, func(buffer *pjrt.Buffer) {
		destroy(buffer)
		d.allocated.Add(-int64(stored(w).Size()))
	})
}

// mostRetired bounds the executables that outlive their plans.
const mostRetired = 256

// retire releases an executable after a while, since compiling is slow and the next plan is often much like the last.
func (d *device) retire(text string) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.retired = append(d.retired, text); len(d.retired) > mostRetired {
		d.executables.Release(d.retired[0], destroy)
		d.retired = d.retired[1:]
	}
}

// download returns a buffer's count values.
func download(buffer *pjrt.Buffer, count int) ([]float32, error) {
	data := make([]float32, count)
	return data, buffer.ToHost(unsafe.Slice((*byte)(unsafe.Pointer(&data[0])), 4*count))
}

// destroy frees something on the device. If that fails there is nothing left to do with it.
func destroy[T interface{ Destroy() error }](thing T) { _ = thing.Destroy() }
