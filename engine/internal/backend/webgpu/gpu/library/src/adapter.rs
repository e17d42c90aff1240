//! Lists the adapters, with what each offers.

use wgpu::{Backend, Backends, CooperativeScalarType, DeviceType, Features, WgslLanguageFeatures};

use crate::failure::{self, Outcome};
use crate::hand_over;

const F16: u32 = 1 << 0;
const SUBGROUPS: u32 = 1 << 1;
const PACKED_DOT: u32 = 1 << 2;
const MATRICES: u32 = 1 << 3;
const TIMESTAMPS: u32 = 1 << 4;

/// Packed dot products are missing here because they are part of the language, and no device is asked for them.
const FEATURES: [(u32, Features); 4] = [
    (F16, Features::SHADER_F16),
    (SUBGROUPS, Features::SUBGROUP.union(Features::SUBGROUP_BARRIER)),
    (MATRICES, Features::EXPERIMENTAL_COOPERATIVE_MATRIX),
    (
        TIMESTAMPS,
        Features::TIMESTAMP_QUERY.union(Features::TIMESTAMP_QUERY_INSIDE_ENCODERS),
    ),
];

/// wgpu's features for the caller's bits.
pub fn features(bits: u32) -> Features {
    let named = FEATURES.iter().filter(|(bit, _)| bits & bit != 0);
    named.fold(Features::empty(), |all, &(_, features)| all | features)
}

#[repr(C)]
pub struct Limits {
    pub buffer_bytes: u64,
    pub bindings: u32,
    pub workgroup_bytes: u32,
    pub invocations: u32,
    pub size_x: u32,
    pub size_y: u32,
}

#[repr(C)]
struct Description {
    adapter: *mut wgpu::Adapter,
    name: [u8; 256],
    driver: [u8; 256],
    is_metal: u32,
    kind: u32,
    features: u32,
    least_subgroup: u32,
    most_subgroup: u32,
    /// Bit n is set if tiles of n × n × n multiply with f16 inputs and f32 sums.
    tiles: u64,
    limits: Limits,
}

fn c_string(text: &str) -> [u8; 256] {
    let mut bytes = [0; 256];
    let length = text.len().min(bytes.len() - 1);
    bytes[..length].copy_from_slice(&text.as_bytes()[..length]);
    bytes
}

fn tiles(adapter: &wgpu::Adapter) -> u64 {
    let offered = adapter.cooperative_matrix_properties().into_iter();
    offered
        .filter(|p| p.ab_type == CooperativeScalarType::F16 && p.cr_type == CooperativeScalarType::F32)
        .filter(|p| p.m_size == p.n_size && p.m_size == p.k_size && p.m_size < u64::BITS)
        .fold(0, |bits, p| bits | 1 << p.m_size)
}

fn describe(adapter: wgpu::Adapter, language: u32) -> Description {
    let info = adapter.get_info();
    let limits = adapter.limits();
    let offered = FEATURES.iter().filter(|(_, f)| adapter.features().contains(*f));
    Description {
        name: c_string(&info.name),
        driver: c_string(&info.driver_info),
        is_metal: (info.backend == Backend::Metal).into(),
        kind: match info.device_type {
            DeviceType::DiscreteGpu => 0,
            DeviceType::IntegratedGpu => 1,
            DeviceType::VirtualGpu | DeviceType::Other => 2,
            DeviceType::Cpu => 3,
        },
        features: offered.fold(language, |bits, (bit, _)| bits | bit),
        least_subgroup: info.subgroup_min_size,
        most_subgroup: info.subgroup_max_size,
        tiles: tiles(&adapter),
        limits: Limits {
            buffer_bytes: limits.max_buffer_size.min(limits.max_storage_buffer_binding_size),
            bindings: limits.max_storage_buffers_per_shader_stage,
            workgroup_bytes: limits.max_compute_workgroup_storage_size,
            invocations: limits.max_compute_invocations_per_workgroup,
            size_x: limits.max_compute_workgroup_size_x,
            size_y: limits.max_compute_workgroup_size_y,
        },
        adapter: hand_over(adapter),
    }
}

/// Describes as many adapters as there is room for. They are never freed.
#[no_mangle]
unsafe extern "C" fn dopplernb_wgpu_adapters(out: *mut Description, room: usize, count: &mut usize) -> Outcome {
    failure::silence_panics();
    failure::catch(|| {
        let backends = Backends::VULKAN | Backends::METAL;
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
            backends,
            flags: wgpu::InstanceFlags::DISCARD_HAL_LABELS,
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        });
        let packed_dot = WgslLanguageFeatures::Packed4x8IntegerDotProduct;
        let has_packed_dot = instance.wgsl_language_features().contains(packed_dot);
        let language = if has_packed_dot { PACKED_DOT } else { 0 };
        let adapters = pollster::block_on(instance.enumerate_adapters(backends));
        *count = adapters.len().min(room);
        for (i, adapter) in adapters.into_iter().take(room).enumerate() {
            out.add(i).write(describe(adapter, language));
        }
        Ok(())
    })
}
