use mcpl_transport::Secrets;
use serde_json::json;
use serde_json::value::RawValue;

fn scrub_json(secret: &str, json: &str) -> String {
    Secrets::from_iter([secret]).scrub_json(&RawValue::from_string(json.to_owned()).unwrap()).get().to_owned()
}

#[test]
fn a_secret_is_hidden_however_it_is_quoted() {
    let secret = "it's\"a\\secret\u{1}";
    let secrets = Secrets::from_iter([secret]);
    let debugged = format!("{secret:?}");
    assert_eq!(secrets.scrub(secret), "[secret]");
    assert_eq!(secrets.scrub(&json!(secret).to_string()), r#""[secret]""#);
    assert_eq!(secrets.scrub(&debugged), r#""[secret]""#);
    assert_eq!(secrets.scrub(&json!(debugged).to_string()), r#""\"[secret]\"""#);
}

#[test]
fn each_line_of_a_secret_is_hidden_unless_it_is_very_short() {
    let secrets = Secrets::from_iter(["{\n  first-line\n}"]);
    assert_eq!(secrets.scrub("{ first-line }"), "{ [secret] }");
}

#[test]
fn secrets_that_overlap_leave_nothing_of_either() {
    let secrets = Secrets::from_iter(["abcd", "cdef", "bc", ""]);
    assert_eq!(secrets.scrub("<abcdef> <bc>"), "<[secret]> <[secret]>");
}

#[test]
fn a_stand_in_is_not_scrubbed_again() {
    assert_eq!(Secrets::from_iter(["hunter2", "secret"]).scrub("hunter2"), "[secret]");
}

#[test]
fn a_name_stands_in_for_its_value_whichever_was_added_first() {
    let mut secrets = Secrets::from_iter(["first-unnamed"]);
    secrets.add_as("first-unnamed", "${NAME}");
    secrets.add_as("first-by-name", "${NAME}");
    secrets.add("first-by-name");
    assert_eq!(secrets.scrub("first-unnamed first-by-name"), "${NAME} ${NAME}");
}

#[test]
fn json_loses_its_secrets_and_keeps_everything_else_as_written() {
    assert_eq!(
        scrub_json("é/key", r#"{"z": "bad \u00e9\/key", "é/key": [1.50, -2e3, "\u00e9", true]}"#),
        r#"{"z": "bad [secret]", "[secret]": [1.50, -2e3, "\u00e9", true]}"#
    );
    assert_eq!(scrub_json("123456", r#"{"pin":123456,"n":7}"#), r#"{"pin":"[secret]","n":7}"#);
    assert_eq!(scrub_json("true", r#"[true,"true"]"#), r#"[true,"[secret]"]"#);
    assert_eq!(scrub_json(r#"","#, r#"["a","b"]"#), r#"["a","b"]"#);
    assert!(!scrub_json("hunter2", r#"["\ud800 hunter2"]"#).contains("hunter2"));
}

#[test]
fn a_parsed_value_loses_its_secrets() {
    let scrubbed = Secrets::from_iter(["123456"]).scrub_value(json!({"123456": [123456, "pin 123456", 7]}));
    assert_eq!(scrubbed, json!({"[secret]": ["[secret]", "pin [secret]", 7]}));
}
