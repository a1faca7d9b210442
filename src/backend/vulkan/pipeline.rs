//! Compiled shaders, cached by their text.

use super::wgsl::{PUSHED_WORDS, Shader};
use super::{Gpu, spirv};
use crate::backend::lock;
use crate::error::Result;
use lru::LruCache;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};
use vulkano::descriptor_set::layout::{
    DescriptorSetLayout, DescriptorSetLayoutBinding, DescriptorSetLayoutCreateInfo, DescriptorType,
};
use vulkano::pipeline::compute::ComputePipelineCreateInfo;
use vulkano::pipeline::layout::{PipelineLayoutCreateInfo, PushConstantRange};
use vulkano::pipeline::{ComputePipeline, PipelineLayout, PipelineShaderStageCreateInfo};
use vulkano::shader::{ShaderModule, ShaderModuleCreateInfo, ShaderStages};

const CACHED_PIPELINES: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

pub(super) struct Pipeline {
    pub compute: Arc<ComputePipeline>,
    /// As in its [`Shader`].
    pub checks: Vec<usize>,
    pub constants: Vec<u32>,
}

pub(super) struct Pipelines(Mutex<LruCache<Shader, Arc<Pipeline>>>);

impl Pipelines {
    pub fn new() -> Self {
        Self(Mutex::new(LruCache::new(CACHED_PIPELINES)))
    }

    pub fn get(&self, gpu: &Gpu, shader: Shader) -> Result<Arc<Pipeline>> {
        if let Some(pipeline) = lock(&self.0).get(&shader) {
            return Ok(pipeline.clone());
        }
        let compute = build(gpu, &shader)?;
        let pipeline = Arc::new(Pipeline {
            compute,
            checks: shader.checks.clone(),
            constants: shader.constants.clone(),
        });
        lock(&self.0).put(shader, pipeline.clone());
        Ok(pipeline)
    }
}

#[expect(unsafe_code)]
fn build(gpu: &Gpu, shader: &Shader) -> Result<Arc<ComputePipeline>> {
    let mut widths = gpu.abilities.strict_widths.clone();
    widths.retain(|&width| width == 32 || shader.float64);
    let words = spirv::compile(&shader.text, &widths).map_err(|problem| gpu.error(problem))?;
    // SAFETY: naga validated the module, and the patch adds only decorations, and a mode that
    // the device supports.
    let module =
        unsafe { ShaderModule::new(gpu.device.clone(), ShaderModuleCreateInfo::new(&words)) };
    let entry = gpu.check(module)?.entry_point("main").expect("every shader has `main`");

    let stages = ShaderStages::COMPUTE;
    let buffer = DescriptorSetLayoutBinding::descriptor_type(DescriptorType::StorageBuffer);
    let buffer = DescriptorSetLayoutBinding { stages, ..buffer };
    let bindings = (0..shader.bindings as u32).map(|binding| (binding, buffer.clone())).collect();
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
    let layout = gpu.check(PipelineLayout::new(gpu.device.clone(), layout))?;
    let info =
        ComputePipelineCreateInfo::stage_layout(PipelineShaderStageCreateInfo::new(entry), layout);
    gpu.check(ComputePipeline::new(gpu.device.clone(), None, info))
}
