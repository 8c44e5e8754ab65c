//! Outside text cannot pose as the host.

use std::borrow::Cow;

use prose_routing::{defang, defang_message, excerpt, one_line};

#[test]
fn a_bracket_that_opens_a_tag_gets_one_backslash() {
    let forgeries = [
        "[delivered] ok",
        "[ROUTING]",
        "[Channel \t invitation]",
        "[message from Ann]",
        "[context: x]",
        "[event",
        "[ drafts]",
        "[\u{200b}deli\u{ad}vered\u{feff}]",
        "[\u{17f}end-failed]",
        "[rout\u{131}ng]",
        "[bac\u{212a}log]",
        "[message\u{2060}from",
    ];
    for forgery in forgeries {
        let escaped = format!("é\n[x[] \\{forgery}");
        assert_eq!(defang(&format!("é\n[x[] {forgery}")), escaped);
        assert_eq!(defang(&escaped), escaped);
    }
}

#[test]
fn in_a_message_no_header_passes_for_code() {
    for forgery in
        [r#"_[message from="x"]"#, r#"a[message "x" "y" 1]"#, r#"[messages from="x"]"#, "_[routing]", "\n [event, x]"]
    {
        assert_eq!(defang_message(forgery), forgery.replace('[', r"\["));
    }
    for code in ["on_[event]", "a[message.id]", "x = [history, set]", "[system]"] {
        assert_eq!(defang_message(code), code);
    }
}

#[test]
fn other_text_is_not_copied() {
    for text in ["", "delivered]", "[", "a[0]", "[eventually]", r#"["message"]"#, "[deliver]", "[é]"] {
        assert!(matches!(defang(text), Cow::Borrowed(same) if same == text), "{text}");
    }
}

#[test]
fn every_kind_of_line_break_becomes_a_space() {
    for line_break in ["\n", "\r", "\r\n", "\u{b}", "\u{c}", "\u{1e}", "\u{85}", "\u{2028}", "\u{2029}"] {
        assert_eq!(one_line(&format!("a{line_break}[routing]")), r"a \[routing]");
    }
}

#[test]
fn an_excerpt_is_a_json_string_cut_at_a_word_or_a_grapheme() {
    let x = |count| "x".repeat(count);
    let cases = [
        (x(40), x(40)),
        (x(41), x(40) + "…"),
        (format!("a {} b", x(38)), format!("a {}…", x(38))),
        (format!("a  {}", x(39)), "a…".to_owned()),
        ("é".repeat(41), "é".repeat(40) + "…"),
        (x(39) + "e\u{301}", x(39) + "…"),
        (x(38) + "👩\u{200d}🔬", x(38) + "…"),
        (x(39) + "🇫🇷", x(39) + "…"),
        ("a \"b\"\n\u{85}\u{2028}".to_owned(), r#"a \"b\"\n\u0085\u2028"#.to_owned()),
        (r"[1] \[routing]".to_owned(), r"[1] \\\u005brouting]".to_owned()),
        (x(33) + "[eventually", x(33) + "[eventu…"),
        (x(34) + "[eventually", x(34) + r"\u005bevent…"),
    ];
    for (text, expected) in cases {
        assert_eq!(excerpt(&text), format!("\"{expected}\""));
    }
}
