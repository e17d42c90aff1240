package model

import (
	"context"
	"fmt"
	"sync"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// Close frees the model's memory: at once, or as soon as the calls that are running have ended.
func (m *Model) Close() {
	if !m.closed.Swap(true) && m.free != nil {
		m.free()
	}
}

// Enter keeps the model's memory and files in place until Leave. It fails if a file has changed.
func (m *Model) Enter() error {
	if m.closed.Load() {
		return runner.ErrClosed
	}
	if err := m.CheckFiles(); err != nil {
		return err
	}
	return m.Runner.Pool.Enter()
}

// CheckFiles fails if a weights file has changed since it was loaded. A call that ends with
// this error may have read anything, so the error replaces its result, and any other error.
func (m *Model) CheckFiles() error { return m.family.files.Weights.CheckUnchanged() }

// Leave ends what Enter began.
func (m *Model) Leave() { m.Runner.Pool.Leave() }

// claim is a hold on the plans of some weights and a path, shared by the variants that differ in nothing but changes.
type claim struct{ release func(atOnce bool) }

// hold gives a variant its claim, which is its parent's if they have the same plans.
func (m *Model) hold(parent *Model) {
	if m.Runner.Pool == parent.Runner.Pool && m.Runner.Group == parent.Runner.Group {
		m.claim = parent.claim
		return
	}
	release := m.Runner.Pool.Claim(m.Runner.Group)
	m.claim = &claim{release}
	runner.Watch(m.claim, func() { release(false) })
	m.free = func() { release(true) }
}

// pin uploads the weights and compiles the plans that most calls use, for as long as the model lives.
func (m *Model) pin(ctx context.Context) error {
	repacked := m.Quantize != nil || m.packings != nil
	if !repacked && !m.Device.Info().Hardware { // so that what is expanded stays on the host
		if err := host.CheckMemory("expanding its rare types", int64(m.Files().Weights.ExpandedBytes)); err != nil {
			return fmt.Errorf(`%w: add Quantize("q8_0"), or choose a file such as Q4_K_M`, err)
		}
	}
	m.claim = &claim{m.Runner.Pool.Claim(m.Runner.Group)}
	for _, phase := range m.Phases() {
		plan, err := m.Runner.Plan(ctx, m.Plain(phase))
		if err != nil {
			return err
		}
		m.Runner.Pool.Pin(plan)
	}
	return m.CheckFiles()
}

// family is a loaded model and its variants. When none of them can be reached any more, its holdings are closed.
type family struct {
	name string
	*holdings
}

// holdings is what a family has open.
type holdings struct {
	files *files

	lock   sync.Mutex
	pools  map[backend.Device]*runner.Pool
	closed bool
}

func (h *holdings) pool(device backend.Device) (*runner.Pool, error) {
	h.lock.Lock()
	defer h.lock.Unlock()
	if h.closed {
		return nil, runner.ErrClosed
	}
	if h.pools[device] == nil {
		h.files.retain()
		h.pools[device] = runner.NewPool(device, h.files.release)
	}
	return h.pools[device], nil
}

func (h *holdings) close() {
	h.lock.Lock()
	defer h.lock.Unlock()
	h.closed = true
	for _, pool := range h.pools {
		pool.Close()
	}
}
