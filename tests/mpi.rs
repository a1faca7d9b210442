//! MPI, on one host over shared memory. Each test starts this binary again under `mpirun`.

#[path = "api/devices.rs"]
mod devices;
#[path = "api/harness.rs"]
#[expect(dead_code, reason = "it has more than these tests need")]
mod harness;

#[path = "mpi/derivatives.rs"]
mod derivatives;
#[path = "mpi/failures.rs"]
mod failures;
#[path = "mpi/fits.rs"]
mod fits;
#[path = "mpi/launch.rs"]
mod launch;
#[path = "mpi/values.rs"]
mod values;
