//! A summary that fails costs no history.

use std::ops::Range;

use super::*;

/// With a small budget, and a summariser of its own.
async fn cramped() -> (World, TestServer, Provider, Provider) {
    let summariser = Provider::new("summariser");
    let model = Arc::new(summariser.clone());
    let (world, chat, provider) = stage_with(move |config| {
        config.agents[0].context.tokens = 10_000;
        config.agents[0].context.summariser = Some(model.clone());
    })
    .await;
    (world, chat, provider, summariser)
}

async fn tell_facts(chat: &TestServer, facts: Range<usize>) {
    for at in facts {
        ask(chat, "general", &format!("fact-{at} {}", "word ".repeat(300))).await;
        pass_seconds(310).await;
    }
}

fn forgotten(provider: &Provider, facts: Range<usize>) -> Vec<usize> {
    let asked = provider.last_answered();
    facts.filter(|at| !asked.holds(&format!("fact-{at} "))).collect()
}

#[tokio::test(start_paused = true)]
async fn what_was_cut_while_summaries_failed_is_summarised_later() {
    let failures = [ErrorKind::Transient, ErrorKind::Overloaded, ErrorKind::Permanent, ErrorKind::Rejected];
    for (failure, restarts) in failures.into_iter().flat_map(|kind| [(kind, false), (kind, true)]) {
        let (mut world, chat, provider, summariser) = cramped().await;
        summariser.always(refusal(failure));
        tell_facts(&chat, 0..40).await;
        assert_eq!(chat.posts().len(), 40);
        assert!(provider.last_answered().holds("There is a gap"));
        summariser.recover();
        if restarts {
            world.restart().await;
        }
        tell_facts(&chat, 40..43).await;
        assert_eq!(forgotten(&provider, 0..43), [0; 0], "{failure:?}");
        assert!(!provider.last_answered().holds("There is a gap"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_that_the_summariser_refuses_with_any_status_is_all_that_is_left_out() {
    for kind in [ErrorKind::Rejected, ErrorKind::Permanent, ErrorKind::Transient] {
        let (_world, chat, provider, summariser) = cramped().await;
        summariser.refuse(kind, |asked| asked.holds("fact-3 word"));
        tell_facts(&chat, 0..40).await;
        assert_eq!(forgotten(&provider, 0..40), [3], "{kind:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_summary_that_the_provider_refuses_does_not_spoil_the_later_ones() {
    let (_world, chat, provider, summariser) = cramped().await;
    tell_facts(&chat, 0..20).await;
    assert!(!provider.last_answered().holds("fact-0 word"));
    for model in [&provider, &summariser] {
        model.refuse(ErrorKind::Rejected, |asked| asked.holds("fact-0 "));
    }
    tell_facts(&chat, 20..50).await;
    assert_eq!(forgotten(&provider, 20..50), [0; 0]);
}
