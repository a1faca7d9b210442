mod fusion;
mod vulkan;
