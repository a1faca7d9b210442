//! What the compiler knows about a back end.

use super::Slot;

/// A back end's limits, and its capabilities one by one. Passes ask for the one that they need, and
/// never for the kind of device.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    /// The most instructions in a kernel.
    pub instructions: usize,
    /// The same for a kernel that runs a long `scan`, which repays a slow compilation.
    pub loop_instructions: usize,
    /// The loads and stores at which a kernel stops growing.
    pub accesses: usize,
    /// The most trips round all the loops of a kernel.
    pub trips: usize,
    /// The most instructions that a lane may run over all the trips of a `scan`'s kernel, if a
    /// watchdog limits the time of a launch.
    pub lane_instructions: Option<usize>,
    /// The bytes of local arrays that a lane may have.
    pub local_bytes: usize,
    /// The most bindings in a kernel, and the number that a buffer takes.
    pub bindings: usize,
    pub bindings_of: &'a dyn Fn(Slot) -> usize,
    /// The neighbouring lanes that can exchange values: a power of two, and 1 if none can.
    pub subgroup_size: usize,
    /// The lanes that keep all of it busy. It must not depend on the number of threads, since it decides
    /// how a parallel loop rounds.
    pub lanes: usize,
    /// The threads that share a kernel's lanes, and the size of the widest vectors. They change no result.
    pub threads: usize,
    pub vector_bytes: usize,

    /// Whether it has a routine to sort, one to scatter, and one for Fourier transforms.
    pub sort_routine: bool,
    pub scatter_routine: bool,
    pub fourier_routine: bool,
    /// Whether it runs [`Work::RadixSort`](super::Work::RadixSort), which serves for long rows.
    pub radix_sort: bool,
    /// Whether its routine for matrix products is fast even if one side is short.
    pub thin_products: bool,
    /// Whether a loop over few lanes is fast. If not, associative scans become parallel sweeps.
    pub serial_loops: bool,
    /// Whether a thread runs neighbouring lanes as vectors. If not, each lane is a thread of its
    /// own, and can leave its loop early ([`Op::Stop`](super::Op::Stop)).
    pub vectors: bool,
    /// Whether it branches round guarded instructions when no lane of a vector needs them.
    pub skips_guarded: bool,
    /// Whether a kernel may read one part of a buffer and write another.
    pub aliasing: bool,
    /// Whether it runs [`Work::Tiles`](super::Work::Tiles), which keep arrays in a cache.
    pub tiles: bool,
    /// Whether it runs [`Work::Bundle`](super::Work::Bundle) and [`Work::Merged`](super::Work::Merged), since each launch is costly.
    pub bundles: bool,
}

impl Target<'_> {
    /// A processor, on one thread.
    pub const CPU: Target<'static> = Target {
        instructions: 1 << 12,
        loop_instructions: 1 << 15,
        accesses: 1 << 10,
        trips: usize::MAX,
        lane_instructions: None,
        local_bytes: 1 << 20,
        bindings: u32::MAX as usize,
        bindings_of: &|_| 0,
        subgroup_size: 1,
        lanes: 128,
        threads: 1,
        vector_bytes: 64,
        sort_routine: true,
        scatter_routine: true,
        fourier_routine: true,
        radix_sort: false,
        thin_products: true,
        serial_loops: true,
        vectors: true,
        skips_guarded: true,
        aliasing: true,
        tiles: true,
        bundles: false,
    };

    /// A small GPU. A back end puts its device's limits in place of these.
    pub const GPU: Target<'static> = Target {
        instructions: 500,
        loop_instructions: 500,
        accesses: 64,
        trips: 1000,
        lane_instructions: None,
        local_bytes: 1 << 11,
        bindings: 24,
        bindings_of: &|_| 1,
        subgroup_size: 64,
        lanes: 1 << 16,
        threads: 1,
        vector_bytes: 0,
        sort_routine: false,
        scatter_routine: false,
        fourier_routine: false,
        radix_sort: true,
        thin_products: false,
        serial_loops: false,
        vectors: false,
        skips_guarded: false,
        aliasing: false,
        tiles: false,
        bundles: true,
    };
}
