//! Encodes and submits a flat list of commands, so that a submission is one call.

use wgpu::{CommandEncoder, QuerySet, QUERY_SET_MAX_QUERIES, QUERY_SIZE};

use crate::buffer::Buffer;
use crate::device::Device;
use crate::failure::{self, Failure, Outcome};
use crate::list;
use crate::program::Program;

const LAUNCH: u32 = 0;
const COPY: u32 = 1;
const STAMP: u32 = 2;
/// Writes the ticks of all the stamps so far to the start of `to`.
const RESOLVE: u32 = 3;

#[repr(C)]
struct Command<'a> {
    kind: u32,
    pass: u32,
    grid: [u32; 3],
    program: Option<&'a Program>,
    group: Option<&'a wgpu::BindGroup>,
    from: Option<&'a Buffer>,
    to: Option<&'a Buffer>,
    from_offset: u64,
    to_offset: u64,
    size: u64,
}

fn given<T>(object: Option<T>) -> Result<T, Failure> {
    object.ok_or_else(|| Failure::refused("a command lacks its buffer, program or pass"))
}

fn launch(encoder: &mut CommandEncoder, launches: &[Command]) -> Result<(), Failure> {
    let mut pass = encoder.begin_compute_pass(&Default::default());
    for c in launches {
        pass.set_pipeline(given(given(c.program)?.pipelines.get(c.pass as usize))?);
        pass.set_bind_group(0, given(c.group)?, &[]);
        pass.dispatch_workgroups(c.grid[0], c.grid[1], c.grid[2]);
    }
    Ok(())
}

/// A submission's timestamps, in as many sets as they need.
struct Stamps {
    sets: Vec<QuerySet>,
    written: u32,
}

impl Stamps {
    fn new(device: &Device, count: u32) -> Self {
        let new_set = |first| {
            device.raw.create_query_set(&wgpu::QuerySetDescriptor {
                label: None,
                ty: wgpu::QueryType::Timestamp,
                count: QUERY_SET_MAX_QUERIES.min(count - first),
            })
        };
        let firsts = (0..count).step_by(QUERY_SET_MAX_QUERIES as usize);
        Self {
            sets: firsts.map(new_set).collect(),
            written: 0,
        }
    }

    fn write(&mut self, encoder: &mut CommandEncoder) {
        let set = &self.sets[(self.written / QUERY_SET_MAX_QUERIES) as usize];
        encoder.write_timestamp(set, self.written % QUERY_SET_MAX_QUERIES);
        self.written += 1;
    }

    fn resolve(&self, encoder: &mut CommandEncoder, to: &Buffer) {
        let firsts = (0..self.written).step_by(QUERY_SET_MAX_QUERIES as usize);
        for (set, first) in self.sets.iter().zip(firsts) {
            let count = QUERY_SET_MAX_QUERIES.min(self.written - first);
            encoder.resolve_query_set(set, 0..count, &to.raw, u64::from(first * QUERY_SIZE));
        }
    }
}

/// Submits all of the commands, or none.
#[no_mangle]
unsafe extern "C" fn dopplernb_wgpu_submit(device: &Device, commands: *const Command, count: usize) -> Outcome {
    device.call(|| {
        let commands = list(commands, count);
        let mut stamps = Stamps::new(device, commands.iter().filter(|c| c.kind == STAMP).count() as u32);
        let mut encoder = device.raw.create_command_encoder(&Default::default());
        for run in commands.chunk_by(|a, b| a.kind == LAUNCH && b.kind == LAUNCH) {
            let c = &run[0];
            match c.kind {
                LAUNCH => launch(&mut encoder, run)?,
                COPY => {
                    let (from, to) = (given(c.from)?, given(c.to)?);
                    encoder.copy_buffer_to_buffer(&from.raw, c.from_offset, &to.raw, c.to_offset, c.size);
                }
                STAMP => stamps.write(&mut encoder),
                RESOLVE => stamps.resolve(&mut encoder, given(c.to)?),
                kind => return Err(Failure::refused(format!("no command is of kind {kind}"))),
            }
        }
        let work = encoder.finish();
        failure::reported()?;
        device.queue.submit([work]);
        Ok(())
    })
}
