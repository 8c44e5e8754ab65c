//! Serves the files of a page from the binary.

use axum::Router;
use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

const PALETTE: &str = include_str!("palette.css");

/// Each file is its path and its text. A style sheet gets the colours that all pages share put in front of it.
pub fn routes<S: Clone + Send + Sync + 'static>(files: &[(&str, &'static str)]) -> Router<S> {
    files.iter().fold(Router::new(), |routes, &(path, text)| {
        let kind = match path.rsplit('.').next() {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/html; charset=utf-8",
        };
        let body = if path.ends_with(".css") { Bytes::from([PALETTE, text].concat()) } else { Bytes::from(text) };
        routes.route(path, get(([(CONTENT_TYPE, kind)], body)))
    })
}
