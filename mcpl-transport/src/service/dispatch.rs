//! Turns a host's calls into calls of a service, one at a time for each channel.

use std::collections::{HashMap, VecDeque};

use mcpl_proto::{
    AcknowledgeParams, ChannelDescriptor, CloseParams, CloseResult, Direction, ListResult, OpenParams, OpenResult,
    PublishParams, PublishResult, RpcError, SpeculativeParams, ToolCallParams, ToolsListResult, TypingParams, code,
    method,
};
use serde_json::value::RawValue;

use super::{HostHandle, Posted, PublishError, Service};
use crate::Responder;
use crate::inbound::read_params;

/// One call from the host.
pub(super) struct Job {
    request: Request,
    responder: Responder,
}

enum Request {
    ListTools,
    CallTool(ToolCallParams),
    ListChannels,
    Open(OpenParams),
    Close(CloseParams),
    Publish(PublishParams),
    SpeechChunk(SpeculativeParams),
    SpeechEnd(SpeculativeParams),
    Typing(TypingParams),
    Acknowledge(AcknowledgeParams),
}

/// The jobs that wait behind a running one. A channel has an entry while one of its jobs runs.
///
/// The connection's limit on calls in flight bounds the queues.
#[derive(Default)]
pub(super) struct ChannelQueues(HashMap<String, VecDeque<Job>>);

impl Job {
    /// A call that cannot be read is answered here.
    pub fn parse(method: &str, params: &RawValue, responder: Responder) -> Option<Self> {
        match Request::parse(method, params) {
            Ok(request) => Some(Self { request, responder }),
            Err(error) => {
                responder.err(error);
                None
            }
        }
    }

    /// Answers the call, and gives its channel for [`ChannelQueues::next_after`].
    pub async fn run(self, service: &impl Service, host: &HostHandle) -> Option<String> {
        let Self { request, responder } = self;
        let channel_id = request.channel_id().map(str::to_owned);
        match request {
            Request::ListTools => responder.ok(&ToolsListResult { tools: service.tools(), next_cursor: None }),
            Request::CallTool(call) => responder.send(service.call_tool(call).await),
            Request::ListChannels => responder.ok(&ListResult { channels: host.channels() }),
            Request::Open(params) => responder.send(open(service, host, params).await),
            Request::Close(params) => responder.send(close(service, host, params).await),
            Request::Publish(post) => responder.send(publish(service, host, post).await),
            // The ordinary forms of these two only repeat what a publish has delivered.
            Request::SpeechChunk(params) | Request::SpeechEnd(params) if !params.speculative => responder.ok(&()),
            Request::SpeechChunk(chunk) => responder.ok(&service.speech_chunk(chunk).await),
            Request::SpeechEnd(end) => responder.ok(&service.speech_end(end).await),
            Request::Typing(params) => responder.ok(&service.typing(params).await),
            Request::Acknowledge(params) => responder.send(service.acknowledge(params).await),
        }
        channel_id
    }
}

impl ChannelQueues {
    /// Gives the job back if it can run now, and otherwise queues it.
    pub fn admit(&mut self, job: Job) -> Option<Job> {
        let Some(channel_id) = job.request.channel_id() else { return Some(job) };
        if let Some(waiting) = self.0.get_mut(channel_id) {
            waiting.push_back(job);
            return None;
        }
        self.0.insert(channel_id.to_owned(), VecDeque::new());
        Some(job)
    }

    /// The job that can run now that one in this channel has ended.
    pub fn next_after(&mut self, channel_id: Option<String>) -> Option<Job> {
        let channel_id = channel_id?;
        let next = self.0.get_mut(&channel_id)?.pop_front();
        if next.is_none() {
            self.0.remove(&channel_id);
        }
        next
    }
}

impl Request {
    fn parse(method: &str, params: &RawValue) -> Result<Self, RpcError> {
        match method {
            method::TOOLS_LIST => Ok(Self::ListTools),
            method::TOOLS_CALL => read_params(params).map(Self::CallTool),
            method::CHANNELS_LIST => Ok(Self::ListChannels),
            method::CHANNELS_OPEN => read_params(params).map(Self::Open),
            method::CHANNELS_CLOSE => read_params(params).map(Self::Close),
            method::CHANNELS_PUBLISH => read_params(params).map(Self::Publish),
            method::CHANNELS_OUTGOING_CHUNK => read_params(params).map(Self::SpeechChunk),
            method::CHANNELS_OUTGOING_COMPLETE => read_params(params).map(Self::SpeechEnd),
            method::CHANNELS_TYPING => read_params(params).map(Self::Typing),
            method::CHANNELS_ACKNOWLEDGE => read_params(params).map(Self::Acknowledge),
            _ => Err(RpcError::method_not_found(method)),
        }
    }

    fn channel_id(&self) -> Option<&str> {
        match self {
            Self::ListTools | Self::CallTool(_) | Self::ListChannels => None,
            Self::Open(params) => Some(&params.channel_id),
            Self::Close(params) => Some(&params.channel_id),
            Self::Publish(params) => Some(&params.channel_id),
            Self::SpeechChunk(params) | Self::SpeechEnd(params) => Some(&params.channel_id),
            Self::Typing(params) => Some(&params.channel_id),
            Self::Acknowledge(params) => Some(&params.channel_id),
        }
    }
}

async fn open(service: &impl Service, host: &HostHandle, params: OpenParams) -> Result<OpenResult, RpcError> {
    let channel = find_channel(host, &params.channel_id)?;
    let mut result = service.open(params).await?;
    result.channel.get_or_insert(channel);
    Ok(result)
}

async fn close(service: &impl Service, host: &HostHandle, params: CloseParams) -> Result<CloseResult, RpcError> {
    find_channel(host, &params.channel_id)?;
    service.close(params).await?;
    Ok(CloseResult { closed: true })
}

async fn publish(service: &impl Service, host: &HostHandle, post: PublishParams) -> Result<PublishResult, RpcError> {
    // Only `delivered: false` tells a host that nothing was posted. An error leaves that unknown.
    let not_posted = |reason| Ok(PublishResult { delivered: Some(false), reason: Some(reason), ..Default::default() });
    let channel = match find_channel(host, &post.channel_id) {
        Ok(channel) => channel,
        Err(error) => return not_posted(error.message),
    };
    if channel.direction == Some(Direction::Inbound) {
        return not_posted("the channel is inbound-only".to_owned());
    }
    let thread_id = post.thread_id.clone().filter(|_| channel.is_thread_exact());
    match service.publish(post).await {
        Ok(Posted { message_id, partial }) => {
            Ok(PublishResult { delivered: Some(true), message_id, thread_id, partial, reason: None })
        }
        Err(PublishError::NotPosted(reason)) => not_posted(reason),
        Err(PublishError::Unknown(reason)) => Err(RpcError::new(code::INTERNAL_ERROR, reason)),
    }
}

fn find_channel(host: &HostHandle, id: &str) -> Result<ChannelDescriptor, RpcError> {
    host.channel(id).ok_or_else(|| RpcError::new(code::UNKNOWN_CHANNEL, format!("there is no channel `{id:.100}`")))
}
