use std::io::{BufRead, BufReader, Write};

use crate::support::{BINARY, Finished, Folder};

fn probe(args: &[&str], env: &[(&str, &str)]) -> Finished {
    Folder::new("").start(&[&["probe"], args].concat(), env).finish()
}

#[test]
fn the_room_has_three_kinds_of_channel_and_no_departures() {
    let run = probe(&[BINARY, "room"], &[]);
    assert_eq!(run.code, Some(0), "{run:?}");
    for expected in
        ["(MCPL 0.5)", "\n  channels.publish\n", "takes early speech", "inbound only", "specification\n  none\n"]
    {
        assert!(run.stdout.contains(expected), "no {expected:?} in {}", run.stdout);
    }
}

/// Logs to its output, echoes its token, knows no policy exchange, and registers a bare channel and a nameless one.
const OLD_SERVER: &str = r#"
    answer() { read -r line; id=$(echo "$line" | sed 's/.*"id":\([0-9]*\).*/\1/'); echo "{\"id\":$id,$1}"; }
    echo "starting"
    answer '"result":{"protocolVersion":"2024-11-05","serverInfo":{"name":"old\u001b[2J","version":"'"$2"'"},
        "capabilities":{"experimental":{"mcpl":{"version":"0.4","channels":true,"inferenceRequest":true}}}}' | tr -d '\n'
    echo; read -r initialized
    echo '{"id":"r","method":"channels/register","params":{"channels":[{"id":"bare"},{}]}}'
    answer '"error":{"code":-32601,"message":"unknown"}'
    cat >/dev/null"#;

#[test]
fn an_old_server_is_told_each_departure() {
    let run = probe(&["--wait", "0", "sh", "-c", OLD_SERVER, "-", "--token", "hunter22"], &[]);
    for expected in [
        "in legacy mode",
        "inferenceRequest: off unless a recipe names it",
        "channels.streaming: never granted in legacy mode",
        "it writes lines that are not JSON-RPC",
        "it sent channels/register before answering the policy",
        "its channel \"bare\" has no valid type or direction",
        "its channel \"\" was refused",
    ] {
        assert!(run.stdout.contains(expected), "no {expected:?} in {}{}", run.stdout, run.stderr);
    }
    assert!(!run.stdout.contains("hunter22") && !run.stdout.contains('\x1b'), "{run:?}");
}

#[test]
fn a_command_that_is_no_server_fails_with_advice() {
    for (command, expected) in [("./absent", "Check the command"), ("true", "Check that")] {
        let run = probe(&[command], &[]);
        assert!(run.code == Some(1) && run.stdout.is_empty() && run.stderr.contains(expected), "{run:?}");
    }
}

#[test]
fn a_token_reaches_the_server_and_never_the_output() {
    for (flags, query, variable, sent) in [
        (&[][..], "?token=hunter22", "", "?token=hunter22"),
        (&[], "", "hunter22", "?token=hunter22"),
        (&["--bearer"], "", "hunter22", "Bearer hunter22"),
    ] {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("ws://{}/mcpl{query}", listener.local_addr().unwrap());
        let server = std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            let head: String =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            stream.write_all(b"HTTP/1.1 401 hunter22\r\ncontent-length: 8\r\n\r\nhunter22").unwrap();
            head
        });
        let run = probe(&[flags, &[&url]].concat(), &[("MCPL_TOKEN", variable), ("RUST_LOG", "trace")]);
        assert!(server.join().unwrap().contains(sent));
        assert!(run.code == Some(1) && !format!("{run:?}").contains("hunter22"), "{run:?}");
    }
}
