//! The MCPL protocol as data: frames, method types, manifests, grants, tags and addresses.
//!
//! This crate knows nothing of I/O, time or async runtimes. Its types read leniently: an unknown member is ignored,
//! one of the wrong type counts as absent, and one bad entry never fails a list.
//!
//! ```
//! use mcpl_proto::{Direction, RegisterParams};
//!
//! let params: RegisterParams =
//!     serde_json::from_str(r#"{"channels": [false, {"id": "hall", "label": [], "direction": "inbound"}]}"#)?;
//! assert_eq!(params.channels[0].id, "hall");
//! assert_eq!(params.channels[0].direction, Some(Direction::Inbound));
//! # Ok::<(), serde_json::Error>(())
//! ```

pub mod code;
pub mod method;

mod capability;
mod channels;
mod content;
mod decoder;
mod digest;
mod error;
mod frame;
mod grant;
mod impact;
mod inference;
mod lenient;
mod manifest;
mod policy;
mod session;
mod tags;
mod tools;
mod uri;

pub use {capability::*, channels::*, content::*, decoder::*, digest::*, error::*, frame::*, grant::*};
pub use {impact::*, inference::*, manifest::*, policy::*, session::*, tags::*, tools::*, uri::*};
