//! Finding the Vulkan devices, and listening to the validation layer.

use crate::backend::lock;
use crate::error::{Error, Result};
use std::sync::{Arc, LazyLock, Mutex};
use vulkano::device::QueueFlags;
use vulkano::device::physical::{PhysicalDevice, PhysicalDeviceType};
use vulkano::instance::debug::{
    DebugUtilsMessageSeverity, DebugUtilsMessageType, DebugUtilsMessenger,
    DebugUtilsMessengerCallback, DebugUtilsMessengerCreateInfo, ValidationFeatureEnable,
};
use vulkano::instance::{Instance, InstanceCreateFlags, InstanceCreateInfo, InstanceExtensions};
use vulkano::{Validated, Version, VulkanError, VulkanLibrary};

const VALIDATION_LAYER: &str = "VK_LAYER_KHRONOS_validation";

struct Vulkan {
    devices: Vec<Arc<PhysicalDevice>>,
    messenger: Option<DebugUtilsMessenger>,
}

static VULKAN: LazyLock<Result<Vulkan>> = LazyLock::new(load);
static COMPLAINTS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// The usable devices, the most capable first. There is at least one.
pub(super) fn devices() -> Result<&'static [Arc<PhysicalDevice>]> {
    VULKAN.as_ref().map(|vulkan| vulkan.devices.as_slice()).map_err(Error::clone)
}

pub(super) fn is_validating() -> bool {
    VULKAN.as_ref().is_ok_and(|vulkan| vulkan.messenger.is_some())
}

/// What the validation layer has reported since the last call.
pub(super) fn take_complaints() -> Vec<String> {
    std::mem::take(&mut lock(&COMPLAINTS))
}

/// A family without graphics if there is one, since work there does not hold up the display.
pub(super) fn compute_family(device: &PhysicalDevice) -> Option<u32> {
    let families =
        device.queue_family_properties().iter().map(|family| family.queue_flags).zip(0..);
    let computing = families.filter(|(flags, _)| flags.contains(QueueFlags::COMPUTE));
    computing.min_by_key(|(flags, _)| flags.contains(QueueFlags::GRAPHICS)).map(|(_, index)| index)
}

fn load() -> Result<Vulkan> {
    let absent = |reason: String| Error::NoVulkan { reason };
    let library =
        VulkanLibrary::new().map_err(|_| absent("its loader library is missing".into()))?;
    let validate = wants_validation(&library)?;
    let mut info = InstanceCreateInfo {
        flags: InstanceCreateFlags::ENUMERATE_PORTABILITY,
        max_api_version: Some(Version::V1_2),
        ..Default::default()
    };
    if validate {
        info.enabled_layers = vec![VALIDATION_LAYER.into()];
        info.enabled_extensions = InstanceExtensions {
            ext_debug_utils: true,
            ext_validation_features: true,
            ..Default::default()
        };
        info.enabled_validation_features = vec![ValidationFeatureEnable::SynchronizationValidation];
    }
    let no_driver =
        |cause: &dyn std::fmt::Debug| absent(format!("no driver could be started ({cause:?})"));
    let instance = Instance::new(library, info).map_err(|error| match error {
        Validated::Error(VulkanError::IncompatibleDriver) => absent("there is no driver".into()),
        other => no_driver(&other),
    })?;
    let messenger = validate.then(|| DebugUtilsMessenger::new(instance.clone(), listener()));
    let messenger = messenger.transpose().map_err(|error| no_driver(&error))?;

    let mut devices: Vec<_> =
        instance.enumerate_physical_devices().map_err(|e| no_driver(&e))?.collect();
    devices
        .retain(|device| device.api_version() >= Version::V1_2 && compute_family(device).is_some());
    devices.sort_by_key(|device| match device.properties().device_type {
        PhysicalDeviceType::DiscreteGpu => 0,
        PhysicalDeviceType::IntegratedGpu => 1,
        PhysicalDeviceType::Cpu => 3,
        _ => 2,
    });
    if devices.is_empty() {
        return Err(absent("no device supports Vulkan 1.2 compute".into()));
    }
    Ok(Vulkan { devices, messenger })
}

fn wants_validation(library: &VulkanLibrary) -> Result<bool> {
    let variable = "COVECTOR_VULKAN_VALIDATE";
    let value = std::env::var_os(variable).unwrap_or_default().to_string_lossy().into_owned();
    let installed = || {
        library.layer_properties().is_ok_and(|mut all| all.any(|l| l.name() == VALIDATION_LAYER))
    };
    let expected = match value.trim() {
        "" | "0" => return Ok(false),
        "1" if installed() => return Ok(true),
        "1" => "0 until the validation layer is installed (Debian: vulkan-validationlayers)",
        _ => "0 or 1",
    };
    Err(Error::Environment { variable, value, expected })
}

/// The layer takes a shader to touch the whole of each buffer that it binds, so it sees a hazard between any two dispatches
/// with no barrier: they share the table. [`Stream::barrier`](super::stream::Stream::barrier) tests those in another way.
fn is_between_dispatches(message: &str) -> bool {
    message.contains("SYNC-HAZARD")
        && message.matches("vkCmdDispatch").count() >= 2
        && !message.contains("vkCmdCopyBuffer")
}

#[expect(unsafe_code)]
fn listener() -> DebugUtilsMessengerCreateInfo {
    // SAFETY: the callback must make no Vulkan call, and it only stores the message.
    let callback = unsafe {
        DebugUtilsMessengerCallback::new(|_, _, data| {
            lock(&COMPLAINTS)
                .extend((!is_between_dispatches(data.message)).then(|| data.message.into()))
        })
    };
    DebugUtilsMessengerCreateInfo {
        message_severity: DebugUtilsMessageSeverity::ERROR | DebugUtilsMessageSeverity::WARNING,
        message_type: DebugUtilsMessageType::VALIDATION | DebugUtilsMessageType::PERFORMANCE,
        ..DebugUtilsMessengerCreateInfo::user_callback(callback)
    }
}
