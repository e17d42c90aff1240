package gpu

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

// Program is a compiled module.
type Program struct {
	bindings []shader.Binding
	raw      object // nil once freed
}

// Compile compiles modules side by side. An error is at the line of the kernel to blame.
func (d *Device) Compile(modules []*shader.Module) ([]*Program, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	programs, failures := make([]*Program, len(modules)), make([]error, len(modules))
	var workers sync.WaitGroup
	turns := make(chan struct{}, runtime.GOMAXPROCS(0))
	for i, module := range modules {
		workers.Go(func() {
			turns <- struct{}{}
			defer func() { <-turns }()
			programs[i], failures[i] = d.compile(module)
		})
	}
	workers.Wait()
	if errors.Join(failures...) == nil {
		return programs, nil
	}
	// Side by side, an error may have surfaced in another module's call.
	for _, program := range programs {
		d.release(program)
	}
	for _, module := range modules {
		program, err := d.compile(module)
		d.release(program)
		if errors.Is(err, errLost) {
			return nil, err
		}
		if err != nil {
			return nil, module.Blame(err)
		}
	}
	return nil, errors.Join(failures...)
}

func (d *Device) compile(module *shader.Module) (*Program, error) {
	if module.WorkgroupBytes > d.WorkgroupBytes {
		return nil, fmt.Errorf("it needs %d bytes of workgroup memory, and %s has %d", module.WorkgroupBytes, d.Name, d.WorkgroupBytes)
	}
	raw, err := d.driver.compile(module)
	if err != nil {
		return nil, err
	}
	return &Program{bindings: module.Bindings, raw: raw}, nil
}

// Free releases a program. Work that is already submitted keeps what it needs.
func (d *Device) Free(p *Program) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.release(p)
}

func (d *Device) release(p *Program) {
	if p != nil && p.raw != nil {
		d.driver.freeProgram(p.raw)
		p.raw = nil
	}
}

// Group is a program with a buffer for each of its bindings.
type Group struct {
	program *Program
	ranges  []Range
	device  *Device
	raw     object // nil once freed
}

// Bind gives a program its buffers, in the order of its module's bindings. It returns old, which may be nil,
// if that has the same ones, and frees it otherwise.
func (d *Device) Bind(p *Program, ranges []Range, old *Group) (*Group, error) {
	if old != nil && old.program == p && slices.Equal(old.ranges, ranges) {
		return old, nil
	}
	old.Free()
	d.mu.Lock()
	defer d.mu.Unlock()
	g := &Group{program: p, ranges: ranges, device: d}
	if err := g.checkParts(); err != nil {
		return nil, err
	}
	raw, err := d.driver.bind(p, ranges)
	if err != nil {
		return nil, err
	}
	g.raw = raw
	return g, nil
}

var errFreedProgram = errors.New("a GPU program was used after it was freed")

func (g *Group) check() error {
	if g.raw == nil {
		return errFreedProgram
	}
	return g.checkParts()
}

func (g *Group) checkParts() error {
	if g.program.raw == nil {
		return errFreedProgram
	}
	for _, r := range g.ranges {
		if err := r.Buffer.check(); err != nil {
			return err
		}
	}
	return nil
}

// Free releases the group. It accepts nil, and a freed group.
func (g *Group) Free() {
	if g == nil {
		return
	}
	g.device.mu.Lock()
	defer g.device.mu.Unlock()
	if g.raw != nil {
		g.device.driver.freeGroup(g.raw)
		g.raw = nil
	}
}
