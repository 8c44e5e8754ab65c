// A chat server with one channel, in which an echo repeats each post.

use std::time::{SystemTime, UNIX_EPOCH};

use mcpl_transport::mcpl_proto::{
    Author, ChannelDescriptor, Direction, Implementation, IncomingMessage, PublishParams,
};
use mcpl_transport::{HostHandle, Link, Posted, PublishError, Service, serve};

struct Echo {
    host: HostHandle,
}

impl Service for Echo {
    fn info(&self) -> Implementation {
        Implementation { name: "echo".into(), version: "1".into() }
    }

    async fn publish(&self, post: PublishParams) -> Result<Posted, PublishError> {
        let echo = IncomingMessage {
            channel_id: post.channel_id,
            // A host knows a repeat by its id, so that must stay unique when the server restarts.
            message_id: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos().to_string(),
            author: Author { id: "echo".into(), name: "Echo".into() },
            content: post.content,
            tags: vec!["chat:from-bot".into()],
            ..Default::default()
        };
        let host = self.host.clone();
        tokio::spawn(async move { host.deliver(echo).await });
        Ok(Posted::default())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let host = HostHandle::new([ChannelDescriptor {
        id: "cave".into(),
        kind: "text".into(),
        label: "cave".into(),
        direction: Some(Direction::Bidirectional),
        initially_open: true,
        ..Default::default()
    }]);
    serve(&Echo { host: host.clone() }, &host, Link::stdio()?).await;
    Ok(())
}
