mod cost;
mod fusion;
mod large;
mod nests;
mod schedules;
#[cfg(target_os = "linux")]
mod soak;
mod updates;
mod vulkan;
mod workloads;
