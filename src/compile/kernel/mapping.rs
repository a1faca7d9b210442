//! How a kernel's lanes are laid over a processor's vectors and loops.

use crate::ir::Shape;

/// One axis runs along the vectors, several of which make a *block* and are computed side by side.
/// Another counts *rows*. One call covers rows of blocks, each with its short *inner* axes and all its
/// trips. The caller steps through any further axes, and shares the blocks among threads.
///
/// No mapping changes a bit of the results, so it may depend on the machine.
#[derive(Debug, Clone)]
pub(crate) struct Mapping {
    /// The size of a vector, and of a lane in it.
    pub bytes: usize,
    pub lane_bytes: usize,
    pub vector_axis: Option<usize>,
    /// The vectors in a block.
    pub vectors: usize,
    pub row_axis: Option<usize>,
    /// The axes that each block loops over, outermost first.
    pub inner: Shape,
    /// The operations for one vector of a block, over those axes and all its trips.
    pub work: usize,
}

impl Mapping {
    pub const MOST_VECTORS: usize = 4;
    pub const MOST_INNER_AXES: usize = 3;
    /// A loop of this many instructions has more use for registers than to keep its state in them.
    pub const LONG_BODY: usize = 256;

    /// The lanes in a vector.
    pub fn width(&self) -> usize {
        self.bytes / self.lane_bytes
    }
}
