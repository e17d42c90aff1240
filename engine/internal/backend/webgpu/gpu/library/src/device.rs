//! Opens a device, and keeps watch for its loss.

use std::sync::{Arc, OnceLock};

use crate::adapter::{self, Limits};
use crate::failure::{self, Failure, Kind, Outcome};
use crate::hand_over;

pub struct Device {
    pub raw: wgpu::Device,
    pub queue: wgpu::Queue,
    lost: Arc<OnceLock<String>>,
}

impl Device {
    /// Runs the body of a call. wgpu lets most calls on a lost device pass in silence, so here they all fail.
    pub fn call(&self, body: impl FnOnce() -> Result<(), Failure>) -> Outcome {
        let outcome = failure::catch(body);
        match self.lost.get() {
            Some(reason) => Some(Box::new(Failure::new(Kind::Lost, reason.clone()))),
            None => outcome,
        }
    }

    /// Takes note of the work that has ended, without waiting.
    pub fn poll(&self) -> Result<(), Failure> {
        self.raw.poll(wgpu::PollType::Poll)?;
        Ok(())
    }
}

/// Opens a device, which is never freed. The limits that are not given are the adapter's own.
#[no_mangle]
unsafe extern "C" fn dopplernb_wgpu_open(
    adapter: &wgpu::Adapter,
    limits: &Limits,
    features: u32,
    out: &mut *mut Device,
    tick_nanoseconds: &mut f32,
) -> Outcome {
    failure::catch(|| {
        let (raw, queue) = pollster::block_on(adapter.request_device(&wgpu::DeviceDescriptor {
            required_features: adapter::features(features),
            required_limits: wgpu::Limits {
                max_buffer_size: limits.buffer_bytes,
                max_storage_buffer_binding_size: limits.buffer_bytes,
                max_storage_buffers_per_shader_stage: limits.bindings,
                max_compute_workgroup_storage_size: limits.workgroup_bytes,
                max_compute_invocations_per_workgroup: limits.invocations,
                max_compute_workgroup_size_x: limits.size_x,
                max_compute_workgroup_size_y: limits.size_y,
                ..adapter.limits()
            },
            experimental_features: wgpu::ExperimentalFeatures::enabled(),
            ..Default::default()
        }))?;
        raw.on_uncaptured_error(Arc::new(failure::report));
        let lost = Arc::new(OnceLock::new());
        let note = Arc::clone(&lost);
        raw.set_device_lost_callback(move |reason, text| {
            note.get_or_init(|| if text.is_empty() { format!("{reason:?}") } else { text });
        });
        *tick_nanoseconds = queue.get_timestamp_period();
        *out = hand_over(Device { raw, queue, lost });
        Ok(())
    })
}
