use std::time::Duration;

use mcpl_proto::{Content, Implementation, Manifest, ToolCallParams, ToolCallResult, from_raw, method};
use mcpl_transport::{Connection, Endpoint, Event, Link, Server, ServerEvent, ServerSpec};
use serde::{Deserialize, Serialize};
use serde_json::value::to_raw_value;
use tokio::net::TcpListener;

use super::{RUNTIMES, TEXT, rate};

#[derive(Serialize, Deserialize)]
struct Arguments {
    text: String,
}

pub async fn over_stdio(in_flight: usize) -> f64 {
    let program = std::env::current_exe().unwrap().display().to_string();
    measure(Endpoint::command(program, ["serve", "ours", RUNTIMES[0]]), in_flight).await
}

pub async fn over_websocket(url: String, in_flight: usize) -> f64 {
    measure(Endpoint::url(url), in_flight).await
}

pub async fn serve_stdio() {
    serve(Link::stdio().unwrap()).await;
}

pub async fn serve_websocket() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    println!("{}", listener.local_addr().unwrap());
    serve(Link::accept_websocket(listener.accept().await.unwrap().0).await.unwrap()).await;
}

async fn measure(endpoint: Endpoint, in_flight: usize) -> f64 {
    let mut connection = Connection::new(ServerSpec::new("echo", endpoint));
    let Some(Event::Connected { peer, .. }) = connection.next().await else { panic!("no connection") };
    tokio::spawn(async move { while connection.next().await.is_some() {} });
    let call = async || {
        let arguments = to_raw_value(&Arguments { text: TEXT.into() }).unwrap();
        let params = ToolCallParams { name: "echo".into(), arguments, state: None, checkpoint: None };
        let result = peer.request(method::TOOLS_CALL, &params, Duration::from_secs(60)).await.unwrap();
        from_raw::<ToolCallResult>(&result).unwrap().content[0].as_text().unwrap().to_owned()
    };
    rate(in_flight, call).await
}

async fn serve(link: Link) {
    let mut server = Server::new(link, Implementation::default(), Manifest::new(Default::default(), true));
    while let Some(event) = server.next().await {
        match event {
            ServerEvent::Call { method, params, responder } if method == method::TOOLS_CALL => {
                let call: ToolCallParams = from_raw(&params).unwrap();
                let Arguments { text } = from_raw(&call.arguments).unwrap();
                responder.ok(&ToolCallResult { content: vec![Content::text(text)], ..ToolCallResult::default() });
            }
            ServerEvent::Call { responder, .. } => responder.ok(&()),
            ServerEvent::Granted(_) => {}
        }
    }
}
