package gpu

import (
	"github.com/cogentcore/webgpu/wgpu"

	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

type linkedProgram struct {
	layout    *wgpu.BindGroupLayout
	pipelines []*wgpu.ComputePipeline // for each pass
}

var bindingTypes = map[shader.Access]wgpu.BufferBindingType{
	shader.Read:    wgpu.BufferBindingTypeReadOnlyStorage,
	shader.Write:   wgpu.BufferBindingTypeStorage,
	shader.Uniform: wgpu.BufferBindingTypeUniform,
}

func (d *linked) compile(module *shader.Module) (object, error) {
	p := &linkedProgram{}
	err := d.build(p, module)
	if err != nil {
		d.freeProgram(p)
	}
	return p, err
}

func (d *linked) build(p *linkedProgram, module *shader.Module) error {
	source := &wgpu.ShaderModuleWGSLDescriptor{Code: module.Source}
	code, err := d.device.CreateShaderModule(&wgpu.ShaderModuleDescriptor{WGSLDescriptor: source})
	if err != nil {
		return err
	}
	defer code.Release()
	var entries []wgpu.BindGroupLayoutEntry
	for _, b := range module.Bindings {
		entries = append(entries, wgpu.BindGroupLayoutEntry{
			Binding:    uint32(b.Number),
			Visibility: wgpu.ShaderStageCompute,
			Buffer:     wgpu.BufferBindingLayout{Type: bindingTypes[b.Access]},
		})
	}
	if p.layout, err = d.device.CreateBindGroupLayout(&wgpu.BindGroupLayoutDescriptor{Entries: entries}); err != nil {
		return err
	}
	groups := []*wgpu.BindGroupLayout{p.layout}
	layout, err := d.device.CreatePipelineLayout(&wgpu.PipelineLayoutDescriptor{BindGroupLayouts: groups})
	if err != nil {
		return err
	}
	defer layout.Release()
	for _, pass := range module.Kernel.Passes {
		pipeline, err := d.device.CreateComputePipeline(&wgpu.ComputePipelineDescriptor{
			Layout: layout, Compute: wgpu.ProgrammableStageDescriptor{Module: code, EntryPoint: pass.Entry},
		})
		if err != nil {
			return err
		}
		p.pipelines = append(p.pipelines, pipeline)
	}
	return nil
}

func (d *linked) freeProgram(program object) {
	p := program.(*linkedProgram)
	for _, pipeline := range p.pipelines {
		pipeline.Release()
	}
	if p.layout != nil {
		p.layout.Release()
	}
}

func (d *linked) bind(p *Program, ranges []Range) (object, error) {
	entries := make([]wgpu.BindGroupEntry, len(ranges))
	for i, r := range ranges {
		entries[i] = wgpu.BindGroupEntry{
			Binding: uint32(p.bindings[i].Number),
			Buffer:  rawBuffer(r.Buffer.raw), Offset: uint64(r.Offset), Size: uint64(r.Size),
		}
	}
	return d.device.CreateBindGroup(&wgpu.BindGroupDescriptor{Layout: p.raw.(*linkedProgram).layout, Entries: entries})
}

func (d *linked) freeGroup(group object) { group.(*wgpu.BindGroup).Release() }
