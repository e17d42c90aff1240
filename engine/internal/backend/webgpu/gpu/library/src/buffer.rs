//! Buffers, and the host's access to them.

use std::sync::{Arc, OnceLock};

use wgpu::{BufferAsyncError, BufferUsages, MapMode};

use crate::device::Device;
use crate::failure::{self, Failure, Outcome};
use crate::{hand_over, list};

const READBACK: u32 = 1;
const UPLOAD: u32 = 2;

pub struct Buffer {
    pub raw: wgpu::Buffer,
    /// How the latest mapping began, once it has.
    mapped: Arc<OnceLock<Result<(), BufferAsyncError>>>,
}

impl Buffer {
    fn mode(&self) -> MapMode {
        if self.raw.usage().contains(BufferUsages::MAP_WRITE) {
            return MapMode::Write;
        }
        MapMode::Read
    }
}

#[no_mangle]
extern "C" fn dopplernb_wgpu_new_buffer(device: &Device, size: u64, memory: u32, out: &mut *mut Buffer) -> Outcome {
    device.call(|| {
        let copies = BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let raw = device.raw.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage: match memory {
                READBACK => BufferUsages::MAP_READ | BufferUsages::COPY_DST,
                UPLOAD => BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
                _ => BufferUsages::STORAGE | BufferUsages::UNIFORM | BufferUsages::QUERY_RESOLVE | copies,
            },
            mapped_at_creation: false,
        });
        failure::reported()?;
        let mapped = Arc::default();
        *out = hand_over(Buffer { raw, mapped });
        Ok(())
    })
}

/// Gives the memory back once submitted work is done with it, even if a group still names it.
#[no_mangle]
extern "C" fn dopplernb_wgpu_free_buffer(device: &Device, buffer: Box<Buffer>) -> Outcome {
    device.call(|| {
        buffer.raw.destroy();
        drop(buffer);
        device.poll()
    })
}

#[no_mangle]
unsafe extern "C" fn dopplernb_wgpu_write(
    device: &Device,
    buffer: &Buffer,
    offset: u64,
    data: *const u8,
    length: usize,
) -> Outcome {
    device.call(|| {
        device.queue.write_buffer(&buffer.raw, offset, list(data, length));
        Ok(())
    })
}

#[no_mangle]
extern "C" fn dopplernb_wgpu_start_map(device: &Device, buffer: &mut Buffer, size: u64) -> Outcome {
    device.call(|| {
        buffer.mapped = Arc::default();
        let mapped = Arc::clone(&buffer.mapped);
        buffer.raw.map_async(buffer.mode(), 0..size, move |result| {
            mapped.get_or_init(|| result);
        });
        Ok(())
    })
}

/// Sets `data` if the mapping has begun. The bytes stay there until `unmap`.
#[no_mangle]
extern "C" fn dopplernb_wgpu_poll_map(device: &Device, buffer: &Buffer, size: u64, data: &mut *const u8) -> Outcome {
    device.call(|| {
        if buffer.mapped.get().is_none() {
            device.poll()?;
        }
        let Some(result) = buffer.mapped.get() else {
            return Ok(());
        };
        result.as_ref().map_err(Failure::refused)?;
        *data = match buffer.mode() {
            MapMode::Read => buffer.raw.get_mapped_range(0..size)?.as_ptr(),
            MapMode::Write => {
                let mut view = buffer.raw.get_mapped_range_mut(0..size)?;
                view.slice(..).as_raw_element_ptr().as_ptr()
            }
        };
        Ok(())
    })
}

#[no_mangle]
extern "C" fn dopplernb_wgpu_unmap(device: &Device, buffer: &Buffer) -> Outcome {
    device.call(|| {
        buffer.raw.unmap();
        Ok(())
    })
}
