//! The latest state that a server's tools returned, which goes back with each call.

use json_patch::{Patch, PatchOperation};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::hub::Hub;
use crate::json::encode;
use crate::keys;
use crate::store::Write;

/// Well under the frame limit, since every call carries it.
const MAX_STATE_BYTES: usize = 8 << 20;
const MAX_DEPTH: usize = 100;
/// A patch's time is its operations times the state's size, so both need a limit.
const MAX_OPERATIONS: usize = 10_000;
const MAX_COPIES: usize = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ToolState {
    checkpoint: Option<String>,
    data: Option<Value>,
}

impl ToolState {
    /// A call's `state` and `checkpoint`: the data if the host holds it, else the reference.
    pub fn into_params(self) -> (Option<Value>, Option<String>) {
        let checkpoint = self.checkpoint.filter(|_| self.data.is_none());
        (self.data, checkpoint)
    }
}

impl Hub {
    /// Returns the write that stores the new state.
    pub fn update_tool_state(&self, server: &str, update: mcpl_proto::ToolState) -> Write {
        let earlier = self.lock().servers.get(server).and_then(|server| server.tool_state.data.clone());
        let data = match (update.data, update.patch) {
            (Some(data), _) => bounded(data).map(Some),
            (None, Some(patch)) => {
                patched(earlier.unwrap_or_else(|| Value::Object(Default::default())), patch).map(Some)
            }
            (None, None) => Ok(None),
        };
        let data = data.unwrap_or_else(|why| {
            tracing::warn!(%server, ?why, "cannot keep its tool state; its next call gets only the checkpoint");
            None
        });
        let state = ToolState { checkpoint: Some(update.checkpoint).filter(|checkpoint| !checkpoint.is_empty()), data };
        let write = Write::set(&keys::HOST.into(), keys::TOOL_STATE.to_owned() + server, Some(&state));
        if let Some(server) = self.lock().servers.get_mut(server) {
            server.tool_state = state;
        }
        write
    }
}

fn patched(mut data: Value, patch: Value) -> Result<Value, String> {
    let Patch(operations) = serde_json::from_value(patch).map_err(|error| error.to_string())?;
    // A few of these can double the state, or its depth, over and over.
    let copies = |operation: &&PatchOperation| matches!(operation, PatchOperation::Copy(_) | PatchOperation::Move(_));
    if operations.len() > MAX_OPERATIONS || operations.iter().filter(copies).count() > MAX_COPIES {
        return Err(format!(
            "a patch passes the limit of {MAX_OPERATIONS} operations or {MAX_COPIES} copies and moves"
        ));
    }
    for operation in operations {
        if operation.path().count() > MAX_DEPTH {
            return Err(format!("a patch passes the depth limit of {MAX_DEPTH}"));
        }
        let compounds = copies(&&operation);
        json_patch::patch(&mut data, &[operation]).map_err(|error| error.to_string())?;
        if compounds {
            data = bounded(data)?;
        }
    }
    bounded(data)
}

fn bounded(data: Value) -> Result<Value, String> {
    if depth(&data) > MAX_DEPTH {
        Err(format!("it passes the depth limit of {MAX_DEPTH}"))
    } else if encode(&data).len() > MAX_STATE_BYTES {
        Err("it passes the limit of 8 MiB".into())
    } else {
        Ok(data)
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
