//! Compiled shaders, cached by their text in memory and on disk.

use super::disk::Disk;
use super::source::{PUSHED_WORDS, Shader};
use super::{Gpu, spirv};
use crate::backend::lock;
use crate::error::Result;
use ash::vk;
use lru::LruCache;
use rustc_hash::FxBuildHasher;
use std::collections::btree_map::{BTreeMap, Entry};
use std::hash::BuildHasher;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use vulkano::VulkanObject;
use vulkano::descriptor_set::layout::{
    DescriptorSetLayout, DescriptorSetLayoutBinding, DescriptorSetLayoutCreateInfo, DescriptorType,
};
use vulkano::pipeline::cache::{PipelineCache, PipelineCacheCreateInfo};
use vulkano::pipeline::compute::ComputePipelineCreateInfo;
use vulkano::pipeline::layout::{PipelineLayoutCreateInfo, PushConstantRange};
use vulkano::pipeline::{ComputePipeline, PipelineLayout, PipelineShaderStageCreateInfo};
use vulkano::shader::{ShaderModule, ShaderModuleCreateInfo, ShaderStages};

const CACHED_PIPELINES: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

pub(super) struct Pipeline {
    pub compute: Arc<ComputePipeline>,
    /// As in its [`Shader`].
    pub constants: Vec<u32>,
}

pub(super) struct Pipelines {
    known: Mutex<LruCache<Shader, Arc<Pipeline>>>,
    /// By the number of buffers. vulkano keeps descriptor pools for every layout that it has ever seen.
    layouts: Mutex<BTreeMap<usize, Arc<PipelineLayout>>>,
    disk: Option<Disk>,
}

impl Pipelines {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self {
            known: Mutex::new(LruCache::new(CACHED_PIPELINES)),
            layouts: Mutex::default(),
            disk: folder.map(Disk::open),
        }
    }

    pub fn get(&self, gpu: &Gpu, shader: Shader) -> Result<Arc<Pipeline>> {
        if let Some(pipeline) = lock(&self.known).get(&shader) {
            return Ok(pipeline.clone());
        }
        let layout = match lock(&self.layouts).entry(shader.bindings) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => place.insert(new_layout(gpu, shader.bindings)?).clone(),
        };
        let compute = build(gpu, &shader, layout, self.disk.as_ref())?;
        let pipeline = Arc::new(Pipeline { compute, constants: shader.constants.clone() });
        lock(&self.known).put(shader, pipeline.clone());
        Ok(pipeline)
    }
}

fn new_layout(gpu: &Gpu, buffers: usize) -> Result<Arc<PipelineLayout>> {
    let stages = ShaderStages::COMPUTE;
    let buffer = DescriptorSetLayoutBinding::descriptor_type(DescriptorType::StorageBuffer);
    let buffer = DescriptorSetLayoutBinding { stages, ..buffer };
    let bindings = (0..buffers as u32).map(|binding| (binding, buffer.clone())).collect();
    let set = DescriptorSetLayoutCreateInfo { bindings, ..Default::default() };
    let layout = PipelineLayoutCreateInfo {
        set_layouts: vec![gpu.check(DescriptorSetLayout::new(gpu.device.clone(), set))?],
        push_constant_ranges: vec![PushConstantRange {
            stages,
            offset: 0,
            size: 4 * PUSHED_WORDS as u32,
        }],
        ..Default::default()
    };
    gpu.check(PipelineLayout::new(gpu.device.clone(), layout))
}

#[expect(unsafe_code)]
fn build(
    gpu: &Gpu,
    shader: &Shader,
    layout: Arc<PipelineLayout>,
    disk: Option<&Disk>,
) -> Result<Arc<ComputePipeline>> {
    let mut widths = gpu.abilities.strict_widths.clone();
    widths.retain(|&width| width == 32 || shader.float64);
    let words = spirv::compile(&shader.text, &widths).map_err(|problem| gpu.error(problem))?;
    // SAFETY: naga validated the module, and the patch adds only decorations, and a mode that
    // the device supports.
    let module =
        unsafe { ShaderModule::new(gpu.device.clone(), ShaderModuleCreateInfo::new(&words)) };
    let entry = gpu.check(module)?.entry_point("main").expect("every shader has `main`");

    let stage = PipelineShaderStageCreateInfo {
        required_subgroup_size: shader.subgroup_size.map(|size| size as u32),
        ..PipelineShaderStageCreateInfo::new(entry)
    };
    let info = ComputePipelineCreateInfo::stage_layout(stage, layout);
    let Some(disk) = disk else { return create(gpu, None, info) };

    let driver = gpu.device.physical_device().properties();
    let driver =
        (driver.vendor_id, driver.device_id, driver.driver_version, driver.pipeline_cache_uuid);
    let key = FxBuildHasher.hash_one((driver, &words));
    let stored = disk.read(key);
    let is_stored = stored.is_some();
    let initial =
        PipelineCacheCreateInfo { initial_data: stored.unwrap_or_default(), ..Default::default() };
    // SAFETY: the bytes are none, or by their checksum those that this driver gave for this shader.
    let cache = unsafe { PipelineCache::new(gpu.device.clone(), initial) }.ok();
    let pipeline = create(gpu, cache.clone(), info)?;
    if let Some(Ok(data)) = cache.filter(|_| !is_stored).map(|cache| cache.get_data()) {
        disk.write(key, &data);
    }
    Ok(pipeline)
}

/// A stage that requires a size of subgroup also requires them to be full, for which vulkano has no flag.
#[expect(unsafe_code)]
fn create(
    gpu: &Gpu,
    cache: Option<Arc<PipelineCache>>,
    info: ComputePipelineCreateInfo,
) -> Result<Arc<ComputePipeline>> {
    let device = gpu.device.clone();
    let Some(size) = info.stage.required_subgroup_size else {
        return gpu.check(ComputePipeline::new(device, cache, info));
    };
    let mut required = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default()
        .required_subgroup_size(size);
    let stage = vk::PipelineShaderStageCreateInfo::default()
        .flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS)
        .stage(vk::ShaderStageFlags::COMPUTE)
        .module(info.stage.entry_point.module().handle())
        .name(c"main")
        .push_next(&mut required);
    let raw = vk::ComputePipelineCreateInfo::default().stage(stage).layout(info.layout.handle());
    let cache_handle = cache.as_ref().map_or(vk::PipelineCache::null(), |cache| cache.handle());
    let (create, mut handle) = (device.fns().v1_0.create_compute_pipelines, vk::Pipeline::null());
    // SAFETY: the module, the layout and the cache are this device's, and outlive the call. The device
    // was opened with both features, and `full_subgroup_size` chose a size that it allows. `info`
    // describes the pipeline that is made, but for the flag, which vulkano does not keep.
    unsafe {
        let result = create(device.handle(), cache_handle, 1, &raw, std::ptr::null(), &mut handle);
        gpu.check(result.result())?;
        Ok(ComputePipeline::from_handle(device, handle, info))
    }
}
