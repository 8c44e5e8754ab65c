//! A host and a server, joined in memory, agree on a grant.

use std::sync::Arc;

use mcpl_transport::mcpl_proto::{Capability, Implementation, Manifest};
use mcpl_transport::{Connection, Endpoint, Event, Link, Server, ServerSpec};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let endpoint = Endpoint::Custom(Arc::new(|| {
        let (near, far) = Link::pair();
        let manifest = Manifest::new(serde_json::json!({"version": "0.5", "pushEvents": true}), false);
        let mut server = Server::new(far, Implementation::default(), manifest);
        tokio::spawn(async move { while server.next().await.is_some() {} });
        near
    }));
    let mut connection = Connection::new(ServerSpec::new("clock", endpoint));
    while let Some(event) = connection.next().await {
        if let Event::Granted(grant) = event {
            assert!(grant.allows(Capability::PushEvents));
            println!("{grant:?}");
            break;
        }
    }
    connection.close().await;
}
