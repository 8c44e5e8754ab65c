//! The registry through its public interface.

mod delivery;
mod gate;
mod lifecycle;
mod memory;
mod model;
mod names;
mod outcomes;
mod privacy;
mod registration;
mod support;
mod world;

use channel_registry::*;
use mcpl_proto::{Capability, ChannelDescriptor, RpcError};
use serde_json::{Value, json};
use support::*;
