//! Opens a link to an endpoint.

use tokio::time::{Instant, sleep_until};

use super::{Endpoint, Failure, ServerSpec};
use crate::Link;

/// Waits for the time of the next attempt. A login cuts the wait short.
pub(super) async fn wait_to_dial(endpoint: &Endpoint, time: Instant) {
    match endpoint {
        #[cfg(feature = "http")]
        Endpoint::Http(endpoint) => _ = tokio::time::timeout_at(time, crate::http::login_changed(endpoint)).await,
        _ => sleep_until(time).await,
    }
}

pub(super) async fn dial(spec: &ServerSpec) -> Result<Link, Failure> {
    match &spec.endpoint {
        Endpoint::Custom(make) => Ok(make()),
        #[cfg(feature = "child")]
        Endpoint::Command { program, args, cwd, env, inherit_env } => {
            let mut command = tokio::process::Command::new(program);
            command.args(args);
            if let Some(cwd) = cwd {
                command.current_dir(cwd);
            }
            Link::spawn(&spec.id, command, env, *inherit_env).await.map_err(|error| {
                let place = cwd.as_ref().map(|cwd| format!(" in {cwd:?}")).unwrap_or_default();
                let advice = "Check the command, and that it is installed";
                Failure::temporary(format!("cannot start {program:?}{place}: {error}. {advice}"))
            })
        }
        #[cfg(feature = "websocket")]
        Endpoint::Url { url, token, bearer } => {
            let token = token.as_ref().map(super::Token::reveal);
            let request = crate::link::dial_request(url, token.as_deref(), *bearer).map_err(Failure::permanent)?;
            Link::dial(request).await.map_err(Failure::temporary)
        }
        #[cfg(feature = "http")]
        Endpoint::Http(endpoint) => {
            let target = crate::http::Target::of(endpoint).map_err(Failure::permanent)?;
            // Boxed, so that a connection of another kind does not hold room for this one.
            Box::pin(crate::http::open(&spec.id, target)).await.map_err(Failure::temporary)
        }
        #[cfg(not(feature = "http"))]
        Endpoint::Http(_) => Err(Failure::permanent("HTTP needs mcpl-transport's `http` feature".into())),
        #[cfg(not(feature = "child"))]
        Endpoint::Command { .. } => Err(Failure::permanent("a command needs mcpl-transport's `child` feature".into())),
        #[cfg(not(feature = "websocket"))]
        Endpoint::Url { .. } => Err(Failure::permanent("a url needs mcpl-transport's `websocket` feature".into())),
    }
}
