//! `mcpl-host demo`: early speech at work, with no key and no set-up.

pub async fn run() -> anyhow::Result<()> {
    // The host would log the staged refusal as a warning, in the middle of the story.
    let _quiet = tracing::subscriber::set_default(tracing::subscriber::NoSubscriber::new());
    crate::demo::present(&mut std::io::stdout()).await
}
