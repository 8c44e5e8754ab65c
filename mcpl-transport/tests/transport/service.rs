//! A service, served to a host that the test scripts.

use std::sync::{Arc, Mutex};

use mcpl_proto::method::*;
use mcpl_proto::*;
use mcpl_transport::{DeliveryError, HostHandle, Posted, PublishError, Registration, RetryCause, Service, serve};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::task::JoinHandle;
use tokio::time::{Duration, advance, sleep};

use crate::rig::SECOND;
use crate::wire::*;

/// Notes what it is asked, and treats a post as its text says.
#[derive(Default)]
struct Chat(Mutex<Vec<String>>);

impl Service for Chat {
    fn info(&self) -> Implementation {
        Implementation { name: "chat".into(), version: "1".into() }
    }

    fn extra_capabilities(&self) -> &[Capability] {
        &[Capability::ChannelsStreaming, Capability::PushEvents]
    }

    async fn publish(&self, post: PublishParams) -> Result<Posted, PublishError> {
        let text = post.content[0].as_text().unwrap();
        match text {
            "refused" => return Err(PublishError::NotPosted("too rude".into())),
            "lost" => return Err(PublishError::Unknown("no answer".into())),
            "slow" => sleep(SECOND).await,
            "stuck" => sleep(Duration::MAX).await,
            _ => {}
        }
        self.note(text);
        Ok(Posted { message_id: Some("m".into()), partial: false })
    }

    async fn speech_chunk(&self, chunk: SpeculativeParams) {
        self.note(&chunk.content);
    }

    fn registered(&self, outcome: Registration) {
        if let Registration::Failed(why) = outcome {
            self.note(&why);
        }
    }
}

impl Chat {
    fn note(&self, text: &str) {
        self.0.lock().unwrap().push(text.to_owned());
    }

    fn take_notes(&self) -> String {
        std::mem::take(&mut *self.0.lock().unwrap()).join(", ")
    }
}

struct Scene {
    chat: Arc<Chat>,
    host: HostHandle,
    wire: Wire,
    serving: JoinHandle<()>,
}

impl Scene {
    fn connect(host: &HostHandle) -> Self {
        let (link, wire) = Wire::new(1 << 16);
        let chat = Arc::new(Chat::default());
        let serving = tokio::spawn({
            let chat = chat.clone();
            let host = host.clone();
            async move { serve(&*chat, &host, link).await }
        });
        Self { chat, host: host.clone(), wire, serving }
    }

    async fn registered(host: &HostHandle) -> Self {
        let mut scene = Self::connect(host);
        let register = scene.grant(&["channels.*"]).await.unwrap();
        scene.wire.send([ok(&register, json!({}))]).await;
        host.ready().await;
        scene
    }

    /// Gives the request that follows the receipt, if there is one.
    async fn grant(&mut self, paths: &[&str]) -> Option<Value> {
        self.wire.send([call("g", FEATURE_SETS_UPDATE, json!({ "effectiveCapabilities": paths }))]).await;
        let mut frames = self.wire.frames().await.into_iter();
        assert_eq!(frames.next().unwrap()["result"]["accepted"], true);
        frames.next()
    }

    async fn ask(&mut self, frame: Value) -> Value {
        self.wire.send([frame]).await;
        self.wire.expect("answer").await
    }

    async fn accept(&mut self, method: &str) -> Value {
        let mut request = self.wire.expect(method).await;
        self.wire.send([ok(&request, json!({}))]).await;
        request["params"].take()
    }

    fn deliver(&self, channel_id: &str) -> JoinHandle<Result<(), DeliveryError>> {
        let host = self.host.clone();
        let message = message(channel_id);
        tokio::spawn(async move { host.deliver(message).await })
    }
}

fn channel(id: &str) -> ChannelDescriptor {
    ChannelDescriptor { id: id.into(), ..Default::default() }
}

fn two_channels() -> HostHandle {
    HostHandle::new([channel("hall"), channel("attic")])
}

fn message(channel_id: &str) -> IncomingMessage {
    IncomingMessage { channel_id: channel_id.into(), message_id: "1".into(), ..Default::default() }
}

fn post(channel_id: &str, text: &str) -> Value {
    call(text, CHANNELS_PUBLISH, json!({ "channelId": channel_id, "content": text, "threadId": "t" }))
}

fn ids(channels: &Value) -> Vec<&str> {
    channels.as_array().unwrap().iter().map(|channel| channel["id"].as_str().unwrap()).collect()
}

#[tokio::test(start_paused = true)]
async fn the_manifest_has_only_what_the_service_can_do() {
    let offer = json!({ "capabilities": { "experimental": { "mcpl": {} } } });
    let hello = Scene::connect(&two_channels()).ask(call(1, INITIALIZE, offer)).await;
    let channels = json!({ "register": true, "lifecycle": true, "incoming": true, "publish": true, "streaming": true });
    let manifest = json!({ "version": "0.5", "channels": channels });
    assert_eq!(hello["result"]["capabilities"], json!({ "experimental": { "mcpl": manifest } }));
    assert_eq!(hello["result"]["serverInfo"]["name"], "chat");
}

#[tokio::test(start_paused = true)]
async fn channels_are_registered_after_each_grant_that_allows_it_and_until_that_is_answered() {
    let mut scene = Scene::connect(&two_channels());
    assert_eq!(scene.grant(&["channels.publish"]).await, None);
    assert_eq!(scene.chat.take_notes(), "Capability denied: channels.register");
    let register = scene.grant(&["channels.*"]).await.unwrap();
    scene.wire.send([error(&register, code::INTERNAL_ERROR)]).await;
    assert_eq!(scene.wire.frames().await, [Value::Null; 0]);
    advance(SECOND).await;
    assert_eq!(ids(&scene.accept(CHANNELS_REGISTER).await["channels"]), ["hall", "attic"]);
    assert_eq!(scene.grant(&["channels.*"]).await.unwrap()["method"], CHANNELS_REGISTER);
}

#[tokio::test(start_paused = true)]
async fn the_host_hears_of_a_change_to_a_channel_before_its_next_message() {
    let mut scene = Scene::registered(&two_channels()).await;
    scene.host.set_channel(channel("hall"));
    assert_eq!(scene.wire.frames().await, [Value::Null; 0]);

    scene.host.set_channel(ChannelDescriptor { label: "private".into(), ..channel("hall") });
    scene.host.set_channel(channel("cellar"));
    scene.host.remove_channel("attic");
    let delivery = scene.deliver("hall");
    let changes = scene.accept(CHANNELS_CHANGED).await;
    assert_eq!([ids(&changes["added"]), ids(&changes["updated"])], [["cellar"], ["hall"]]);
    assert_eq!(changes["removed"], json!(["attic"]));
    scene.accept(CHANNELS_INCOMING).await;
    assert_eq!(delivery.await.unwrap(), Ok(()));
}

#[tokio::test(start_paused = true)]
async fn a_change_that_went_unanswered_is_undone_in_case_the_host_applied_it() {
    let mut scene = Scene::registered(&two_channels()).await;
    scene.host.set_channel(channel("cellar"));
    scene.host.remove_channel("attic");
    scene.wire.expect(CHANNELS_CHANGED).await;
    scene.host.remove_channel("cellar");
    scene.host.set_channel(channel("attic"));
    sleep(32 * SECOND).await;
    let changes = scene.accept(CHANNELS_CHANGED).await;
    assert_eq!(ids(&changes["added"]), ["attic"]);
    assert_eq!(changes["removed"], json!(["cellar"]));
}

#[tokio::test(start_paused = true)]
async fn a_message_is_sent_again_after_a_refusal_a_timeout_and_a_lost_host() {
    let host = two_channels();
    let delivery = tokio::spawn({
        let host = host.clone();
        async move {
            let mut causes = Vec::new();
            host.deliver_reporting(message("hall"), |cause| causes.push(cause.to_string())).await.unwrap();
            causes
        }
    });
    let mut scene = Scene::registered(&host).await;
    for wait in [1, 2] {
        let incoming = scene.wire.expect(CHANNELS_INCOMING).await;
        scene.wire.send([ok(&incoming, json!({ "results": [{ "accepted": false, "reason": "disk full" }] }))]).await;
        assert_eq!(scene.wire.frames().await, [Value::Null; 0]);
        advance(wait * SECOND).await;
    }
    let first = scene.wire.expect(CHANNELS_INCOMING).await;
    sleep(35 * SECOND).await;
    scene.wire.expect(CHANNELS_INCOMING).await;
    drop(scene.wire);
    scene.serving.await.unwrap();
    assert!(!delivery.is_finished());

    assert_eq!(Scene::registered(&host).await.accept(CHANNELS_INCOMING).await, first["params"]);
    assert_eq!(
        delivery.await.unwrap(),
        ["the host refused it: disk full", "no answer: the request timed out", "no answer: the connection is closed"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_message_waits_for_a_grant_that_allows_it() {
    let host = two_channels();
    let mut scene = Scene::connect(&host);
    let register = scene.grant(&["channels.register"]).await.unwrap();
    scene.wire.send([ok(&register, json!({}))]).await;
    let mut causes = Vec::new();
    let script = async {
        sleep(100 * SECOND).await;
        let register = scene.grant(&["channels.*"]).await.unwrap();
        scene.wire.send([ok(&register, json!({}))]).await;
        scene.accept(CHANNELS_INCOMING).await;
    };
    tokio::join!(script, host.deliver_reporting(message("hall"), |cause| causes.push(cause.clone()))).1.unwrap();
    assert_eq!(causes, [RetryCause::NotGranted]);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_no_attempt_could_deliver_fails() {
    let mut scene = Scene::connect(&two_channels());
    let register = scene.grant(&["channels.*"]).await.unwrap();
    scene.wire.send([ok(&register, json!({ "results": [{ "id": "attic", "reason": "dusty" }] }))]).await;
    assert_eq!(scene.deliver("attic").await.unwrap(), Err(DeliveryError::ChannelRefused("dusty".into())));
    assert_eq!(scene.deliver("cellar").await.unwrap(), Err(DeliveryError::UnknownChannel));
    let nameless = IncomingMessage { message_id: String::new(), ..message("hall") };
    assert_eq!(scene.host.deliver(nameless).await, Err(DeliveryError::NoMessageId));

    let unreadable = scene.deliver("hall");
    let incoming = scene.wire.expect(CHANNELS_INCOMING).await;
    scene.wire.send([error(&incoming, code::INVALID_REQUEST)]).await;
    assert!(matches!(unreadable.await.unwrap(), Err(DeliveryError::Invalid(_))));
    let huge = IncomingMessage { content: vec![Content::text("x".repeat(MAX_FRAME_BYTES))], ..message("hall") };
    assert!(matches!(scene.host.deliver(huge).await, Err(DeliveryError::Invalid(_))));
}

#[tokio::test(start_paused = true)]
async fn the_answer_to_a_post_says_only_what_is_known() {
    let exact = serde_json::from_value(json!({ "id": "forum", "capabilities": { "publish": { "target": "exact" } } }));
    let feed = ChannelDescriptor { direction: Some(Direction::Inbound), ..channel("feed") };
    let mut scene = Scene::registered(&HostHandle::new([channel("hall"), exact.unwrap(), feed])).await;
    let not_posted = |reason| json!({ "delivered": false, "partial": false, "reason": reason });
    for (channel_id, text, expected) in [
        ("hall", "a", json!({ "delivered": true, "messageId": "m", "partial": false })),
        ("forum", "b", json!({ "delivered": true, "messageId": "m", "partial": false, "threadId": "t" })),
        ("hall", "refused", not_posted("too rude")),
        ("feed", "c", not_posted("the channel is inbound-only")),
        ("cellar", "d", not_posted("there is no channel `cellar`")),
    ] {
        assert_eq!(scene.ask(post(channel_id, text)).await["result"], expected);
    }
    assert_eq!(scene.ask(post("hall", "lost")).await["error"]["message"], "no answer");
    assert_eq!(scene.chat.take_notes(), "a, b");
}

#[tokio::test(start_paused = true)]
async fn channels_are_listed_opened_and_closed_and_other_calls_are_refused() {
    let mut scene = Scene::registered(&two_channels()).await;
    let on = |method, id| call(1, method, json!({ "channelId": id }));
    assert_eq!(ids(&scene.ask(on(CHANNELS_LIST, "")).await["result"]["channels"]), ["hall", "attic"]);
    assert_eq!(scene.ask(on(CHANNELS_OPEN, "attic")).await["result"]["channel"]["id"], "attic");
    assert_eq!(scene.ask(on(CHANNELS_CLOSE, "attic")).await["result"]["closed"], true);
    for (frame, expected) in [
        (on(CHANNELS_OPEN, "cellar"), code::UNKNOWN_CHANNEL),
        (on(CHANNELS_CLOSE, "cellar"), code::UNKNOWN_CHANNEL),
        (on(CHANNELS_ACKNOWLEDGE, "hall"), code::METHOD_NOT_FOUND),
        (on("state/get", "hall"), code::METHOD_NOT_FOUND),
        (call(1, CHANNELS_PUBLISH, json!([])), code::INVALID_PARAMS),
    ] {
        assert_eq!(scene.ask(frame).await["error"]["code"], expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_post_holds_up_only_its_own_channel() {
    let mut scene = Scene::registered(&two_channels()).await;
    let chunk = |text, speculative| {
        let params = json!({ "channelId": "hall", "content": text, "speculative": speculative });
        call(Value::Null, CHANNELS_OUTGOING_CHUNK, params)
    };
    let frames = [post("hall", "slow"), chunk("early", true), chunk("copy", false), post("hall", "next")];
    scene.wire.send(frames.into_iter().chain([post("attic", "other"), call("ping", PING, json!({}))])).await;
    assert_eq!(scene.wire.frames().await.len(), 2);
    assert_eq!(scene.chat.take_notes(), "other");
    sleep(SECOND).await;
    assert_eq!(scene.chat.take_notes(), "slow, early, next");
}

#[tokio::test(start_paused = true)]
async fn posts_are_finished_after_the_host_leaves_but_not_for_ever() {
    let mut scene = Scene::registered(&two_channels()).await;
    scene.wire.send([post("hall", "slow"), post("hall", "next"), post("attic", "stuck")]).await;
    scene.wire.0.shutdown().await.unwrap();
    scene.serving.await.unwrap();
    let answers = scene.wire.frames().await;
    let delivered = Vec::from_iter(answers.iter().map(|answer| answer["result"]["delivered"].as_bool()));
    assert_eq!(delivered, [Some(true), Some(true), None]);
}
