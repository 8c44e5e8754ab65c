use agent_core::model::{ErrorKind, Part};

use crate::*;

fn has_image(entries: &[Entry]) -> bool {
    let is_image = |part: &Part| matches!(part, Part::Image { .. });
    entries.iter().any(|entry| matches!(entry, Entry::User(parts) if parts.iter().any(is_image)))
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_too_long_is_shortened_and_only_a_cut_that_helps_is_kept() {
    for helps in [true, false] {
        let (world, chat) = stage().await;
        for turn in 0..8 {
            ask(&world, &chat, &long(turn)).await.say("noted").await;
        }
        world.model.takes_checks(move |entries| helps && json!(entries).to_string().len() < 12_000);
        ask(&world, &chat, "<question>").await.fail(ErrorKind::TooLong).await;
        while let Some(summary) = summarising(&world).await {
            summary.say("Shorter.").await;
        }
        pass_seconds(2).await;
        let retry = asked(&world).await;
        assert_says(&retry.request.told(), &["<question>"]);
        retry.say("answer").await;
        assert_eq!(chat.posts().last().unwrap(), "ops: answer");
        assert_eq!(world.next_turn().await.told().contains("<0>"), !helps);
    }
}

#[tokio::test(start_paused = true)]
async fn images_stay_out_of_a_rejected_request_only_if_that_helps() {
    for helps in [true, false] {
        let (mut world, chat) = stage().await;
        let mut picture = message("ops", "");
        picture["content"] = json!([{"type": "image", "mimeType": "image/png", "data": "AAAA"}]);
        chat.deliver(picture).await;
        let first = asked(&world).await;
        assert!(has_image(&first.request.entries));
        world.model.takes_checks(move |entries| helps && !has_image(entries));
        first.fail(ErrorKind::Rejected).await;
        pass_seconds(2).await;
        let retry = asked(&world).await;
        assert_eq!(has_image(&retry.request.entries), !helps);
        retry.say("I see").await;
        assert!(world.model.try_asked().await.is_none());
        world.restart().await;
        world.type_line("next").await;
        assert_eq!(has_image(&asked(&world).await.request.entries), !helps);
    }
}
