use agent_core::model::{ErrorKind, Part};

use crate::*;

fn has_image(request: &Request) -> bool {
    let is_image = |part: &Part| matches!(part, Part::Image { .. });
    request.entries.iter().any(|entry| matches!(entry, Entry::User(parts) if parts.iter().any(is_image)))
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_too_long_is_shortened_and_only_a_cut_that_helps_is_kept() {
    for helps in [true, false] {
        let (world, chat) = stage().await;
        for turn in 0..8 {
            ask(&world, &chat, &long(turn)).await.say("noted").await;
        }
        ask(&world, &chat, "<question>").await.fail(ErrorKind::TooLong).await;
        summarising(&world).await.unwrap().say("Shorter.").await;
        let retry = asked(&world).await;
        assert_says(&retry.request.told(), &["Shorter.", "<question>"]);
        assert_omits(&retry.request.told(), "<0>");
        if helps {
            retry.say("answer").await;
            assert_eq!(chat.posts().last().unwrap(), "ops: answer");
        } else {
            let mut next = Some(retry);
            while let Some(responding) = next {
                responding.fail(ErrorKind::TooLong).await;
                while let Some(summary) = summarising(&world).await {
                    summary.say("Shorter.").await;
                }
                next = world.model.try_asked().await;
            }
        }
        assert_eq!(world.next_turn().await.told().contains("<0>"), !helps);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rejected_request_is_tried_once_without_images_which_stay_out_only_if_that_helps() {
    for helps in [true, false] {
        let (mut world, chat) = stage().await;
        let mut picture = message("ops", "");
        picture["content"] = json!([{"type": "image", "mimeType": "image/png", "data": "AAAA"}]);
        chat.deliver(picture).await;
        let first = asked(&world).await;
        assert!(has_image(&first.request));
        first.fail(ErrorKind::Rejected).await;
        let retry = asked(&world).await;
        assert!(!has_image(&retry.request));
        assert_says(&retry.request.told(), &["the provider rejected"]);
        if helps {
            retry.say("I see nothing").await
        } else {
            retry.fail(ErrorKind::Rejected).await
        }
        assert!(world.model.try_asked().await.is_none());
        world.restart().await;
        world.type_line("next").await;
        assert_eq!(has_image(&asked(&world).await.request), !helps);
    }
}
