//! The error member of a response.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Capability, code};

/// A JSON-RPC error. It is read from any JSON, since real servers send bare strings and leave members out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Value")]
pub struct RpcError {
    /// `None` if the peer gave no whole number.
    pub code: Option<i64>,
    /// The peer's words, which are not safe to print as they are.
    pub message: String,
    /// Any details.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
}

impl RpcError {
    /// An error without data.
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code: Some(code), message: message.into(), data: None }
    }

    /// The same error with `data`.
    pub fn with_data(self, data: Value) -> Self {
        Self { data: Some(data), ..self }
    }

    /// The answer to a method that this side does not have.
    pub fn method_not_found(method: &str) -> Self {
        Self::new(code::METHOD_NOT_FOUND, format!("Method not found: {method:.100}"))
    }

    /// The answer to a method that the grant does not allow.
    pub fn denied(capability: Capability) -> Self {
        Self::new(code::CAPABILITY_DENIED, format!("Capability denied: {capability}"))
            .with_data(json!({ "capability": capability.path() }))
    }
}

impl From<Value> for RpcError {
    fn from(mut error: Value) -> Self {
        let code = error.get("code").and_then(Value::as_i64);
        let data = error.get_mut("data").map(Value::take).filter(|data| !data.is_null());
        let message = match error.get_mut("message").map(Value::take).unwrap_or(error) {
            Value::String(text) => text,
            Value::Null => "no message".to_owned(),
            Value::Object(_) if code.is_some() => "no readable message".to_owned(),
            other => other.to_string(),
        };
        Self { code, message, data }
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.code {
            Some(code) => write!(f, "{} (error {code})", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for RpcError {}
