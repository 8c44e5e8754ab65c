//! The wording of what routing tells an agent unasked. What it says of speech is a view of the ledger.

use std::collections::HashSet;

use crate::notice::{AWAIT_CONSENT, count, reason, words};
use crate::turn::add_new;
use crate::{
    Cause, Channels, Delivery, DraftState, Drafts, Ending, Fate, MAX_FOLLOW_ONS, Mode, Notice, Piece, Router, Turn,
    TurnKind,
};

/// How speech routes, in brief, for an agent whose mode has changed.
pub(crate) fn primer(mode: Mode) -> Option<Notice> {
    let body = match mode {
        Mode::Locus => "Plain speech goes to the channel that the turn answers, unless that is inbound-only.",
        Mode::Explicit => "Plain speech is posted only after a >>target prefix, as in >>#general. See prose_help.",
        Mode::Hybrid => {
            "Plain speech goes to the channel that the turn answers, unless that is inbound-only. \
             A line that starts >>>target sends it elsewhere. See prose_help."
        }
        Mode::Locked => "Plain speech goes to one destination, whoever wakes you. prose_locus shows or moves it.",
        Mode::Disabled => return None,
    };
    Some(Notice::new("prose-routing", body))
}

/// What a turn's kind and cause tell the agent as it opens.
pub(crate) fn opening<D: Clone + Eq>(cause: Cause, turn: &Turn<D>) -> Vec<Notice> {
    let mut notices = Vec::new();
    match turn.kind {
        TurnKind::SilentTick => notices.push(Notice::silent_tick()),
        TurnKind::Heartbeat if turn.mode().has_default() && turn.default_destination().is_none() => {
            notices.push(Notice::new("routing", "This is a heartbeat turn: plain speech will be held as drafts."));
        }
        _ => {}
    }
    match cause {
        Cause::Asked => notices.push(Notice::new("continue", "This is the turn that you asked for with !.")),
        Cause::AutoContinue { words_were_held, is_last } => {
            let stop = match turn.mode() {
                _ if turn.settings.can_skip => "call skip_reply",
                Mode::Explicit => "write >>skip_reply",
                _ => "write >>>skip_reply",
            };
            let held = if words_were_held { " Your closing words were held because you used a send tool." } else { "" };
            let last = if is_last { " This is the last automatic turn." } else { "" };
            let name = &turn.settings.name;
            notices.push(Notice::new("continue", format!("{name}, you may go on, or {stop} to stop.{held}{last}")));
        }
        Cause::Outside | Cause::Timer | Cause::Retry | Cause::Bounce => {}
    }
    notices
}

pub(crate) fn follow_ons_spent() -> Notice {
    Notice::new("continue", format!("No turn follows this one: {MAX_FOLLOW_ONS} have run with no outside cause."))
}

pub(crate) fn drafts_kept<D: Clone>(ids: &[String], drafts: &mut Drafts<D>) -> Option<Notice> {
    let kept = name_drafts(ids, drafts)?;
    Some(Notice::new("drafts", format!("The host did not send: {kept}. The drafts tool resends or dismisses.")))
}

/// What the agent must hear of a settled piece before the receipt, if anything.
pub(crate) fn about_piece<D: Clone + Eq>(
    piece: &Piece<D>,
    turn: &Turn<D>,
    router: &mut Router<D>,
    channels: &dyn Channels<D>,
) -> Option<Notice> {
    let channel = || piece.destination.as_ref().map(|channel| channels.name(channel)).unwrap_or_default();
    let words = || words(&piece.text);
    let notice = match &piece.fate {
        Fate::Bounced(why) => bounce(piece, why, turn.mode(), router),
        Fate::Attempted(Delivery::Failed(why)) if turn.can_bounce(piece.form) => {
            bounce(piece, &format!("the post to {} failed: {why}", channel()), turn.mode(), router)
        }
        Fate::Attempted(Delivery::Failed(why)) => {
            Notice::new("send-failed", format!("The host did not post {} to {}: {}", words(), channel(), reason(why)))
        }
        Fate::Attempted(Delivery::Unknown(why)) => Notice::unconfirmed(&channel(), &piece.text, why),
        Fate::Attempted(Delivery::AwaitsConsent) => {
            Notice::new("consent", format!("The words {} for {} {AWAIT_CONSENT}", words(), channel()))
        }
        Fate::Held(_) if piece.draft.is_none() => Notice::new(
            "drafts",
            format!("The host did not send {}. The draft that it stands for is unchanged.", words()),
        ),
        Fate::Held(_) if !piece.is_final => return drafts_kept(piece.draft.as_slice(), &mut router.drafts),
        Fate::NoChannel if piece.places.is_empty() => {
            let why = match names(&turn.ambient, channels) {
                Some(batch) => format!("no message in {batch} addressed you"),
                None => "no channel opened this turn".to_owned(),
            };
            let advice = "Any copy shown elsewhere stands. To post it, use a send tool.";
            Notice::new("send-undeliverable", format!("Routing had no channel for {}: {why}. {advice}", words()))
        }
        Fate::Abandoned => Notice::new(
            "speech-not-posted",
            format!("The turn broke off before routing posted {}. Resend it if it is still needed.", words()),
        ),
        _ => return None,
    };
    Some(notice.quoting(piece.id))
}

/// The receipt, or the note that stands in its place when a turn ends early.
pub(crate) fn closing<D: Clone + Eq>(
    ending: &Ending,
    turn: &Turn<D>,
    drafts: &mut Drafts<D>,
    channels: &dyn Channels<D>,
) -> Option<Notice> {
    let (tag, first) = match ending {
        Ending::Failed(why) => ("inference-failed", Some(format!("The turn failed: {}", reason(why)))),
        Ending::Interrupted => ("turn-interrupted", Some("The turn was stopped before it ended.".to_owned())),
        _ if turn.mode() == Mode::Explicit || turn.kind == TurnKind::SilentTick => return None,
        Ending::Completed | Ending::ByTool | Ending::CutOff => ("delivered", None),
    };
    let ledger: &[&Piece<D>] = &turn.speech().collect::<Vec<_>>();
    let mut seen = HashSet::new();
    let ids = ledger.iter().flat_map(|piece| piece.draft.iter().chain(&piece.resends)).filter(|id| seen.insert(*id));
    let ids: Vec<_> = ids.cloned().collect();
    let mut notes = Vec::from_iter(name_drafts(&ids, drafts).map(|named| format!("Drafts: {named}.")));
    if let private @ 1.. = with_fate(ledger, Fate::Private).count() {
        notes.push(format!("{} kept private.", count(private, "piece")));
    }
    if let suppressed @ 1.. = with_fate(ledger, Fate::Suppressed).count() {
        notes.push(format!("Routing is disabled: {} suppressed.", count(suppressed, "piece")));
    }

    // A failure has its own notice, and alone is nothing to report.
    let mut reached = reached(ledger, channels);
    if reached.is_empty() && !notes.is_empty() {
        let may_have_posted = ledger.iter().any(|piece| is_unknown(piece))
            || ids.iter().filter_map(|id| drafts.get(id)).any(|draft| draft.state == DraftState::Unconfirmed);
        let how = if may_have_posted { "confirmed as posted" } else { "posted by the host" };
        reached.push(format!("No text outside tool calls was {how}."));
    }
    let sentences: Vec<_> = first.into_iter().chain(reached).chain(notes).collect();
    (!sentences.is_empty()).then(|| Notice::new(tag, sentences.join(" ")))
}

pub(crate) fn rewound<D: Clone + Eq>(turn: &Turn<D>, channels: &dyn Channels<D>) -> Notice {
    let ledger: &[&Piece<D>] = &turn.speech().collect::<Vec<_>>();
    let mut sentences = reached(ledger, channels);
    let unknown = destinations(ledger.iter().copied().filter(|piece| is_unknown(piece)), channels);
    sentences.extend(unknown.map(|names| format!("Delivery to {names} is unconfirmed.")));
    if !turn.sent_to.is_empty() || turn.holds.contains(&crate::Sent::Anywhere) {
        sentences.push("You had also used a send tool.".to_owned());
    }
    let went = match sentences.is_empty() {
        true => "Routing had posted none of it.".to_owned(),
        false => format!("What had gone out stands. {}", sentences.join(" ")),
    };
    Notice::new("rewind", format!("The host set an exchange aside. {went}"))
}

fn bounce<D: Clone + Eq>(piece: &Piece<D>, why: &str, mode: Mode, router: &mut Router<D>) -> Notice {
    let arrows = if mode == Mode::Explicit { ">>" } else { ">>>" };
    let advice = match &piece.draft {
        Some(id) => {
            router.drafts.mark_named(id);
            let is_token = router.open_bounce().is_some_and(|(latest, _)| latest == id);
            match is_token {
                true => format!(
                    " It is draft {id}. Resend it with {arrows}target {{{{unsent}}}}, \
                     or dismiss it with {arrows}skip_reply {{{{unsent}}}}."
                ),
                false => format!(" It is draft {id}. The drafts tool resends or dismisses it."),
            }
        }
        None => String::new(),
    };
    Notice::new("prose-routing", format!("The host did not post {}: {}{advice}", words(&piece.text), reason(why)))
}

/// Each draft by id and present state. The agent then knows of it.
fn name_drafts<D: Clone>(ids: &[String], drafts: &mut Drafts<D>) -> Option<String> {
    ids.iter().for_each(|id| drafts.mark_named(id));
    list(ids.iter().filter_map(|id| Some(format!("{id} ({})", drafts.get(id)?.status()))))
}

/// Channels, then places.
fn reached<D: Eq>(ledger: &[&Piece<D>], channels: &dyn Channels<D>) -> Vec<String> {
    let with = |delivery| destinations(with_fate(ledger, Fate::Attempted(delivery)), channels);
    let mut sentences = Vec::new();
    sentences.extend(with(Delivery::Delivered).map(|names| format!("Posted to {names}.")));
    sentences.extend(with(Delivery::SentUnconfirmed).map(|names| format!("Sent without confirmation to {names}.")));
    let mut seen = HashSet::new();
    if let Some(places) =
        list(ledger.iter().flat_map(|piece| &piece.places).filter(|place| seen.insert(*place)).cloned())
    {
        sentences.push(format!("Shown in {places}."));
        if !ledger.iter().any(|piece| matches!(piece.fate, Fate::Attempted(_))) {
            sentences.push("This turn's routing used no channel.".to_owned());
        }
    }
    sentences
}

fn is_unknown<D>(piece: &Piece<D>) -> bool {
    matches!(piece.fate, Fate::Attempted(Delivery::Unknown(_)))
}

fn with_fate<'a, D>(ledger: &[&'a Piece<D>], fate: Fate) -> impl Iterator<Item = &'a Piece<D>> {
    ledger.iter().copied().filter(move |piece| piece.fate == fate)
}

fn destinations<'a, D: Eq + 'a>(
    pieces: impl Iterator<Item = &'a Piece<D>>,
    channels: &dyn Channels<D>,
) -> Option<String> {
    let mut seen = Vec::new();
    names(pieces.filter_map(|piece| piece.destination.as_ref()).filter(|to| add_new(&mut seen, *to)), channels)
}

fn names<'a, D: 'a>(destinations: impl IntoIterator<Item = &'a D>, channels: &dyn Channels<D>) -> Option<String> {
    list(destinations.into_iter().map(|destination| channels.name(destination)))
}

fn list(items: impl Iterator<Item = String>) -> Option<String> {
    items.reduce(|list, item| list + ", " + &item)
}
