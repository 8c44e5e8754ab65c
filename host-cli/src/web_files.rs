//! Serves the files of a page from the binary.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

/// Each file is its path and its text.
pub fn routes<S: Clone + Send + Sync + 'static>(files: &[(&str, &'static str)]) -> Router<S> {
    files.iter().fold(Router::new(), |routes, &(path, text)| {
        let kind = match path.rsplit('.').next() {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/html; charset=utf-8",
        };
        routes.route(path, get(([(CONTENT_TYPE, kind)], text)))
    })
}
