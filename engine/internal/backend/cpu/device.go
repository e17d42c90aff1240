// Package cpu runs a program on the processor, one node at a time, in f32.
//
// It is the readable cross-check of the other backends, and the fallback where there is no GPU. Matrices are read
// packed, where they lie in the mapped file. Vector instructions are confined to package vector.
package cpu

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/threads"
	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
	"github.com/dopplernb/dopplernb/engine/internal/backend/ledger"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

type device struct {
	unit      *vector.Unit
	team      *team
	matrices  ledger.Shared[*weights.Tensor, []byte]
	vectors   ledger.Shared[*weights.Tensor, []float32]
	allocated atomic.Int64
}

var open = sync.OnceValue(func() *device {
	return &device{unit: vector.Units()[0], team: newTeam(threads.Shared())}
})

// Open returns the process's one cpu device.
func Open() backend.Device { return open() }

func (d *device) Info() backend.Info {
	name := fmt.Sprintf("%s, %s, %d threads", runtime.GOARCH, d.unit.Name, d.team.size)
	return backend.Info{Backend: "cpu", Name: name}
}

func (d *device) Allocated() int64 { return d.allocated.Load() }

func (*device) Room() backend.Room { return ledger.HostRoom() }

func (d *device) NewSession() backend.Session {
	return &session{device: d, memory: newMemory(), held: map[string][]float32{}}
}
