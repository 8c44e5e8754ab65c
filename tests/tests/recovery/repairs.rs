//! A request that the provider refuses is changed as little as will do.

use super::*;

/// Providers refuse with any status.
const REFUSALS: [ErrorKind; 3] = [ErrorKind::Rejected, ErrorKind::Permanent, ErrorKind::Transient];

async fn send_photo(chat: &TestServer, caption: &str, data: &str) -> String {
    let mut photo = message("general", caption);
    photo["content"].as_array_mut().unwrap().push(json!({"type": "image", "mimeType": "image/png", "data": data}));
    deliver(chat, photo).await
}

/// The next turn is answered at its first request, which this gives.
async fn assert_mended(chat: &TestServer, provider: &Provider) -> Asked {
    provider.take_requests();
    let posts = chat.posts().len();
    ask(chat, "ops", "and now?").await;
    assert_eq!(chat.posts()[posts..], ["ops: From first."]);
    let mut requests = provider.take_requests();
    requests.retain(|asked| !asked.is_summary());
    assert_eq!(requests.len(), 1);
    requests.remove(0)
}

#[tokio::test(start_paused = true)]
async fn a_model_that_takes_no_images_gets_the_words_and_that_is_remembered_and_told() {
    for kind in REFUSALS {
        let log = Log::keep();
        let (mut world, chat, provider) = stage().await;
        provider.refuse(kind, |asked| !asked.images().is_empty());
        let photo = send_photo(&chat, "what is this?", "AAAA").await;
        assert_eq!(chat.posts(), ["general: From first."], "{kind:?}");
        assert_says(&provider.last_answered().text(), &["what is this?", "not shown", "leaves out all images"]);
        assert_says(&log.text(), &["WARN", "leaves out all images"]);
        assert!(signs(&chat, &photo).is_empty());

        world.restart().await;
        provider.take_requests();
        send_photo(&chat, "and this?", "BBBB").await;
        assert_eq!((chat.posts().len(), provider.take_requests().len()), (2, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn images_are_offered_again_after_a_day() {
    let (_world, chat, provider) = stage().await;
    provider.refuse(ErrorKind::Rejected, |asked| !asked.images().is_empty());
    send_photo(&chat, "what is this?", "AAAA").await;
    provider.recover();
    pass_seconds(24 * HOUR).await;
    assert_eq!(assert_mended(&chat, &provider).await.images(), ["AAAA"]);
}

#[tokio::test(start_paused = true)]
async fn one_bad_image_goes_and_its_caption_and_the_other_images_stay() {
    let (_world, chat, provider) = stage().await;
    provider.refuse(ErrorKind::Rejected, |asked| asked.images().contains(&"BBBB"));
    for (caption, data) in [("a good one", "AAAA"), ("a bad one", "BBBB"), ("another good one", "CCCC")] {
        send_photo(&chat, caption, data).await;
    }
    let asked = assert_mended(&chat, &provider).await;
    assert_eq!(asked.images(), ["AAAA", "CCCC"]);
    assert!(asked.holds("a bad one"));
}

#[tokio::test(start_paused = true)]
async fn a_limit_on_the_number_of_images_costs_the_oldest_image_and_no_words() {
    let (_world, chat, provider) = stage().await;
    provider.refuse(ErrorKind::Rejected, |asked| asked.images().len() > 2);
    for (caption, data) in [("photo one", "AAAA"), ("photo two", "BBBB"), ("photo three", "CCCC")] {
        send_photo(&chat, caption, data).await;
    }
    let asked = assert_mended(&chat, &provider).await;
    assert_eq!(asked.images(), ["BBBB", "CCCC"]);
    assert_says(&asked.text(), &["photo one", "photo two", "photo three"]);
}

#[tokio::test(start_paused = true)]
async fn a_filtered_message_is_withheld_for_good_and_its_author_gets_a_sign() {
    for kind in REFUSALS {
        let (mut world, chat, provider) = stage().await;
        provider.refuse(kind, |asked| asked.holds("rhubarb"));
        ask(&chat, "ops", "about apples").await;
        let filtered = ask(&chat, "general", "about rhubarb").await;
        assert_eq!(signs(&chat, &filtered), ["failed"], "{kind:?}");
        world.restart().await;
        pass_seconds(48 * HOUR).await;
        assert_says(&assert_mended(&chat, &provider).await.text(), &["about apples", "not shown", "withholds 1 item"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_that_has_every_response_stopped_as_a_refusal_silences_only_its_own_turn() {
    let (mut world, chat, provider) = stage().await;
    provider.follow(|asked| if asked.holds("rhubarb") { Answer::Filtered } else { Answer::Reply });
    let filtered = ask(&chat, "general", "about rhubarb").await;
    assert_eq!(signs(&chat, &filtered), ["failed"]);
    world.restart().await;
    ask(&chat, "random", "about apples").await;
    assert_eq!(chat.posts(), ["random: From first."]);
    assert_says(&assert_mended(&chat, &provider).await.text(), &["not shown", "about apples"]);
}

#[tokio::test(start_paused = true)]
async fn old_messages_that_a_new_filter_objects_to_are_found_among_many_in_few_checks() {
    let (_world, chat, provider) = stage().await;
    for at in 0..60 {
        ask(&chat, "general", &format!("{} <{at}>", if at % 25 == 7 { "rhubarb" } else { "apple" })).await;
    }
    provider.take_requests();
    provider.refuse(ErrorKind::Rejected, |asked| asked.holds("rhubarb"));
    let innocent = ask(&chat, "ops", "hello").await;
    assert!(signs(&chat, &innocent).is_empty());
    assert!(provider.take_requests().len() < 50);
    let asked = assert_mended(&chat, &provider).await;
    let missing: Vec<_> = (0..60).filter(|at| !asked.holds(&format!("<{at}>"))).collect();
    assert_eq!(missing, [7, 32, 57]);
}

#[tokio::test(start_paused = true)]
async fn words_that_are_refused_only_together_are_not_taken_for_an_overflow() {
    let (_world, chat, provider) = stage().await;
    provider.refuse(ErrorKind::Rejected, |asked| asked.holds("rhubarb") && asked.holds("custard"));
    for text in ["about apples", "about rhubarb", "about custard"] {
        ask(&chat, "general", text).await;
    }
    assert_eq!(chat.posts().len(), 3);
    assert_says(&assert_mended(&chat, &provider).await.text(), &["about apples", "not shown", "about custard"]);
}

#[tokio::test(start_paused = true)]
async fn a_refused_tool_result_is_withheld_and_its_turn_goes_on() {
    let (world, chat) = scripted().await;
    world.model.takes_checks(|entries| !json!(entries).to_string().contains("rhubarb"));
    chat.answer("tools/call", json!({"content": [{"type": "text", "text": "rhubarb"}]}));
    chat.say("ops", "look it up").await;
    world.model.asked().await.call(LOOK_UP, json!({})).end().await;
    world.model.asked().await.fail(ErrorKind::Rejected).await;
    let responding = world.model.asked().await;
    assert_says(&responding.request.result().unwrap(), &["not shown"]);
    responding.say("I may not read it.").await;
    assert_eq!((chat.posts().len(), chat.got("tools/call").len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn refused_reasoning_goes_and_every_word_stays() {
    let (mut world, chat, provider) = stage().await;
    provider.always(Answer::ReasonedReply);
    ask(&chat, "general", "first question").await;
    provider.refuse(ErrorKind::Rejected, |asked| asked.holds("signed-thought"));
    ask(&chat, "general", "second question").await;
    world.restart().await;
    let text = assert_mended(&chat, &provider).await.text();
    assert_says(&text, &["first question", "From first.", "second question", "leaves out earlier reasoning"]);
    assert_omits(&text, "not shown");
}

#[tokio::test(start_paused = true)]
async fn an_overflow_in_any_words_shortens_the_history_and_what_is_cut_is_summarised() {
    for kind in REFUSALS.into_iter().chain([ErrorKind::TooLong]) {
        let (_world, chat, provider) = stage().await;
        provider.refuse(kind, |asked| asked.text().len() > 30_000);
        for at in 0..40 {
            ask(&chat, "general", &format!("fact-{at} {}", "word ".repeat(300))).await;
        }
        assert_eq!(chat.posts().len(), 40, "{kind:?}");
        let asked = assert_mended(&chat, &provider).await;
        let lost: Vec<_> = (0..40).filter(|at| !asked.holds(&format!("fact-{at} "))).collect();
        assert!(lost.is_empty(), "{kind:?} lost {lost:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn one_message_that_is_too_long_by_itself_costs_nobody_else_their_history() {
    for kind in [ErrorKind::TooLong, ErrorKind::Rejected] {
        let (_world, chat, provider) = stage().await;
        provider.refuse(kind, |asked| asked.text().len() > 30_000);
        let earlier = "apple ".repeat(2000);
        ask(&chat, "ops", &earlier).await;
        let long = ask(&chat, "general", &"word ".repeat(8000)).await;
        assert_eq!(signs(&chat, &long), ["failed"], "{kind:?}");
        assert!(assert_mended(&chat, &provider).await.holds(&earlier));
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_that_begins_or_ends_during_the_checks_changes_nothing() {
    for (start, length) in (0..4).flat_map(|start| (1..16).map(move |length| (start, length))) {
        let (_world, chat, provider) = stage().await;
        send_photo(&chat, "first question", "AAAA").await;
        let mut count = 0;
        provider.follow(move |_| {
            count += 1;
            let is_refused = count == 1 || (2 + start..2 + start + length).contains(&count);
            if is_refused { refusal(ErrorKind::Rejected) } else { Answer::Reply }
        });
        ask(&chat, "general", "second question").await;
        pass_seconds(HOUR).await;
        provider.recover();
        let asked = assert_mended(&chat, &provider).await;
        assert_says(&asked.text(), &["first question", "AAAA", "second question"]);
        assert_omits(&asked.text(), "[provider]");
    }
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_fails_at_random_costs_no_history() {
    let (_world, chat, provider) = stage().await;
    let mut random = fastrand::Rng::with_seed(1);
    provider.follow(move |_| if random.f32() < 0.7 { refusal(ErrorKind::Transient) } else { Answer::Reply });
    for at in 0..60 {
        ask(&chat, "general", &format!("question <{at}>")).await;
        pass_seconds(HOUR).await;
    }
    provider.recover();
    let text = assert_mended(&chat, &provider).await.text();
    assert_eq!(text.matches("question <").count(), 60);
    assert_omits(&text, "[provider]");
}

#[tokio::test(start_paused = true)]
async fn the_checks_wait_out_a_rate_limit_that_they_run_into() {
    let (_world, chat, provider) = stage().await;
    ask(&chat, "ops", "about apples").await;
    let mut count = 0;
    provider.follow(move |asked| {
        count += 1;
        if count % 4 == 0 {
            Answer::rate_limit(30)
        } else if asked.holds("rhubarb") {
            refusal(ErrorKind::Rejected)
        } else {
            Answer::Reply
        }
    });
    let filtered = ask(&chat, "general", "about rhubarb").await;
    pass_seconds(600).await;
    assert_eq!(signs(&chat, &filtered), ["failed"]);
}

#[tokio::test(start_paused = true)]
async fn a_slip_in_sampling_is_asked_again_unchanged() {
    let (_world, chat, provider) = stage().await;
    let mut slips = [refusal(ErrorKind::Transient)].into_iter();
    provider.follow(move |_| slips.next().unwrap_or(Answer::Reply));
    let id = ask(&chat, "ops", "status?").await;
    let requests = provider.take_requests();
    assert_eq!((requests.len(), requests[0].text()), (2, requests[1].text()));
    assert_eq!((chat.posts().len(), signs(&chat, &id).len()), (1, 0));
}
