package gpu

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/cogentcore/webgpu/wgpu"

	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

// Program is a compiled module.
type Program struct {
	bindings  []shader.Binding
	layout    *wgpu.BindGroupLayout
	pipelines []*wgpu.ComputePipeline // for each pass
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
		program.release()
	}
	for _, module := range modules {
		program, err := d.compile(module)
		program.release()
		if err != nil {
			return nil, module.Blame(err)
		}
	}
	return nil, errors.Join(failures...)
}

func (d *Device) compile(module *shader.Module) (*Program, error) {
	p := &Program{bindings: module.Bindings}
	if module.WorkgroupBytes > d.WorkgroupBytes {
		return p, fmt.Errorf("it needs %d bytes of workgroup memory, and %s has %d", module.WorkgroupBytes, d.Name, d.WorkgroupBytes)
	}
	code, err := d.raw.CreateShaderModule(&wgpu.ShaderModuleDescriptor{WGSLDescriptor: &wgpu.ShaderModuleWGSLDescriptor{Code: module.Source}})
	if err != nil {
		return p, err
	}
	defer code.Release()
	types := map[shader.Access]wgpu.BufferBindingType{
		shader.Read: wgpu.BufferBindingTypeReadOnlyStorage, shader.Write: wgpu.BufferBindingTypeStorage, shader.Uniform: wgpu.BufferBindingTypeUniform,
	}
	var entries []wgpu.BindGroupLayoutEntry
	for _, b := range module.Bindings {
		entries = append(entries, wgpu.BindGroupLayoutEntry{
			Binding: uint32(b.Number), Visibility: wgpu.ShaderStageCompute, Buffer: wgpu.BufferBindingLayout{Type: types[b.Access]},
		})
	}
	if p.layout, err = d.raw.CreateBindGroupLayout(&wgpu.BindGroupLayoutDescriptor{Entries: entries}); err != nil {
		return p, err
	}
	layout, err := d.raw.CreatePipelineLayout(&wgpu.PipelineLayoutDescriptor{BindGroupLayouts: []*wgpu.BindGroupLayout{p.layout}})
	if err != nil {
		return p, err
	}
	defer layout.Release()
	for _, pass := range module.Kernel.Passes {
		pipeline, err := d.raw.CreateComputePipeline(&wgpu.ComputePipelineDescriptor{
			Layout: layout, Compute: wgpu.ProgrammableStageDescriptor{Module: code, EntryPoint: pass.Entry},
		})
		if err != nil {
			return p, err
		}
		p.pipelines = append(p.pipelines, pipeline)
	}
	return p, nil
}

// Free releases a program. Work that is already submitted keeps what it needs.
func (d *Device) Free(p *Program) {
	d.mu.Lock()
	defer d.mu.Unlock()
	p.release()
}

func (p *Program) release() {
	for _, pipeline := range p.pipelines {
		pipeline.Release()
	}
	if p.layout != nil {
		p.layout.Release()
	}
}

// Group is a program with a buffer for each of its bindings.
type Group struct {
	program *Program
	ranges  []Range
	device  *Device
	raw     *wgpu.BindGroup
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
	entries := make([]wgpu.BindGroupEntry, len(ranges))
	for i, r := range ranges {
		if r.Buffer.raw == nil {
			return nil, errFreed
		}
		entries[i] = wgpu.BindGroupEntry{Binding: uint32(p.bindings[i].Number), Buffer: r.Buffer.raw, Offset: uint64(r.Offset), Size: uint64(r.Size)}
	}
	raw, err := d.raw.CreateBindGroup(&wgpu.BindGroupDescriptor{Layout: p.layout, Entries: entries})
	if err != nil {
		return nil, err
	}
	return &Group{program: p, ranges: ranges, device: d, raw: raw}, nil
}

// Free releases the group. It accepts nil.
func (g *Group) Free() {
	if g != nil {
		g.device.mu.Lock()
		defer g.device.mu.Unlock()
		g.raw.Release()
	}
}
