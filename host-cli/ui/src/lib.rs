//! What `mcpl-host` and its bundled servers share in order to face a person: web pages that only that person can open,
//! and text that is safe for a terminal.

pub mod printable;
pub mod web_files;
pub mod web_guard;
