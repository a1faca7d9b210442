//! An open Vulkan device, and what it can do.

use super::channel::Channel;
use super::disk::chosen_folder;
use super::instance::{compute_family, devices};
use super::memory::Pool;
use super::pipeline::Pipelines;
use super::replay::Recordings;
use super::source::WORKGROUP;
use super::trust::usual_speeds;
use super::watchdog;
use crate::backend::lock;
use crate::compile::Speeds;
use crate::error::{Error, Result};
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use vulkano::device::physical::{DriverId, PhysicalDevice, PhysicalDeviceType, SubgroupFeatures};
use vulkano::device::{
    Device, DeviceCreateInfo, DeviceExtensions, DeviceFeatures, QueueCreateInfo,
};
use vulkano::memory::MemoryHeapFlags;
use vulkano::memory::allocator::StandardMemoryAllocator;
use vulkano::shader::ShaderStages;

/// Devices stay open until the process ends.
pub(crate) struct Gpu {
    pub index: usize,
    pub name: String,
    pub(super) abilities: Abilities,
    pub(super) device: Arc<Device>,
    pub(super) pool: Pool,
    pub(super) pipelines: Pipelines,
    pub(super) recordings: Recordings,
    pub(super) channel: Mutex<Channel>,
    /// The operations on `f64` in a second, once that has been measured.
    pub(super) double_rate: OnceLock<f64>,
    /// Why the driver gave the device up, once it has.
    loss: OnceLock<String>,
    #[cfg(test)]
    pub(super) fault: super::stand_in::Fault,
}

/// The limits that covector keeps to on a device.
#[derive(Clone)]
pub(super) struct Abilities {
    /// `f64`, with the 64-bit integers through which its bits are reached.
    pub float64: bool,
    pub integer64: bool,
    /// The float widths for which a shader can insist on NaNs, infinities and signed zeros.
    pub strict_widths: Vec<u32>,
    /// The storage buffers of one kernel.
    pub bindings: usize,
    /// The most bytes in one binding, a power of two. A larger array is bound in pieces.
    pub piece_bytes: usize,
    /// Drivers take more than linear time to compile a long shader.
    pub instructions: usize,
    pub loop_instructions: usize,
    /// The loads and stores of a kernel. lavapipe takes seconds to compile a few hundred.
    pub accesses: usize,
    /// The trips round all the loops of a kernel. Mesa 22's lavapipe silently ends them after 65,535.
    pub trips: usize,
    /// Whether the host waits for each submission. A software device has no time of its own to gain, and its threads must not
    /// be running when the process exits.
    pub is_synchronous: bool,
    /// Software drivers allocate until the process is killed, so covector keeps its own count.
    pub budget: u64,
    pub team: Team,
    /// The most [work](super::watchdog) in one submission.
    pub submission_work: u64,
    /// Whether the driver's own `f64` division is known to round correctly.
    pub exact_division: bool,
    pub speeds: Speeds,
    /// The time that the driver is taken to need for one shader.
    pub shader_seconds: f64,
    /// Where to keep compiled shaders.
    pub cache: Option<PathBuf>,
}

/// The invocations that exchange values in sums and scans.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Team {
    /// Through its memory, between barriers.
    Workgroup,
    /// By shuffles, among so many.
    Subgroup(usize),
}

impl Team {
    /// A smaller subgroup would leave too many partial sums.
    const LEAST: usize = 16;

    pub fn lanes(self) -> usize {
        if let Self::Subgroup(size) = self { size } else { WORKGROUP }
    }
}

/// The largest size of subgroup that a pipeline can insist on, with every subgroup full, if they can
/// shuffle and that size divides a workgroup.
///
/// The size that a device merely reports is no promise: Intel's GPUs report 32 lanes, and may run 8.
pub(super) fn full_subgroup_size(device: &PhysicalDevice) -> Option<usize> {
    let (properties, features) = (device.properties(), device.supported_features());
    let is_usable = device.supported_extensions().ext_subgroup_size_control
        && features.subgroup_size_control
        && features.compute_full_subgroups
        && properties.required_subgroup_size_stages?.contains(ShaderStages::COMPUTE)
        && properties.subgroup_supported_stages?.contains(ShaderStages::COMPUTE)
        && properties.subgroup_supported_operations?.contains(SubgroupFeatures::SHUFFLE);
    let size = WORKGROUP.min(properties.max_subgroup_size? as usize);
    let fits = size >= properties.min_subgroup_size? as usize
        && size * properties.max_compute_workgroup_subgroups? as usize >= WORKGROUP;
    (is_usable && fits).then_some(size)
}

impl Abilities {
    /// Those of a `device` of this `kind`, which is its own unless a test says otherwise.
    pub fn of(device: &PhysicalDevice, kind: PhysicalDeviceType) -> Result<Self> {
        let (properties, features) = (device.properties(), device.supported_features());
        let strict = [
            (32, properties.shader_signed_zero_inf_nan_preserve_float32),
            (64, properties.shader_signed_zero_inf_nan_preserve_float64),
        ];
        let heaps = device.memory_properties().memory_heaps.iter();
        let local = heaps.filter(|heap| heap.flags.contains(MemoryHeapFlags::DEVICE_LOCAL));
        let heap = local.map(|heap| heap.size).max().unwrap_or(0);
        let is_software = kind == PhysicalDeviceType::Cpu;
        let is_lavapipe = properties.driver_id == Some(DriverId::MesaLLVMpipe);
        // A software device's memory is the host's, though Mesa 22 always reports 2 GiB.
        let memory = is_software.then(host_memory).flatten().map_or(heap, |host| host / 2);
        Ok(Self {
            float64: features.shader_float64 && features.shader_int64,
            integer64: features.shader_int64,
            strict_widths: strict
                .iter()
                .filter(|(_, is)| *is == Some(true))
                .map(|(w, _)| *w)
                .collect(),
            bindings: properties.max_per_stage_descriptor_storage_buffers.min(64) as usize,
            piece_bytes: 1 << properties.max_storage_buffer_range.min(1 << 30).ilog2(),
            instructions: 500,
            loop_instructions: 12_000,
            accesses: if is_lavapipe { 96 } else { 192 },
            trips: if is_lavapipe { 1 << 14 } else { 1 << 24 },
            is_synchronous: is_software,
            budget: chosen_budget()?.unwrap_or(memory / 10 * 9),
            team: full_subgroup_size(device)
                .filter(|&size| size >= Team::LEAST)
                .map_or(Team::Workgroup, Team::Subgroup),
            submission_work: watchdog::submission_work(kind),
            exact_division: is_software
                || properties.driver_id == Some(DriverId::NvidiaProprietary),
            speeds: usual_speeds(kind),
            shader_seconds: 0.04,
            cache: chosen_folder(is_software),
        })
    }
}

/// The bytes of the host's memory, where the system says.
fn host_memory() -> Option<u64> {
    let text = std::fs::read_to_string("/proc/meminfo").ok()?;
    let kibibytes = text.strip_prefix("MemTotal:")?.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}

fn chosen_budget() -> Result<Option<u64>> {
    let variable = "COVECTOR_VULKAN_MEMORY_MB";
    let value = std::env::var_os(variable).unwrap_or_default().to_string_lossy().into_owned();
    match value.trim().parse::<u32>() {
        Ok(mebibytes) => Ok(Some(u64::from(mebibytes) << 20)),
        Err(_) if value.trim().is_empty() => Ok(None),
        Err(_) => {
            Err(Error::Environment { variable, value, expected: "a whole number of mebibytes" })
        }
    }
}

fn name(index: usize, device: &PhysicalDevice) -> String {
    format!("vulkan:{index} ({})", device.properties().device_name)
}

impl Gpu {
    pub fn get(index: usize) -> Result<&'static Self> {
        static OPEN: Mutex<BTreeMap<usize, &Gpu>> = Mutex::new(BTreeMap::new());
        let mut open = lock(&OPEN);
        if let Some(gpu) = open.get(&index) {
            return Ok(gpu);
        }
        let all = devices()?;
        let available =
            || all.iter().enumerate().map(|(index, device)| name(index, device)).collect();
        let device =
            all.get(index).ok_or_else(|| Error::NoSuchDevice { index, available: available() })?;
        let abilities = Abilities::of(device, device.properties().device_type)?;
        Ok(open.entry(index).or_insert(Self::open(index, abilities)?))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn open(index: usize, abilities: Abilities) -> Result<&'static Self> {
        let physical = &devices()?[index];
        let name = name(index, physical);
        let failed = |cause: &dyn Debug| Error::Device {
            device: name.clone(),
            problem: format!("{cause:?}"),
        };
        let queue_family_index = compute_family(physical).expect("only such devices are listed");
        let (shader_float64, shader_int64) = (abilities.float64, abilities.integer64);
        let has_subgroups = abilities.team != Team::Workgroup;
        let info = DeviceCreateInfo {
            queue_create_infos: vec![QueueCreateInfo { queue_family_index, ..Default::default() }],
            enabled_extensions: DeviceExtensions {
                ext_subgroup_size_control: has_subgroups,
                ..Default::default()
            },
            enabled_features: DeviceFeatures {
                shader_float64,
                shader_int64,
                subgroup_size_control: has_subgroups,
                compute_full_subgroups: has_subgroups,
                ..Default::default()
            },
            ..Default::default()
        };
        let (device, mut queues) =
            Device::new(physical.clone(), info).map_err(|error| failed(&error))?;
        let allocator = Arc::new(StandardMemoryAllocator::new_default(device.clone()));
        let channel =
            Channel::new(queues.next().expect("one queue"), &allocator).map_err(|e| failed(&e))?;
        Ok(Box::leak(Box::new(Self {
            index,
            name,
            pipelines: Pipelines::new(abilities.cache.clone()),
            abilities,
            device,
            pool: Pool::new(allocator),
            recordings: Recordings::new(),
            channel: Mutex::new(channel),
            double_rate: OnceLock::new(),
            loss: OnceLock::new(),
            #[cfg(test)]
            fault: Default::default(),
        })))
    }

    /// Notes that nothing on the device can be trusted any more, and returns the error that says so.
    pub(super) fn lose(&self, cause: impl Debug) -> Error {
        _ = self.loss.set(format!("{cause:?}"));
        self.check_alive().expect_err("it has just been lost")
    }

    pub(super) fn check_alive(&self) -> Result<()> {
        let Some(cause) = self.loss.get() else { return Ok(()) };
        Err(self.error(format!(
            "the device was lost ({cause}), with the arrays that were only there; it cannot be used \
             again in this process"
        )))
    }

    pub(super) fn error(&self, problem: impl Into<String>) -> Error {
        Error::Device { device: self.name.clone(), problem: problem.into() }
    }

    /// Names this device in an error from vulkano or naga.
    pub(super) fn check<T>(&self, result: Result<T, impl Debug>) -> Result<T> {
        result.map_err(|cause| self.error(format!("{cause:?}")))
    }
}
