use std::time::{Duration, Instant};

use jiff::Timestamp;
use mcpl_proto::{ToolCallParams, method};
use mcpl_transport::Posted;
use serde_json::{Value, from_value, json};

use super::console::Screen;
use super::voice::{Heard, Speech};
use super::{Channel, Line, Room, Said, listener};

type Call = (&'static str, Value);

struct Scene {
    room: Room,
    now: Instant,
}

impl Scene {
    fn new() -> Self {
        Self { room: Room::new(Timestamp::UNIX_EPOCH), now: Instant::now() }
    }

    fn call(&mut self, (name, params): Call) {
        match name {
            method::CHANNELS_OUTGOING_CHUNK => self.room.speech_chunk(self.now, &from_value(params).unwrap()),
            method::CHANNELS_OUTGOING_COMPLETE => self.room.speech_end(self.now, &from_value(params).unwrap()),
            _ => _ = self.publish((name, params)).unwrap(),
        }
    }

    fn publish(&mut self, (_, params): Call) -> Result<Posted, String> {
        self.room.publish(self.now, &from_value(params).unwrap())
    }

    fn say(&mut self, line: &str) -> bool {
        self.room.say(self.now, Timestamp::UNIX_EPOCH, line.parse::<Line>().unwrap().into()).is_some()
    }

    fn recent(&mut self, arguments: Value) -> (String, bool) {
        let call: ToolCallParams = from_value(json!({ "name": "recent_messages", "arguments": arguments })).unwrap();
        let answer = self.room.history().call(&call);
        (answer.content[0].as_text().unwrap().to_owned(), answer.is_error)
    }

    /// The message's metadata.
    fn interrupt(&mut self, line: &str, heard: Option<(u64, usize)>) -> Option<Value> {
        let heard = heard.map(|(utterance, chars)| Heard { utterance, chars });
        self.room.say(self.now, Timestamp::UNIX_EPOCH, Said { line: line.parse().unwrap(), heard }).unwrap().metadata
    }

    fn spoken(&mut self) -> String {
        let describe = |speech| match speech {
            Speech::Sentence(sentence) => format!("{}@{} {}", sentence.utterance, sentence.start, sentence.text.trim()),
            Speech::Finished { utterance } => format!("{utterance} finished"),
            Speech::Silence { utterance } => format!("{utterance} silence"),
        };
        self.room.take_speech().map(describe).collect::<Vec<_>>().join("|")
    }

    fn shown(&mut self) -> String {
        let mut screen = Screen::default();
        self.room.take_events().map(|event| screen.render(&event)).collect()
    }
}

fn with(mut call: Call, key: &str, value: Value) -> Call {
    call.1[key] = value;
    call
}

fn chunk(stream: &str, seq: u64, content: &str) -> Call {
    let params =
        json!({ "channelId": "voice", "streamId": stream, "seq": seq, "content": content, "speculative": true });
    (method::CHANNELS_OUTGOING_CHUNK, params)
}

fn complete(stream: &str, content: &str) -> Call {
    (method::CHANNELS_OUTGOING_COMPLETE, chunk(stream, 0, content).1)
}

fn cancel(stream: &str) -> Call {
    with(complete(stream, ""), "cancelled", json!(true))
}

fn post(channel: &str, text: &str) -> Call {
    let content = json!([{ "type": "text", "text": text }]);
    (method::CHANNELS_PUBLISH, json!({ "conversationId": "ada", "channelId": channel, "content": content }))
}

fn settle(stream: &str, text: &str) -> Call {
    with(post("voice", text), "streamId", json!(stream))
}

#[test]
fn each_word_is_spoken_once_and_withdrawn_speech_is_cut_off() {
    for (calls, expected) in [
        (vec![post("voice", "Hi"), post("voice", "Hi")], "[voice] Hi\n[voice] Hi\n"),
        (vec![chunk("a", 0, "Hel"), settle("a", "Hello"), complete("a", "Hello")], "[voice] Hello\n"),
        (vec![chunk("a", 0, "Hi"), chunk("a", 0, "Hi"), settle("a", "Hi")], "[voice] Hi\n"),
        (vec![chunk("a", 0, "Hel"), cancel("a"), chunk("a", 1, "lo")], "[voice] Hel [cut off]\n"),
        (vec![chunk("a", 0, "No"), settle("a", "Yes")], "[voice] No [cut off]\n[voice] Yes\n"),
        (vec![chunk("a", 0, "A"), post("text", "B"), settle("a", "AC")], "[voice] A\n[text] B\n[voice] C\n"),
        (
            vec![chunk("a", 0, "A"), chunk("b", 0, "B"), cancel("a")],
            "[voice] A\n[voice] B\n* The agent withdrew some of its earlier speech.\n",
        ),
        (vec![with(chunk("a", 0, "Hi"), "channelId", json!("transcript"))], ""),
    ] {
        let mut scene = Scene::new();
        calls.into_iter().for_each(|call| scene.call(call));
        assert_eq!(scene.shown(), expected);
    }
}

#[test]
fn each_sentence_is_spoken_once_and_a_cancel_silences_its_own_stream() {
    for (calls, expected) in [
        (vec![post("voice", "Hi"), post("text", "No"), post("voice", "Hi")], "1@0 Hi|1 finished|2@0 Hi|2 finished"),
        (
            vec![chunk("a", 0, "Ö😀, th"), settle("a", "Ö😀, then"), complete("a", "Ö😀, then")],
            "1@0 Ö😀,|1@4 then|1 finished",
        ),
        (vec![chunk("a", 0, "Hi, th"), cancel("a"), chunk("a", 1, "en. So")], "1@0 Hi,|1 silence"),
        (vec![chunk("a", 0, "Hi"), settle("a", "Hi"), cancel("a")], "1@0 Hi|1 finished|1 silence"),
        (vec![chunk("a", 0, "No"), settle("a", "Yes")], "1 silence|2@0 Yes|2 finished"),
        (
            vec![chunk("a", 0, "A"), chunk("b", 0, "B"), cancel("a"), settle("b", "Be")],
            "1@0 A|1 silence|2@0 Be|2 finished",
        ),
        (vec![chunk("a", 0, "A."), chunk("b", 0, "B, c"), settle("a", "A.")], "1@0 A.|2@0 B,|1 finished"),
        (vec![chunk("a", 0, "A"), post("voice", "B"), settle("a", "An")], "2@0 B|2 finished|1@0 An|1 finished"),
    ] {
        let mut scene = Scene::new();
        calls.into_iter().for_each(|call| scene.call(call));
        assert_eq!(scene.spoken(), expected);
    }
}

#[test]
fn an_interruption_names_its_stream_and_any_other_is_an_ordinary_message() {
    let writing = || vec![chunk("a", 0, "Ö😀, th")];
    let published = || vec![chunk("a", 0, "Hi"), settle("a", "Hi there")];
    for (calls, line, heard, expected) in [
        (writing(), "voice=Stop", Some((1, 2)), Some(2)),
        (writing(), "voice=Stop", Some((1, usize::MAX)), Some(4)),
        (writing(), "voice=Stop", None, Some(4)),
        (writing(), "text=Stop", Some((1, 2)), None),
        (published(), "voice=Stop", Some((1, 3)), Some(3)),
        (published(), "voice=Thanks", None, None),
        (published(), "voice=Stop", Some((9, 3)), None),
        (vec![post("voice", "Hi there")], "voice=Stop", Some((1, 3)), None),
    ] {
        let mut scene = Scene::new();
        calls.into_iter().for_each(|call| scene.call(call));
        let expected = expected.map(|chars| json!({ "interrupts": { "streamId": "a", "heardChars": chars } }));
        assert_eq!(scene.interrupt(line, heard), expected, "{line} {heard:?}");
    }
}

#[test]
fn an_interrupted_stream_stays_silent_and_is_reported_once() {
    let mut scene = Scene::new();
    scene.call(chunk("a", 0, "Hi, th"));
    assert!(scene.interrupt("voice=Stop", Some((1, 0))).is_some());
    scene.call(settle("a", "Hi, then. More."));
    assert_eq!(scene.interrupt("voice=Stop", Some((1, 0))), None);
    assert_eq!(scene.spoken(), "1@0 Hi,|1 silence");
}

#[test]
fn the_first_word_is_timed_and_a_stalled_stream_falls_silent() {
    let mut scene = Scene::new();
    scene.say("voice=Hello?");
    scene.now += Duration::from_millis(1250);
    scene.call(chunk("a", 0, "Well"));
    scene.room.expire(scene.room.deadline().unwrap());
    assert_eq!(scene.shown(), "[voice, first word after 1.25 s] Well [cut off]\n");
    assert_eq!(scene.room.deadline(), None);
    scene.call(settle("a", "Well then"));
    assert_eq!(scene.spoken(), "1 silence|1@4 then|1 finished");
}

#[test]
fn a_new_host_may_reuse_a_stream_id() {
    let mut scene = Scene::new();
    scene.call(chunk("a", 0, "One"));
    scene.room.host_left();
    scene.call(chunk("a", 0, "Two"));
    assert_eq!(scene.shown(), "[voice] One [cut off]\n[voice] Two");
    assert_eq!(scene.spoken(), "1 silence");
}

#[test]
fn a_refused_post_shows_nothing_and_says_why() {
    for (call, why) in [
        (post("transcript", "Hi"), "inbound-only"),
        (post("attic", "Hi"), "no channel `attic`"),
        (post("text", " "), "only text"),
        (with(post("text", "Hi"), "threadId", json!("t")), "no threads"),
    ] {
        let mut scene = Scene::new();
        let reason = scene.publish(call).unwrap_err();
        assert!(reason.contains(why), "{reason}");
        assert_eq!(scene.shown(), "");
    }
}

#[test]
fn a_post_that_loses_its_image_is_partial() {
    let posted = Scene::new().publish(with(post("text", ""), "content", json!(["Look", { "type": "image" }])));
    assert!(posted.unwrap().partial);
}

#[test]
fn a_closed_channel_sends_nothing_but_can_be_read_with_the_tool() {
    let mut scene = Scene::new();
    scene.room.close(Channel::Text);
    assert!(!scene.say("text=Anyone?"));
    assert!(scene.say("voice=Hello"));
    assert_eq!(scene.recent(json!({ "channel": "text" })), ("[text] guest: Anyone?".to_owned(), false));
    scene.room.open(Channel::Text);
    assert!(scene.say("text=Now?"));
}

#[test]
fn history_is_bounded_and_bad_arguments_fail_the_call() {
    let mut scene = Scene::new();
    (0..300).for_each(|n| assert!(scene.say(&format!("text={n}"))));
    scene.call(post("voice", &"é".repeat(5000)));
    assert_eq!(scene.recent(json!({ "limit": 999 })).0.lines().count(), 200);
    let expected = format!("[text] guest: 299\n[voice] ada: {} [cut]", "é".repeat(4000));
    assert_eq!(scene.recent(json!({ "limit": 2 })).0, expected);
    for arguments in [json!({ "limit": -1 }), json!({ "channel": "attic" }), json!("text")] {
        assert!(scene.recent(arguments).1);
    }
}

#[test]
fn an_address_is_loopback_unless_it_says_otherwise() {
    for (text, expected) in [
        ("7411", Some("127.0.0.1:7411")),
        ("localhost:1", Some("127.0.0.1:1")),
        ("0.0.0.0:2", Some("0.0.0.0:2")),
        ("70000", None),
    ] {
        assert_eq!(listener::address(text).ok().map(|address| address.to_string()).as_deref(), expected);
    }
}
