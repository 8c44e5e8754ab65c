use jsonrpsee::client_transport::ws::WsTransportClientBuilder;
use jsonrpsee::core::client::{ClientBuilder, ClientT};
use jsonrpsee::core::params::ObjectParams;
use jsonrpsee::server::{RpcModule, Server};
use jsonrpsee::types::ErrorObjectOwned;
use serde::{Deserialize, Serialize};

use super::{TEXT, rate};

#[derive(Deserialize)]
struct Call {
    arguments: Arguments,
}

#[derive(Serialize, Deserialize)]
struct Arguments {
    text: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Answer {
    content: Vec<Block>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Block {
    r#type: String,
    text: String,
}

pub async fn over_websocket(url: String, in_flight: usize) -> f64 {
    let (sender, receiver) = WsTransportClientBuilder::default().build(url.parse().unwrap()).await.unwrap();
    let client = ClientBuilder::default().build_with_tokio(sender, receiver);
    let call = async || {
        let mut params = ObjectParams::new();
        params.insert("name", "echo").unwrap();
        params.insert("arguments", Arguments { text: TEXT.into() }).unwrap();
        client.request::<Answer, _>("tools/call", params).await.unwrap().content.remove(0).text
    };
    rate(in_flight, call).await
}

pub async fn serve() {
    let mut module = RpcModule::new(());
    let echo = |text| Answer { content: vec![Block { r#type: "text".into(), text }] };
    module
        .register_method("tools/call", move |params, _, _| {
            Ok::<_, ErrorObjectOwned>(echo(params.parse::<Call>()?.arguments.text))
        })
        .unwrap();
    let server = Server::builder().build("127.0.0.1:0").await.unwrap();
    println!("{}", server.local_addr().unwrap());
    server.start(module).stopped().await;
}
