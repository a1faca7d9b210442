//! Checking that all ranks have come for the same thing, before any numbers move.
//!
//! Every exchange begins with a meeting, and so does the end of the job. All meetings are the same call
//! to MPI. So whatever a rank does next, it answers those that wait for it, and none waits for ever.

use super::job::{abort, rank};
use super::transport::gather;
use crate::error::{Error, Site};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// What a rank has come for. The line may differ between ranks, as in two branches of an `if`.
pub(super) struct Purpose<'a> {
    pub operation: &'static str,
    pub at: Site,
    /// It continues "rank 1 …", on one line.
    pub action: String,
    /// Lines that each continue "rank 1 has …".
    pub subject: &'a str,
}

/// Returns once every rank is here with this purpose. If any has another, it ends the job.
pub(super) fn meet(purpose: &Purpose) {
    let (world, Purpose { operation, at, action, subject }) =
        (SimpleCommunicator::world(), purpose);
    let own = BuildHasherDefault::<DefaultHasher>::new().hash_one((action, subject));
    let mut all = vec![0_u64; world.size() as usize];
    world.all_gather_into(&own, &mut all[..]);
    let Some(other) = all.iter().position(|&hash| hash != all[0]) else { return };

    let texts = gather(format!("{at}\n{action}\n{subject}").as_bytes());
    if rank() > 0 {
        // Rank 0 never comes. It ends this process once it has printed the message.
        world.barrier();
    }
    let [first, second] = [0, other].map(|rank| String::from_utf8_lossy(&texts[rank]));
    let problem = difference(&first, &second, other);
    abort(Error::Mpi { operation, rank: rank(), problem, at })
}

/// How the purposes of rank 0 and of an `other` differ. Each has its site, its action, and its subject.
fn difference(first: &str, second: &str, other: usize) -> String {
    let [first, second] = [first, second].map(|text| Vec::from_iter(text.lines()));
    let (site, subjects) = (second[0], [&first[2..], &second[2..]]);
    let same = subjects[0].iter().zip(subjects[1]).take_while(|(a, b)| a == b).count();
    // An action includes its lengths, which the subject explains better.
    if subjects[0] == subjects[1] || subjects.iter().any(|subject| subject.is_empty()) {
        return format!(
            "every rank must make the same calls in the same order, but rank {other} {} (at \
             {site}) while rank 0 {}",
            second[1], first[1]
        );
    }
    let [own, theirs] = subjects.map(|lines| lines.get(same).copied().unwrap_or("nothing more"));
    format!(
        "every rank must pass one structure, but rank {other} has {theirs} (at {site}) where rank \
         0 has {own}"
    )
}
