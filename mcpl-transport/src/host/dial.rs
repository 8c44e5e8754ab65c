//! Opens a link to an endpoint.

use super::{Endpoint, Failure, ServerSpec};
use crate::Link;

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
        #[cfg(not(feature = "child"))]
        Endpoint::Command { .. } => Err(Failure::permanent("a command needs mcpl-transport's `child` feature".into())),
        #[cfg(not(feature = "websocket"))]
        Endpoint::Url { .. } => Err(Failure::permanent("a url needs mcpl-transport's `websocket` feature".into())),
    }
}
