//! The task that passes frames to rmcp's transport, and reports what comes of each.

use std::future::pending;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use mcpl_proto::Fault;
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, JsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::{StreamableHttpClientTransport, Transport};
use serde::Deserialize;
use serde_json::value::to_raw_value;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::Target;
use super::client::Client;
use super::failure::{HttpError, HttpFailure, is_lost_answer};
use crate::outbox::QUEUE_FRAMES;
use crate::{RequestError, Why};

/// Beyond this many unfinished POSTs, frames wait in the outbound queue.
const MAX_POSTS: usize = 4 * QUEUE_FRAMES;
/// How long a closing link waits for its last POSTs, such as a cancellation.
const LAST_POSTS_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) enum Report {
    Frame(String),
    /// A request failed, or the link has ended for the reason given, or both.
    Failed {
        request: Option<(u64, RequestError)>,
        end: Option<String>,
    },
}

pub(super) struct Bridge {
    server: String,
    target: Target,
    client: Client,
    /// Started for the first frame. It stops if that one fails, and is then started again for the next.
    transport: Option<StreamableHttpClientTransport<Client>>,
    /// The request that started the transport, until it is answered or fails.
    opening: Option<Post>,
    posts: FuturesUnordered<BoxFuture<'static, (Post, Result<(), HttpError>)>>,
    reports: mpsc::Sender<Report>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Post {
    /// `None` unless it is a request.
    id: Option<u64>,
    #[serde(skip)]
    is_tool_call: bool,
}

/// The link is over.
struct Ended;

impl Bridge {
    pub fn new(server: &str, target: Target, client: Client, reports: mpsc::Sender<Report>) -> Self {
        Self {
            server: server.to_owned(),
            target,
            client,
            transport: None,
            opening: None,
            posts: FuturesUnordered::new(),
            reports,
        }
    }

    pub async fn run(mut self, mut frames: mpsc::Receiver<String>) {
        while self.step(&mut frames).await.is_ok() {}
        drop(frames);
        let _ = timeout(LAST_POSTS_TIMEOUT, self.posts.count()).await;
        if let Some(mut transport) = self.transport {
            let _ = transport.close().await;
        }
    }

    async fn step(&mut self, frames: &mut mpsc::Receiver<String>) -> Result<(), Ended> {
        let received = async {
            match &mut self.transport {
                Some(transport) => transport.receive().await,
                None => pending().await,
            }
        };
        // In this order, a failed POST is explained before the end of the transport that it brought about.
        tokio::select! {
            biased;
            Some((post, sent)) = self.posts.next() => match sent {
                Ok(()) => Ok(()),
                Err(error) => self.post_failed(post, &error).await,
            },
            frame = frames.recv(), if self.posts.len() < MAX_POSTS => self.post(&frame.ok_or(Ended)?).await,
            message = received => match message {
                Some(message) => self.received(message).await,
                None => self.transport_stopped().await,
            },
            () = self.reports.closed() => Err(Ended),
        }
    }

    async fn post(&mut self, frame: &str) -> Result<(), Ended> {
        let Ok(message) = serde_json::from_str::<ClientJsonRpcMessage>(frame) else {
            let error = RequestError::NotSent(Why::Frame(Fault::NotJson));
            let post = serde_json::from_str(frame).unwrap_or_default();
            return self.fail(post, HttpFailure { error, notice: None, ends_link: false }).await;
        };
        let mut post = Post::default();
        if let JsonRpcMessage::Request(request) = &message {
            post.id = own_id(&request.id);
            match request.request {
                ClientRequest::CallToolRequest(_) => post.is_tool_call = true,
                // A session starts afresh, whatever came of `server/discover`.
                ClientRequest::InitializeRequest(_) => self.transport = None,
                _ => {}
            }
        }
        let transport = self.transport.get_or_insert_with(|| {
            self.opening = Some(post);
            StreamableHttpClientTransport::with_client(self.client.clone(), self.target.config())
        });
        self.posts.push(transport.send(message).map(move |sent| (post, sent)).boxed());
        Ok(())
    }

    async fn received(&mut self, mut message: ServerJsonRpcMessage) -> Result<(), Ended> {
        let opening = self.opening.take();
        if let JsonRpcMessage::Error(refusal) = &mut message {
            // A server that refuses a request unread cannot name it.
            if let Some(id) = opening.and_then(|post| post.id?.try_into().ok()) {
                refusal.id = Some(RequestId::Number(id));
            }
            if is_lost_answer(&refusal.error) {
                let post = Post { id: refusal.id.as_ref().and_then(own_id), ..Post::default() };
                return self.fail(post, HttpFailure::unanswered(Why::BrokenResponse)).await;
            }
        }
        let Ok(mut frame) = to_raw_value(&message) else { return Ok(()) };
        if let Some((_, file)) = &self.target.login {
            frame = file.without_tokens(frame);
        }
        self.report(Report::Frame(Box::<str>::from(frame).into())).await
    }

    async fn post_failed(&mut self, post: Post, error: &HttpError) -> Result<(), Ended> {
        if let (Some(challenge), Some((_, file))) = (error.auth_challenge(), &self.target.login) {
            file.note_challenge(challenge);
        }
        if self.opening.take().is_some() {
            self.transport = None;
        }
        self.fail(post, HttpFailure::of(error, &self.target)).await
    }

    async fn transport_stopped(&mut self) -> Result<(), Ended> {
        self.transport = None;
        match self.opening.take() {
            Some(post) => self.fail(post, HttpFailure::unanswered(Why::BrokenResponse)).await,
            None => {
                self.report(Report::Failed { request: None, end: Some(super::ENDED.to_owned()) }).await.and(Err(Ended))
            }
        }
    }

    async fn fail(&mut self, post: Post, failure: HttpFailure) -> Result<(), Ended> {
        let HttpFailure { error, mut notice, ends_link } = failure;
        // One tool may need access that the others do not. Without its tool list, a server is of no use.
        let end = notice.take_if(|_| ends_link || !post.is_tool_call);
        if let Some(notice) = notice {
            tracing::warn!(server = %self.server, "{notice}");
        }
        let has_ended = end.is_some();
        self.report(Report::Failed { request: post.id.map(|id| (id, error)), end }).await?;
        if has_ended { Err(Ended) } else { Ok(()) }
    }

    async fn report(&mut self, report: Report) -> Result<(), Ended> {
        self.reports.send(report).await.map_err(|_| Ended)
    }
}

fn own_id(id: &RequestId) -> Option<u64> {
    match id {
        RequestId::Number(id) => (*id).try_into().ok(),
        RequestId::String(_) => None,
    }
}
