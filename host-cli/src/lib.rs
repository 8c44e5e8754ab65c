//! The mcpl-host command
