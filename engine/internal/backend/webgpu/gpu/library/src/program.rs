//! Compiles WGSL, and gives a program its buffers.

use std::str::from_utf8;
use std::thread;

use wgpu::{BufferBindingType, CompilationMessageType, ShaderRuntimeChecks};

use crate::buffer::Buffer;
use crate::device::Device;
use crate::failure::{self, Failure, Outcome};
use crate::{hand_over, list};

const READ: u32 = 0;
const WRITE: u32 = 1;

pub struct Program {
    layout: wgpu::BindGroupLayout,
    pub pipelines: Vec<wgpu::ComputePipeline>,
}

#[repr(C)]
struct Binding {
    number: u32,
    access: u32,
}

#[repr(C)]
struct Range<'a> {
    number: u32,
    buffer: &'a Buffer,
    offset: u64,
    size: u64,
}

fn new_module(device: &Device, source: &str, checked: bool) -> Result<wgpu::ShaderModule, Failure> {
    let descriptor = wgpu::ShaderModuleDescriptor {
        label: None,
        source: wgpu::ShaderSource::Wgsl(source.into()),
    };
    let checks = ShaderRuntimeChecks {
        bounds_checks: checked,
        // Its counters keep a driver from unrolling, which makes a product forty times slower.
        force_loop_bounding: false,
        ..ShaderRuntimeChecks::checked()
    };
    let module = unsafe { device.raw.create_shader_module_trusted(descriptor, checks) };
    let Err(reported) = failure::reported() else {
        return Ok(module);
    };
    // Only these messages quote the source, with the line and column.
    let mut messages = pollster::block_on(module.get_compilation_info()).messages.into_iter();
    let error = messages.find(|m| m.message_type == CompilationMessageType::Error);
    Err(error.map_or(reported, |m| Failure::refused(m.message)))
}

fn layout_entry(binding: &Binding) -> wgpu::BindGroupLayoutEntry {
    wgpu::BindGroupLayoutEntry {
        binding: binding.number,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty: match binding.access {
                READ => BufferBindingType::Storage { read_only: true },
                WRITE => BufferBindingType::Storage { read_only: false },
                _ => BufferBindingType::Uniform,
            },
            has_dynamic_offset: false,
            min_binding_size: None,
        },
        count: None,
    }
}

fn new_program(
    device: &Device,
    source: &str,
    entries: &str,
    bindings: &[Binding],
    checked: bool,
) -> Result<Program, Failure> {
    let module = new_module(device, source, checked)?;
    let layout = device.raw.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label: None,
        entries: &bindings.iter().map(layout_entry).collect::<Vec<_>>(),
    });
    let pipeline_layout = device.raw.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        bind_group_layouts: &[Some(&layout)],
        ..Default::default()
    });
    let new_pipeline = |entry| {
        device.raw.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: Some(&pipeline_layout),
            module: &module,
            entry_point: Some(entry),
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: checked,
            },
            cache: None,
        })
    };
    let pipelines = entries.split_whitespace().map(new_pipeline).collect();
    failure::reported()?;
    Ok(Program { layout, pipelines })
}

/// The compiler recurses for each operator of an expression, and running out of stack would end the process.
/// An operator takes a byte of source at least, and only the part of a stack that is reached takes memory.
fn stack_for(source: &str) -> usize {
    (8 << 20) + source.len() * 4096
}

/// Makes a pipeline for each entry point, which spaces separate. Many threads may call it at once.
#[no_mangle]
unsafe extern "C" fn dopplernb_wgpu_compile(
    device: &Device,
    source: *const u8,
    source_length: usize,
    entries: *const u8,
    entries_length: usize,
    bindings: *const Binding,
    count: usize,
    checked: bool,
    out: &mut *mut Program,
) -> Outcome {
    device.call(|| {
        let source = String::from_utf8_lossy(list(source, source_length));
        let entries = from_utf8(list(entries, entries_length))?;
        let bindings = list(bindings, count);
        let program = thread::scope(|scope| {
            let compiler = thread::Builder::new().stack_size(stack_for(&source));
            let running = compiler.spawn_scoped(scope, || new_program(device, &source, entries, bindings, checked));
            let running = running.map_err(|e| Failure::refused(format!("no room to compile so long a source: {e}")))?;
            running.join().map_err(Failure::panicked)?
        })?;
        *out = hand_over(program);
        Ok(())
    })
}

#[no_mangle]
extern "C" fn dopplernb_wgpu_free_program(device: &Device, program: Box<Program>) -> Outcome {
    device.call(|| {
        drop(program);
        Ok(())
    })
}

fn group_entry<'a>(range: &Range<'a>) -> wgpu::BindGroupEntry<'a> {
    wgpu::BindGroupEntry {
        binding: range.number,
        resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
            buffer: &range.buffer.raw,
            offset: range.offset,
            size: wgpu::BufferSize::new(range.size),
        }),
    }
}

#[no_mangle]
unsafe extern "C" fn dopplernb_wgpu_bind(
    device: &Device,
    program: &Program,
    ranges: *const Range,
    count: usize,
    out: &mut *mut wgpu::BindGroup,
) -> Outcome {
    device.call(|| {
        let ranges = list(ranges, count);
        // To wgpu, no size means the rest of the buffer.
        if let Some(empty) = ranges.iter().find(|range| range.size == 0) {
            return Err(Failure::refused(format!("binding {} has no bytes", empty.number)));
        }
        let group = device.raw.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &program.layout,
            entries: &ranges.iter().map(group_entry).collect::<Vec<_>>(),
        });
        failure::reported()?;
        *out = hand_over(group);
        Ok(())
    })
}

#[no_mangle]
extern "C" fn dopplernb_wgpu_free_group(device: &Device, group: Box<wgpu::BindGroup>) -> Outcome {
    device.call(|| {
        drop(group);
        Ok(())
    })
}
