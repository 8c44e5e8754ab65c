use speculative_publish::{ArgsError, ArgsReader, Chunk, End, Gate, PublishArgs, PublishCall, Sent};

/// The early text and the result.
pub fn read<'a>(fragments: impl IntoIterator<Item = &'a str>) -> (String, Result<PublishArgs, ArgsError>) {
    let mut reader = ArgsReader::new();
    let early = fragments.into_iter().map(|fragment| reader.push(fragment).to_owned()).collect();
    (early, reader.finish())
}

/// Reads `json` whole, split at every position and a character at a time, all of which must agree.
fn read_every_way(json: &str) -> (String, Result<PublishArgs, ArgsError>) {
    let whole = read([json]);
    for (at, _) in json.char_indices() {
        assert_eq!(read([&json[..at], "", &json[at..]]), whole, "{json} split at {at}");
    }
    assert_eq!(read(json.split_inclusive(|_| true)), whole, "{json} by characters");
    whole
}

#[test]
fn a_long_run_of_plain_text_ends_at_the_right_byte() {
    let tail = "é".repeat(40);
    for run in (0..140).map(|length| "x".repeat(length)) {
        let (early, args) = read([&*format!(r#"{{"content":"{run}\n{run}","other":"{tail}"}}"#)]);
        assert_eq!((&early, args.unwrap().text.as_ref()), (&format!("{run}\n{run}"), Some(&early)));
        let error = read([&*format!("{{\"content\":\"{run}\u{1f}{tail}\"}}")]).1.unwrap_err();
        assert!(matches!(error, ArgsError::Syntax { offset, .. } if offset == 12 + run.len()), "{error}");
    }
}

#[test]
fn strings_decode_the_same_at_every_split() {
    for (written, text) in [
        ("", ""),
        ("plain text that is longer than a few words", "plain text that is longer than a few words"),
        (r#"\n\"\\\/\b\f\r\t"#, "\n\"\\/\u{8}\u{c}\r\t"),
        (r"caf\u00e9 \u4E16\u0000", "café 世\0"),
        ("é世😀\u{7f}\u{2028}", "é世😀\u{7f}\u{2028}"),
        (r"a\ud83d\ude00b\uDBFF\uDFFF", "a😀b\u{10FFFF}"),
        (r"\ud83d", "\u{FFFD}"),
        (r"\ude00", "\u{FFFD}"),
        (r"\ud83dx\ude00", "\u{FFFD}x\u{FFFD}"),
        (r"\ud83d\n\ud83d\u0041", "\u{FFFD}\n\u{FFFD}A"),
        (r"\ud83d\ud83d\ude00", "\u{FFFD}😀"),
        (r"\\u0041", r"\u0041"),
    ] {
        let (early, args) = read_every_way(&format!(r#"{{"content":"{written}","channelId":"{written}"}}"#));
        assert_eq!(early, text);
        assert_eq!(args, Ok(PublishArgs { channel_id: Some(text.into()), server_id: None, text: Some(text.into()) }));
    }
}

#[test]
fn the_first_text_streams_and_the_last_content_else_text_is_published() {
    for (json, early, text) in [
        ("", "", None),
        (" {\t}\r\n", "", None),
        (r#"{"text":"t"}"#, "t", Some("t")),
        (r#"{"text":"t","content":"c"}"#, "t", Some("c")),
        (r#"{"content":"c","text":"t"}"#, "c", Some("c")),
        (r#"{"content":"","text":"t"}"#, "", Some("")),
        (r#"{"content":null,"text":"t"}"#, "t", Some("t")),
        (r#"{"content":"1","content":"2"}"#, "1", Some("2")),
        (r#"{"content":"1","content":null}"#, "1", None),
        (r#"{"content":["x"],"content":"2"}"#, "2", Some("2")),
        (r#"{"c\u006fntent":"c"}"#, "c", Some("c")),
        (r#"{"contents":"x","Content":"x","other":"content"}"#, "", None),
        (r#"{"a":{"content":"x"},"b":["content",{"text":1}],"content":"c"}"#, "c", Some("c")),
        (r#"{"a":[0,-0,10.25,1e999,-1.5E-3,2e+1,true,false,null,[],{}],"text" : "t" }"#, "t", Some("t")),
    ] {
        let args = PublishArgs { text: text.map(Into::into), ..PublishArgs::default() };
        assert_eq!(read_every_way(json), (early.into(), Ok(args)), "{json}");
    }
}

#[test]
fn the_last_selector_wins_and_null_is_absent() {
    let json = r#"{"channelId":1,"serverId":"s","content":"x","channelId":"b","serverId":null,"m":{"serverId":"n"}}"#;
    let args = PublishArgs { channel_id: Some("b".into()), server_id: None, text: Some("x".into()) };
    assert_eq!(read_every_way(json).1, Ok(args));
}

#[test]
fn invalid_json_is_refused() {
    let values = [
        "tru",
        "nul1",
        "True",
        "truee",
        "01",
        "-",
        "+1",
        "1.",
        ".5",
        "1e",
        "1e+",
        "1.e1",
        "0x1",
        "NaN",
        "1 2",
        "[1,]",
        "[,1]",
        "[1}",
        "{]",
        "{1:2}",
        r#"{"a"}"#,
        r#"{"a":}"#,
        "'a'",
        "\"a\nb\"",
        "\"a long line\u{1f}and more\"",
        r#""\x""#,
        r#""\é""#,
        r#""\u12g4""#,
        r#""\u+123""#,
        r#""\u12""#,
        "é",
        "",
    ];
    let documents =
        [" ", "[]", "null", "1", r#""a""#, r#"{"a":1,}"#, "{,}", "{}{}", "{}}", "{\u{a0}}", "{\u{c}}", "\u{feff}{}"];
    for json in values.map(|value| format!(r#"{{"a":{value}}}"#)).into_iter().chain(documents.map(Into::into)) {
        assert!(read_every_way(&json).1.is_err_and(|error| error.is_invalid_json()), "{json}");
    }
}

#[test]
fn a_call_cut_anywhere_is_unfinished() {
    let json = r#"{"a":[1.5,true],"content":"x\u00e9\n"}"#;
    for at in 1..json.len() {
        assert_eq!(read([&json[..at]]).1, Err(ArgsError::Unfinished));
    }
}

#[test]
fn nesting_stops_at_127_levels() {
    let nested = |depth: usize| format!(r#"{{"a":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
    assert!(read_every_way(&nested(127)).1.is_ok());
    assert!(read_every_way(&nested(128)).1.is_err_and(|error| error.is_invalid_json()));
}

#[test]
fn errors_tell_the_model_what_to_fix() {
    for (json, invalid, message) in [
        (r#"{"channelId":7}"#, false, "`channelId` must be a string, not a number."),
        (r#"{"serverId":["a"]}"#, false, "`serverId` must be a string, not an array."),
        (r#"{"content":{"text":"a"}}"#, false, "`content` must be a string, not an object."),
        (r#"{"content":"a","text":false}"#, false, "`text` must be a string, not a boolean."),
        (
            r#"{"text":7;"#,
            true,
            "The arguments are not a valid JSON object: expected `,` or `}` at byte 9. Write the call again.",
        ),
    ] {
        let error = read_every_way(json).1.unwrap_err();
        assert_eq!((error.is_invalid_json(), error.to_string().as_str()), (invalid, message));
    }
}

#[test]
fn a_warm_call_allocates_only_to_double_its_buffers() {
    struct Count(usize);
    impl Gate for Count {
        type Recipient = ();
        fn recipient(&mut self, _: &str, _: &str) -> Option<()> {
            Some(())
        }
        fn stream_id(&mut self, _: &(), call_id: &str) -> String {
            call_id.to_owned()
        }
        fn chunk(&mut self, _: &(), _: Chunk<'_>) -> Sent {
            self.0 += 1;
            Sent::Yes
        }
        fn end(&mut self, _: &(), _: &str, _: End<'_>) {}
    }

    let (mut call, mut chunks) = (PublishCall::new("c"), Count(0));
    call.push(r#"{"channelId":"a","serverId":"b","content":""#, &mut chunks);
    let mut write = || {
        for fragment in [r"é\n \ud8", r"3d\ude00 ok"].iter().cycle().take(10_000) {
            call.push(fragment, &mut chunks);
        }
    };
    write();
    // The text doubles, so the reader's buffer and the stream's each grow once at most.
    assert!(allocation_counter::measure(write).count_total <= 2);
    assert_eq!(chunks.0, 20_000);
}
