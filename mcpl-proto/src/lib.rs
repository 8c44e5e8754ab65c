//! MCPL frames, method types, manifests and grants, with no I/O
