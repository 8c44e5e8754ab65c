//! The web page: its files, the updates that it follows, and what it sends back.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Sse, sse};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use serde::Deserialize;

use super::voice::Heard;
use super::{Channel, Line, Said, Stage};

const FILES: [(&str, &str); 6] = [
    ("/", include_str!("index.html")),
    ("/style.css", include_str!("style.css")),
    ("/main.js", include_str!("main.js")),
    ("/ear.js", include_str!("ear.js")),
    ("/log.js", include_str!("log.js")),
    ("/voice.js", include_str!("voice.js")),
];

pub fn routes(stage: Arc<Stage>) -> Router {
    let files = host_ui::web_files::routes(&FILES);
    files.route("/updates", get(updates)).route("/say", post(say)).route("/hush", post(hush)).with_state(stage)
}

#[derive(Deserialize)]
struct Message {
    text: String,
    heard: Option<Heard>,
}

async fn updates(State(stage): State<Arc<Stage>>) -> impl IntoResponse {
    let mut updates = stage.open_page();
    let updates = stream::poll_fn(move |context| updates.poll_recv(context));
    Sse::new(updates.map(|update| sse::Event::default().json_data(update)))
}

async fn say(State(stage): State<Arc<Stage>>, Json(Message { text, heard }): Json<Message>) -> StatusCode {
    if text.trim().is_empty() {
        return StatusCode::UNPROCESSABLE_ENTITY;
    }
    stage.say(Said { line: Line { channel: Channel::Voice, text }, heard }).await;
    StatusCode::NO_CONTENT
}

async fn hush(State(stage): State<Arc<Stage>>) -> StatusCode {
    stage.hush();
    StatusCode::NO_CONTENT
}
