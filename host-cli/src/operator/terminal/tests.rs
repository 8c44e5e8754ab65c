use agent_core::{Cause, OpenedBy, Reason, Source};
use futures_util::FutureExt;

use super::output::{BACKLOG_LIMIT, Screen};
use super::wrap::Wrapper;
use super::*;

fn terminal(streams: bool) -> (Terminal, Screen) {
    let (output, screen) = output::queue();
    (Terminal { output, streamed: streams.then(Mutex::default) }, screen)
}

fn turn(opener: &str) -> TurnContext {
    let source = Source::Module { name: opener.into() };
    let opened_by = OpenedBy::new(Cause::new(Reason::Message, source, jiff::Timestamp::UNIX_EPOCH));
    TurnContext { turn_id: "turn".into(), opened_by }
}

fn shown(screen: &mut Screen) -> Vec<String> {
    let prints = std::iter::from_fn(|| screen.next().now_or_never().flatten());
    prints.filter(|(print, _)| *print != Print::EndOfWords).map(|(_, text)| text).collect()
}

/// Streams a response, offers its pieces, and returns how many of them got a place.
fn respond(terminal: &Terminal, opener: &str, fragments: &[&str], pieces: &[&str]) -> usize {
    let turn = turn(opener);
    for fragment in fragments {
        terminal.on_writing("agent", Writing::Text(fragment), &turn);
    }
    terminal.on_writing("agent", if pieces.is_empty() { Writing::Discarded } else { Writing::Finished }, &turn);
    pieces.iter().filter_map(|piece| terminal.on_speech_routed("agent", piece, true, &turn)).count()
}

#[test]
fn each_piece_is_shown_once() {
    type Texts = &'static [&'static str];
    let cases: [(bool, Texts, Texts, Texts); 7] = [
        (true, &[" Hel", "lo.\n"], &["Hello."], &[" Hel", "lo.\n"]),
        (true, &["One.", "Two."], &["One.", "Two."], &["One.", "Two."]),
        (true, &["One.", "Two."], &["One.\nTwo."], &["One.", "Two."]),
        (true, &["Yes."], &["Yes.", "Yes."], &["Yes.", "Yes."]),
        (true, &["Half a"], &[], &["Half a", "[the reply above was discarded]"]),
        (false, &["Hel", "lo."], &["Hello."], &["Hello."]),
        (false, &["Half a"], &[], &[]),
    ];
    for (streams, fragments, pieces, expected) in cases {
        let (terminal, mut screen) = terminal(streams);
        assert_eq!(respond(&terminal, NAME, fragments, pieces), pieces.len());
        assert_eq!(shown(&mut screen), expected);
    }
}

#[test]
fn of_two_agents_that_write_at_once_one_streams_and_each_reply_is_shown_once() {
    let (terminal, mut screen) = terminal(true);
    for (agent, text) in [("ada", "Check"), ("bob", "Hel"), ("ada", "ing.")] {
        terminal.show_writing(agent, Writing::Text(text));
    }
    terminal.show_writing("ada", Writing::Finished);
    terminal.show_writing("bob", Writing::Text("lo."));
    terminal.show_writing("eve", Writing::Text("Hi."));
    terminal.show_writing("bob", Writing::Finished);
    assert!(terminal.show_reply("bob", "Hello.") && terminal.show_reply("ada", "Checking."));
    assert_eq!(shown(&mut screen), ["Check", "ing.", "Hi.", "Hello."]);
}

#[test]
fn a_turn_that_something_else_opened_is_neither_shown_nor_claimed() {
    let (terminal, mut screen) = terminal(true);
    assert_eq!(respond(&terminal, "console", &["Private."], &["Private."]), 0);
    assert!(shown(&mut screen).is_empty());
}

#[test]
fn a_failed_screen_is_no_place() {
    let (terminal, screen) = terminal(true);
    terminal.on_writing("agent", Writing::Text("Hello."), &turn(NAME));
    drop(screen);
    assert_eq!(terminal.on_speech_routed("agent", "Hello.", true, &turn(NAME)), None);
}

#[test]
fn a_screen_that_nobody_reads_is_no_place_until_it_catches_up() {
    let (terminal, mut screen) = terminal(false);
    assert_eq!(respond(&terminal, NAME, &[], &[&"x".repeat(BACKLOG_LIMIT), "Declined."]), 1);
    assert_eq!(shown(&mut screen).len(), 1);
    assert_eq!(respond(&terminal, NAME, &[], &["Taken."]), 1);
}

#[test]
fn rows_stay_narrower_than_the_screen_wherever_the_text_is_split() {
    for (text, expected) in [
        ("one two three four", "one two\nthree\nfour\n"),
        ("a\n\n  b\tc\n", "a\n\n  b    c\n"),
        ("abcdefghijklmnop q", "abcdefghi\njklmnop q\n"),
        ("你好世界你好", "你好世界\n你好\n"),
        ("            a", "a\n"),
    ] {
        for (split, _) in text.char_indices() {
            let mut wrapper = Wrapper::default();
            let (head, tail) = text.split_at(split);
            assert_eq!(wrapper.words(head, 10) + &wrapper.words(tail, 10) + &wrapper.finish(10), expected);
        }
    }
}

#[test]
fn a_log_line_gets_a_row_of_its_own_in_the_middle_of_a_reply() {
    let mut wrapper = Wrapper::default();
    let screen = wrapper.words("one tw", 80) + &wrapper.line("log") + &wrapper.words("o", 80) + &wrapper.finish(80);
    assert_eq!(screen, "one\nlog\ntwo\n");
}

#[test]
fn each_line_of_a_pipe_is_a_message() {
    let input = [b"\xef\xbb\xbfone\r\n\n \t\r\ncaf\xe9\n".as_slice(), &vec![b'x'; 2 << 20], b"\n  last"].concat();
    let (sender, mut receiver) = mpsc::channel(8);
    pipe::read(input.as_slice(), &sender).unwrap();
    let messages: Vec<_> = std::iter::from_fn(|| receiver.try_recv().ok()).collect();
    assert_eq!(messages, ["one", "caf\u{fffd}", "  last"]);
}
