//! Text that is not for people stays out of speech.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use prose_routing::SpeechFilter;

const REASONING: &[(&str, &str)] = &[
    ("<think>\nThe guest seems slow.\n</think>\n\nIt is four.", "It is four."),
    ("<think></think><think>again</think> Hi", "Hi"),
    ("One.<thinking>a < b, </think></thinking>\nTwo.", "One.\nTwo."),
    ("Sure. <think>and never closed", "Sure. "),
    ("<think>cut in the closer</thi", ""),
    ("<think>a ` or a ``` in here opens no code</think>Hi<think>x</think>", "Hi"),
    ("</think>\n\nThe template opened the block.", "The template opened the block."),
    ("[THINK]hm[/THINK]Oui.", "Oui."),
    ("◁think▷嗯◁/think▷好。", "好。"),
    ("<|channel>thought\nhm<channel|>Yes.", "Yes."),
    ("<|START_THINKING|>hm<|END_THINKING|><|START_RESPONSE|>Yes.<|END_RESPONSE|>", "Yes."),
    ("<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>Yes.<|return|>", "Yes."),
    ("<think>x</think>\n>>#ops Deployed.", ">>#ops Deployed."),
];

const TOOL_CALLS: &[(&str, &str)] = &[
    ("Let me look.\n<tool_call>\n{\"name\": \"f\", \"arguments\": {}}\n</tool_call>\nDone.", "Let me look.\nDone."),
    ("<function=f>\n<parameter=q>x</parameter>\n</function>\n</tool_call>", ""),
    ("<function_calls><invoke name=\"f\"></invoke></function_calls>Done.", "Done."),
    ("<|python_tag|>search.call(query=\"x\")", ""),
    ("One moment.[TOOL_CALLS]f[ARGS]{\"q\": 1}", "One moment."),
    ("<|tool_call>call:f{q:1}<tool_call|>", ""),
    ("<|tool_call|>[{\"name\": \"f\"}]", ""),
    ("好<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f<｜tool▁call▁end｜><｜tool▁calls▁end｜>。", "好。"),
    ("<｜DSML｜tool_calls>\n<｜DSML｜invoke name=\"f\"></｜DSML｜invoke>\n</｜DSML｜tool_calls>", ""),
    ("<|tool_calls_section_begin|><|tool_call_begin|>f:0<|tool_call_end|><|tool_calls_section_end|>Ok", "Ok"),
    ("<|start|>assistant<|channel|>commentary to=functions.f json<|message|>{}<|call|>", ""),
    ("<|start|>assistant to=functions.f<|channel|>commentary json<|message|>{}<|call|>", ""),
    ("{\"name\": \"mcpl--chat--find\", \"parameters\": {\"q\": [\"}\\\"}\"]}}\nFound it.", "Found it."),
    ("Wait.\n{\n  \"name\":\"f\",\n  \"arguments\": {\"q\": ", "Wait.\n"),
];

const ECHOES: &[(&str, &str)] = &[
    ("Hello.\n[delivered] Posted to #general (chat:general).", "Hello.\n"),
    ("[routing] Plain speech goes to #ops.\r\n[timer]\n[Channel invitation] Ann wrote.\nHello.", "Hello."),
    ("[message from=\"ada\" in=\"#a]b\" at=\"12:00\"]\nHello.", "Hello."),
    ("[event serverId=\"chat\"] Hello.", "Hello."),
    ("[message \"ada\" \"#a]b\" 7]\nHello.", "Hello."),
    ("[message from=\"never closed\nHello.", "Hello."),
    ("<think>x</think>[delivered] Posted.", ""),
    ("NO_REPLY", ""),
    ("NO_REPLY. \r\n", ""),
    ("<think>Nothing to add.</think>\n\nNO_REPLY", ""),
    ("Good night.\nNO_REPLY", "Good night.\n"),
];

const AFTER_CODE: &[(&str, &str)] = &[
    ("`a`<think>x</think>b", "`a`b"),
    ("``a ` b``<think>x</think>", "``a ` b``"),
    ("it`s late\n<think>x</think>Bye", "it`s late\nBye"),
    ("```\n<think>\n```\n<think>x</think>Bye", "```\n<think>\n```\nBye"),
    ("```<think>``` <think>x</think>", "```<think>``` "),
    ("See ```js\nf()```\nNO_REPLY", "See ```js\nf()```\n"),
    ("~~old~~ ~~~ <think>x</think>", "~~old~~ ~~~ "),
];

const UNCHANGED: &[&str] = &[
    "",
    "  \n\tHéllo, 世界 👩‍🚀\r\n\n",
    "1 < 2, <b>bold</b>, <@42>, <thinker>, a[0], <|x|>",
    "It ends in <thi",
    "No. NO_REPLY is the word.\nNO_REPLY means silence.\nNO_REPLYING\nNO",
    "The notice [delivered] means that it arrived.",
    "[history](https://example.com) is a link.\n[History] Rome fell.\n[event] Party at five.",
    "[message me](https://example.com)\n[1] A note.\n[deliver",
    "{\"name\": \"Ada\", \"age\": 36}\n{\"name\": \"Ada Lovelace\", \"arguments\": 3}",
    "Models write `<think>` first, and ``a ` <tool_call>`` later.",
    "`NO_REPLY`",
    "```xml\n<think>x</think>\n[delivered] Posted.\nNO_REPLY\n```",
    "1. Like this:\n   ```\n   print(\"```\")\n   <tool_call>\n   ```",
    "````\n```\n<think>\n```\n<think>\n````",
    "~~~\n```\n<think>\n~~~",
    "```\nnever closed <think>",
];

fn filtered<'a>(fragments: impl IntoIterator<Item = &'a str>) -> String {
    let mut filter = SpeechFilter::default();
    let speech: String = fragments.into_iter().map(|fragment| filter.push(fragment)).collect();
    speech + &filter.finish()
}

fn characters(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(|_| true)
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for &(text, speech) in cases {
        assert_eq!(filtered([text]), speech, "{text:?}");
        assert_eq!(filtered(characters(text)), speech, "{text:?}, a character at a time");
    }
}

#[test]
fn reasoning_is_removed() {
    check(REASONING);
}

#[test]
fn tool_calls_written_as_text_are_removed() {
    check(TOOL_CALLS);
}

#[test]
fn the_hosts_own_words_and_a_lone_no_reply_are_removed() {
    check(ECHOES);
}

#[test]
fn markup_after_code_is_removed() {
    check(AFTER_CODE);
}

#[test]
fn ordinary_text_and_quoted_markup_pass_unchanged() {
    check(&Vec::from_iter(UNCHANGED.iter().map(|&text| (text, text))));
}

#[test]
fn only_a_possible_opening_is_held_back() {
    for (text, held) in [
        ("Hello there. ", ""),
        ("a <", "<"),
        ("a <b", ""),
        ("a <tool_c", "<tool_c"),
        ("a [", "["),
        ("a [d", ""),
        ("a\n[d", "[d"),
        ("[history]", "[history]"),
        ("[history](", ""),
        ("N", "N"),
        ("No", ""),
        ("a N", ""),
        ("{\"n", "{\"n"),
        ("{\"a", ""),
        ("``", ""),
        ("`<", ""),
    ] {
        assert_eq!(SpeechFilter::default().push(text) + held, text);
    }
}

/// The filter reads again only what it holds back, so this bound is what keeps its time linear.
#[test]
fn an_opening_that_drags_on_is_let_go() {
    for (opening, filler) in [("NO_REPLY", " "), ("{", "\n"), ("{\"name\":\"", "a"), ("[message ", "a"), ("", "<")] {
        let text = opening.to_owned() + &filler.repeat(1000);
        let mut filter = SpeechFilter::default();
        let spoken: String = characters(&text).map(|character| filter.push(character)).collect();
        assert!(text.starts_with(&spoken) && spoken.len() + 1 >= text.len(), "{opening}");
    }
}

#[test]
fn a_finished_filter_starts_afresh() {
    let mut filter = SpeechFilter::default();
    for unclosed in ["<think>", "```\n"] {
        filter.push(unclosed);
        filter.finish();
        assert_eq!(filter.push("[timer] Due.\nHello."), "Hello.");
    }
}

/// Slices of the tables' texts, so that openings come whole, cut short and run together.
fn near_markup() -> impl Strategy<Value = String> {
    let changed = [REASONING, TOOL_CALLS, ECHOES, AFTER_CODE].concat().into_iter().map(|(text, _)| text);
    let texts = prop::sample::select(Vec::from_iter(changed.chain(UNCHANGED.iter().copied())));
    let slice = (texts, prop_oneof![Just(0), 0..20_usize], 0..120_usize)
        .prop_map(|(text, start, length)| text.chars().skip(start).take(length).collect::<String>());
    prop::collection::vec(slice, 0..6).prop_map(|slices| slices.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_result_does_not_depend_on_how_the_text_is_split(
        text in near_markup(),
        cuts in prop::collection::vec(prop::bool::weighted(0.3), 1..40),
    ) {
        let mut cuts = cuts.into_iter().cycle();
        let fragments = text.split_inclusive(|_| cuts.next() == Some(true));
        let whole = filtered([text.as_str()]);
        prop_assert_eq!(&filtered(fragments), &whole);
        prop_assert_eq!(&filtered(characters(&text)), &whole);
    }

    #[test]
    fn text_with_no_opening_passes_byte_for_byte(text in "[a-eNO <>\\[\\]{}|/`~\"\\\\\n\r\té世]{0,80}") {
        prop_assert_eq!(filtered(characters(&text)), text);
    }
}
