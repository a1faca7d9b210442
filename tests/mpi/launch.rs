//! Running a closure of a test on several ranks.
//!
//! Each rank runs the same test again, and there only the call on the line that started it does anything.

use covector::mpi::{self, World};
use covector::{Device, with_device};
use std::error::Error;
use std::panic::Location;
use std::process::{Command, Output};

const JOB: &str = "COVECTOR_TEST_JOB";
const FINISHED: &str = "this rank has finished";
/// The status with which `mpirun` gives up on a job that hangs.
const TIMED_OUT: i32 = 110;

pub fn mpirun(ranks: usize) -> Command {
    let mut command = Command::new("mpirun");
    command.args(["--oversubscribe", "--bind-to", "none", "--timeout", "200"]);
    command.args(["--mca", "btl", "self,vader", "--mca", "mpi_yield_when_idle", "1"]);
    // Otherwise it waits a second or two for the ranks of a failed job to end by themselves.
    command.args(["--mca", "odls_base_sigkill_timeout", "0"]);
    command.args(["-n", &ranks.to_string()]).env("COVECTOR_DEVICE", "cpu");
    command.env("OMPI_ALLOW_RUN_AS_ROOT", "1").env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
    command
}

pub fn text(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

/// What the ranks printed, or `None` on a rank that was started for another line.
#[track_caller]
fn launch<F: FnOnce()>(ranks: usize, test: &str, rank: F) -> Option<Output> {
    let line = Location::caller().to_string();
    match std::env::var(JOB) {
        Ok(wanted) if wanted == line => {
            rank();
            println!("{FINISHED}");
            std::process::exit(0)
        }
        Ok(_) => None,
        Err(_) => {
            let test = test.trim_start_matches("mpi::").trim_end_matches("::{{closure}}");
            let mut command = mpirun(ranks);
            command.arg(std::env::current_exe().unwrap()).args(["--exact", test, "--nocapture"]);
            Some(command.env(JOB, line).output().expect("Open MPI's `mpirun` is installed"))
        }
    }
}

/// `job` must end well on so many ranks. It must be a closure that is written in the test.
#[track_caller]
pub fn passes<F: FnOnce(&World)>(ranks: usize, job: F) {
    let rank = || {
        mpi::run(|world| {
            job(world);
            Ok(())
        });
    };
    if let Some(output) = launch(ranks, std::any::type_name::<F>(), rank) {
        assert!(output.status.success(), "{}", text(&output));
        assert_eq!(text(&output).matches(FINISHED).count(), ranks, "{}", text(&output));
    }
}

/// `job` must end all of three ranks, with each of the `expected` pieces in the message.
#[track_caller]
pub fn ends<F: FnOnce(&World) -> Result<(), Box<dyn Error>>>(expected: &[&str], job: F) {
    if let Some(output) = launch(3, std::any::type_name::<F>(), || mpi::run(job)) {
        let (status, text) = (output.status.code(), text(&output));
        assert!(status != Some(0) && status != Some(TIMED_OUT), "{status:?}: {text}");
        assert!(!text.contains(FINISHED) && text.contains("is ending the MPI job"), "{text}");
        assert!(expected.iter().all(|piece| text.contains(piece)), "{text}");
    }
}

/// Runs `check` with each rank on another back end, then with each on the next.
pub fn on_mixed_devices(world: &World, check: impl Fn()) {
    let devices = [vec![Device::Reference], crate::harness::compiled_devices()].concat();
    for turn in 0..devices.len() {
        with_device(devices[(world.rank() + turn) % devices.len()], &check);
    }
}
