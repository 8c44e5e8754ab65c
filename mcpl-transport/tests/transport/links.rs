//! Real child processes and loopback sockets, so the clock runs.

use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::StreamExt;
use mcpl_proto::{Implementation, Manifest};
use mcpl_transport::{Connection, Endpoint, Event, Link, Reconnect, Server, ServerEvent, ServerSpec, Token};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, unix::pipe};
use tokio::time::{Duration, timeout};
use tokio_tungstenite::tungstenite::protocol::CloseFrame;

const PATIENCE: Duration = Duration::from_secs(30);
/// Answers `initialize` with `$NAME` as the server's name.
const GREET: &str =
    r#"read line; echo '{"id":1,"result":{"protocolVersion":"2024-11-05","serverInfo":{"name":"'"$NAME"'"}}}'"#;

fn connect(endpoint: Endpoint) -> Connection {
    let reconnect = Some(Reconnect { interval: Duration::ZERO, max_interval: Duration::ZERO });
    Connection::new(ServerSpec { reconnect, ..ServerSpec::new("test", endpoint) })
}

async fn failure(connection: &mut Connection) -> String {
    loop {
        if let Event::Disconnected { error, .. } = timeout(PATIENCE, connection.next()).await.unwrap().unwrap() {
            return error;
        }
    }
}

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("ws://{}/mcpl?room=1", listener.local_addr().unwrap());
    (listener, url)
}

#[tokio::test]
async fn a_child_sees_only_its_own_variables_and_the_allow_list() {
    for (inherit_env, expected) in [(false, "mine,path,"), (true, "mine,path,mcpl-transport")] {
        let script = format!("head -c 300000 /dev/zero >&2; NAME=$OWN,${{PATH:+path}},$CARGO_PKG_NAME; {GREET}");
        let env = [("OWN".to_owned(), "mine".to_owned())].into();
        let mut connection = connect(Endpoint::Command {
            program: "sh".into(),
            args: vec!["-c".into(), script],
            cwd: None,
            env,
            inherit_env,
        });
        let Some(Event::Connected { server, .. }) = connection.next().await else { panic!("not connected") };
        assert_eq!(server.name, expected);
    }
}

#[tokio::test]
async fn a_child_that_cannot_start_or_exits_is_explained() {
    let error = failure(&mut connect(Endpoint::command("./no-such-server", [""; 0]))).await;
    assert!(error.contains("no-such-server") && error.contains("Check the command"), "{error}");
    // The background process would keep the output open.
    let error = failure(&mut connect(Endpoint::command("sh", ["-c", "sleep 100 & exit 3"]))).await;
    assert!(error.contains("exit status: 3"), "{error}");
}

#[tokio::test]
async fn closing_or_dropping_ends_a_stubborn_child_and_its_descendants() {
    for is_closed in [true, false] {
        // The pipe ends only when every process that holds it has.
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("alive");
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        let mut alive = pipe::OpenOptions::new().open_receiver(&path).unwrap();
        let script = format!("trap '' TERM; exec 3>'{}'; sleep 100 & {GREET}; wait", path.display());
        let mut connection = connect(Endpoint::command("sh", ["-c", &script]));
        assert!(matches!(connection.next().await, Some(Event::Connected { .. })));
        let kept = if is_closed {
            connection.close().await;
            Some(connection)
        } else {
            drop(connection);
            None
        };
        assert_eq!(timeout(PATIENCE, alive.read(&mut [0])).await.unwrap().unwrap(), 0);
        drop(kept);
    }
}

#[tokio::test]
async fn a_child_that_stops_answering_is_started_again() {
    let endpoint = Endpoint::command("sh", ["-c", &format!("NAME=$$; {GREET}; kill -STOP $$")]);
    let mut connection = Connection::new(ServerSpec {
        reconnect: Some(Reconnect { interval: Duration::ZERO, max_interval: Duration::ZERO }),
        ping_interval: Some(Duration::from_millis(10)),
        request_timeout: Duration::ZERO,
        ..ServerSpec::new("test", endpoint)
    });
    let Some(Event::Connected { server: first, .. }) = connection.next().await else { panic!("not connected") };
    let error = failure(&mut connection).await;
    assert!(error.contains("did not answer a ping"), "{error}");
    let Some(Event::Connected { server: second, .. }) = connection.next().await else { panic!("not connected") };
    assert_ne!(first.name, second.name, "each names itself by its process id");
}

#[tokio::test]
async fn a_host_and_a_server_talk_over_a_websocket_from_spawned_tasks() {
    let (listener, url) = listen().await;
    let server = tokio::spawn(async move {
        let link = Link::accept_websocket(listener.accept().await.unwrap().0).await.unwrap();
        let mut server =
            Server::new(link, Implementation::default(), Manifest::new(json!({ "channels": true }), false));
        let mut heard = Vec::new();
        while let Some(event) = server.next().await {
            if let ServerEvent::Call { method, params, responder } = event {
                heard.push(method);
                responder.ok(&params);
            }
        }
        server.close().await;
        heard
    });
    let host = tokio::spawn(async move {
        let mut connection = connect(Endpoint::url(url));
        let Some(Event::Connected { peer, .. }) = connection.next().await else { panic!("not connected") };
        let pull = async { while connection.next().await.is_some() {} };
        tokio::select! {
            answer = peer.request("echo", &[1, 2], PATIENCE) => assert_eq!(answer.unwrap().get(), "[1,2]"),
            () = pull => panic!("gave up"),
        }
        peer.notify_now("last", &());
        connection.close().await;
    });
    host.await.unwrap();
    assert_eq!(server.await.unwrap(), ["echo", "last"]);
}

#[tokio::test]
async fn a_token_is_read_before_each_dial_and_never_shown() {
    for (bearer, expected) in
        [(false, "GET /mcpl?room=1&token=s3cret%26{} "), (true, "authorization: Bearer s3cret&{}")]
    {
        let ((listener, url), reads) = (listen().await, AtomicU32::new(0));
        let token = Some(Token::from_fn(move || format!("s3cret&{}", reads.fetch_add(1, Ordering::Relaxed))));
        let endpoint = Endpoint::Url { url, token, bearer };
        assert!(!format!("{endpoint:?}").contains("s3cret"));
        let mut connection = connect(endpoint);
        for attempt in ["0", "1"] {
            let refuse = async {
                let (mut stream, mut head) = (BufReader::new(listener.accept().await.unwrap().0), String::new());
                while stream.read_line(&mut head).await.unwrap() > 2 {}
                stream.write_all(b"HTTP/1.1 401 Unauthorized\r\n\r\n").await.unwrap();
                head
            };
            let (head, error) = tokio::join!(refuse, failure(&mut connection));
            assert!(head.contains(&expected.replace("{}", attempt)) && head.matches("s3cret").count() == 1, "{head}");
            assert!(error.contains("refused the token") && !error.contains("s3cret"), "{error}");
        }
    }
}

#[tokio::test]
async fn an_expired_token_and_an_oversized_message_are_named() {
    for expected in ["expired", "32 MiB"] {
        let (listener, url) = listen().await;
        tokio::spawn(async move {
            let mut socket = tokio_tungstenite::accept_async(listener.accept().await.unwrap().0).await.unwrap();
            if expected == "expired" {
                socket.close(Some(CloseFrame { code: 4001.into(), reason: "".into() })).await.unwrap();
            } else {
                let header_of_a_64_mib_message = [0x81, 127, 0, 0, 0, 0, 4, 0, 0, 0];
                socket.get_mut().write_all(&header_of_a_64_mib_message).await.unwrap();
            }
            while let Some(Ok(_)) = socket.next().await {}
        });
        let error = failure(&mut connect(Endpoint::url(url))).await;
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn an_mcpl_address_is_dialled_with_tls() {
    let (listener, url) = listen().await;
    let mut connection = connect(Endpoint::url(url.replacen("ws", "mcpl", 1)));
    let first_byte = async { listener.accept().await.unwrap().0.read_u8().await.unwrap() };
    let (first_byte, error) = tokio::join!(first_byte, failure(&mut connection));
    assert_eq!(first_byte, 22, "a TLS handshake record");
    assert!(error.starts_with("cannot connect"), "{error}");
    assert!(rustls::crypto::CryptoProvider::get_default().is_none(), "dialling set a default for the whole process");
}

#[tokio::test]
async fn a_bad_address_is_final_and_not_repeated_in_the_error() {
    let (_listener, url) = listen().await;
    for url in
        [url.replacen("ws", "http", 1), url.replacen("ws://", "ws://me:room@", 1), url.replacen("ws", "mcpl", 1) + "#a"]
    {
        let mut connection = connect(Endpoint::url(url));
        let error = failure(&mut connection).await;
        assert!(error.contains("Correct the url") && !error.contains("room"), "{error}");
        assert!(connection.next().await.is_none());
    }
}
