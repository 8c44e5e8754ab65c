//! A turn with fakes.
