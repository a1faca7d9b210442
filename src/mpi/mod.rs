//! Several machines, through MPI.
