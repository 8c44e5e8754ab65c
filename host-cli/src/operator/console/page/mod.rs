//! The web console's files. They hold nothing of any host, so they need no token.

use axum::Router;

const FILES: [(&str, &str); 9] = [
    ("/", include_str!("index.html")),
    ("/icon.svg", include_str!("icon.svg")),
    ("/style.css", include_str!("style.css")),
    ("/main.js", include_str!("main.js")),
    ("/chat.js", include_str!("chat.js")),
    ("/dom.js", include_str!("dom.js")),
    ("/panels.js", include_str!("panels.js")),
    ("/rpc.js", include_str!("rpc.js")),
    ("/turns.js", include_str!("turns.js")),
];

pub fn paths() -> impl Iterator<Item = &'static str> {
    FILES.into_iter().map(|(path, _)| path)
}

pub fn routes() -> Router {
    crate::web_files::routes(&FILES)
}
