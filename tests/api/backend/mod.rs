mod fusion;
mod large;
mod vulkan;
mod workloads;
