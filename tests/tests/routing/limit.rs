//! The limit on posts in one turn.

use super::*;

#[tokio::test(start_paused = true)]
async fn posts_past_the_limit_are_refused_on_every_path_and_the_next_turn_starts_afresh() {
    let (world, chat) = stage(|agent| agent.routing = Mode::Explicit).await;
    chat.say("ops", "count").await;
    let envelopes: String = (1..=501).map(|number| format!(">>#ops {number}\n")).collect();
    world.model.asked().await.text(&envelopes).call("channel_publish", json!({"content": "502"})).end().await;
    let next = world.model.asked().await;
    assert_eq!((chat.posts().len(), chat.posts().last().unwrap().as_str()), (500, "ops: 500"));
    assert_says(&next.request.result().unwrap_err(), &["nothing was posted", "at most 500 attempts"]);
    assert_says(&next.request.news(), &[r#"did not post "501""#, "at most 500 attempts", "It is draft"]);
    next.end().await;
    world.model.asked().await.say(">>#ops {{unsent}}").await;
    assert_eq!(chat.posts()[500..], ["ops: 501"]);
}
