//! The web console's files. They hold nothing of any host, so they need no token.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 9] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/icon.svg", "image/svg+xml", include_str!("icon.svg")),
    ("/style.css", "text/css; charset=utf-8", include_str!("style.css")),
    ("/main.js", SCRIPT, include_str!("main.js")),
    ("/chat.js", SCRIPT, include_str!("chat.js")),
    ("/dom.js", SCRIPT, include_str!("dom.js")),
    ("/panels.js", SCRIPT, include_str!("panels.js")),
    ("/rpc.js", SCRIPT, include_str!("rpc.js")),
    ("/turns.js", SCRIPT, include_str!("turns.js")),
];

pub fn paths() -> impl Iterator<Item = &'static str> {
    FILES.into_iter().map(|(path, ..)| path)
}

pub fn routes() -> Router {
    FILES
        .into_iter()
        .fold(Router::new(), |routes, (path, kind, body)| routes.route(path, get(([(CONTENT_TYPE, kind)], body))))
}
