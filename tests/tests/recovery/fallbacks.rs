//! Other models take over while the agent's own is down.

use super::*;

async fn with_spare(spare: &Provider) -> (World, TestServer, Provider) {
    let spare = Arc::new(spare.clone());
    stage_with(move |config| config.agents[0].fallbacks = vec![spare.clone()]).await
}

#[tokio::test(start_paused = true)]
async fn a_model_that_is_down_hands_over_at_once_with_the_same_history_and_gets_the_work_back() {
    for kind in [ErrorKind::Overloaded, ErrorKind::Transient, ErrorKind::Permanent] {
        let spare = Provider::new("spare");
        let (world, chat, first) = with_spare(&spare).await;
        ask(&chat, "ops", "one").await;
        first.always(refusal(kind));
        chat.say("ops", "two").await;
        assert_eq!(chat.posts(), ["ops: From first.", "ops: From spare."], "{kind:?}");
        assert_eq!(spare.last_answered().text(), first.take_requests()[1].text());
        assert_eq!(world.handle().status().agents[0].activity.trouble[0].model, "first");

        first.recover();
        pass_seconds(60).await;
        ask(&chat, "ops", "three").await;
        assert_says(&first.last_answered().text(), &["one", "From first.", "two", "From spare.", "three"]);
        assert_eq!(chat.got("channels/acknowledge"), [Value::Null; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_model_that_stays_down_is_tried_about_once_a_minute() {
    let spare = Provider::new("spare");
    let (_world, chat, first) = with_spare(&spare).await;
    first.always(refusal(ErrorKind::Overloaded));
    for _ in 0..75 {
        ask(&chat, "ops", "status?").await;
    }
    assert_eq!(chat.posts().len(), 75);
    assert!((5..=10).contains(&first.take_requests().len()));
}

#[tokio::test(start_paused = true)]
async fn when_all_are_down_people_get_a_sign_and_whichever_is_back_first_answers() {
    for failure in [refusal(ErrorKind::Transient), Answer::Hang] {
        let spare = Provider::new("spare");
        let (_world, chat, first) = with_spare(&spare).await;
        first.always(failure.clone());
        spare.always(failure.clone());
        let id = ask(&chat, "ops", "status?").await;
        pass_seconds(HOUR).await;
        assert_eq!(signs(&chat, &id), ["delayed"], "{failure:?}");
        spare.recover();
        pass_seconds(700).await;
        assert_eq!(chat.posts(), ["ops: From spare."]);
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_learned_of_a_fallback_does_not_bind_the_agents_own_model() {
    let spare = Provider::new("spare");
    let (_world, chat, first) = with_spare(&spare).await;
    first.always(refusal(ErrorKind::Overloaded));
    spare.refuse(ErrorKind::Permanent, |asked| !asked.images().is_empty());
    let mut photo = message("ops", "");
    photo["content"] = json!([{"type": "image", "mimeType": "image/png", "data": "AAAA"}]);
    deliver(&chat, photo).await;
    assert_eq!(chat.posts(), ["ops: From spare."]);
    first.recover();
    ask(&chat, "ops", "and you?").await;
    assert_eq!(first.last_answered().images(), ["AAAA"]);
}

#[tokio::test(start_paused = true)]
async fn a_fallback_is_sent_no_more_than_its_own_window_holds() {
    let mut spare = Provider::new("spare");
    spare.context_window = 12_000;
    let (_world, chat, first) = with_spare(&spare).await;
    for at in 0..40 {
        ask(&chat, "ops", &format!("fact-{at} {}", "word ".repeat(400))).await;
    }
    first.always(refusal(ErrorKind::Overloaded));
    ask(&chat, "ops", "status?").await;
    assert_says(&spare.last_answered().text(), &["fact-0 ", "fact-39 ", "status?"]);
    assert!(spare.take_requests().iter().all(|asked| asked.text().len() / 4 < 12_000));
}
