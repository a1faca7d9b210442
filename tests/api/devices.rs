//! Finding the Vulkan device, or saying that a test is skipped.

use covector::Device;
use std::io::Write;

/// The Vulkan device, if there is one. Without one, the calling test says that it is skipped, or
/// fails under `COVECTOR_REQUIRE_VULKAN=1`.
pub fn vulkan() -> Option<Device> {
    let Err(error) = Device::Vulkan(0).open() else { return Some(Device::Vulkan(0)) };
    assert!(std::env::var("COVECTOR_REQUIRE_VULKAN").as_deref() != Ok("1"), "{error}");
    // Written directly, since the test runner hides what `eprintln!` prints.
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    _ = writeln!(std::io::stderr(), "skipped on Vulkan: {test}: {error}");
    None
}
