//! The room and the example recipes, through the built binary.

mod examples;
mod serving;
mod support;
