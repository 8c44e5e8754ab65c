//! Which grant is in force, as the policy, the manifest and the server's receipts change it. No I/O and no clock.

use mcpl_proto::{Grant, Manifest, Policy, PolicyReceipt, code, from_raw};
use serde_json::{Value, json};

use super::Failure;
use super::event::{Event, Events};
use crate::link::printable;
use crate::peer::Outcome;
use crate::{RequestError, Why};

pub(super) struct Negotiation {
    server: String,
    pub policy: Policy,
    pub manifest: Manifest,
    /// `None` until the first exchange ends.
    in_force: Option<Grant>,
    /// What the last policy request offered.
    offered: Grant,
    standing: Standing,
    is_untold: bool,
}

/// What the server has to hear next.
pub(super) enum Telling {
    Request(mcpl_proto::PolicyUpdate),
    Notification(Value),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    NotAccepted,
    Accepted,
    Legacy,
}

impl Negotiation {
    pub fn new(server: String, policy: Policy) -> Self {
        let (manifest, offered) = (Manifest::default(), Grant::default());
        Self { server, policy, manifest, in_force: None, offered, standing: Standing::NotAccepted, is_untold: false }
    }

    pub fn in_force(&self) -> Option<&Grant> {
        self.in_force.as_ref()
    }

    /// The grant that the policy and the manifest make now.
    pub fn offer(&self) -> Grant {
        self.policy.grant(&self.manifest)
    }

    /// Call this after the policy or the manifest changes. It narrows at once; the server is told later.
    pub fn revise(&mut self, events: &mut Events) {
        if self.standing == Standing::Legacy && self.policy.strict {
            self.standing = Standing::NotAccepted;
            self.in_force = self.in_force.as_ref().map(Grant::tools_only);
            events.push(Event::Granted(self.in_force.clone().unwrap_or_default()));
        }
        if !self.manifest.is_mcpl() {
            return self.enforce(self.offer(), events);
        }
        self.is_untold = true;
        match (self.standing, &self.in_force) {
            (Standing::Legacy, _) => self.enforce(self.policy.legacy_grant(&self.manifest), events),
            (_, Some(grant)) => self.enforce(grant.intersection(&self.offer()), events),
            (_, None) => {}
        }
    }

    /// What to send now. Call this only when the owner has seen every event, and no policy request is open.
    pub fn telling(&mut self) -> Option<Telling> {
        if !std::mem::take(&mut self.is_untold) {
            return None;
        }
        let update = self.policy.update(&self.manifest);
        let earlier = std::mem::replace(&mut self.offered, self.policy.grant(&self.manifest));
        if self.standing != Standing::Legacy {
            return Some(Telling::Request(update));
        }
        // An old server keeps a set off until it is named as enabled.
        let now_on = self.in_force.iter().flat_map(Grant::feature_sets).filter(|(_, state)| state.is_ok());
        let enabled =
            update.enabled.or_else(|| (earlier != self.offered).then(|| now_on.map(|(name, _)| name.into()).collect()));
        let lists = [("enabled", enabled), ("disabled", update.disabled)];
        let lists: serde_json::Map<_, _> =
            lists.into_iter().filter_map(|(key, names)| Some((key.into(), json!(names?)))).collect();
        (!lists.is_empty()).then(|| Telling::Notification(lists.into()))
    }

    /// Takes the outcome of the policy request.
    pub fn conclude(&mut self, outcome: Outcome, events: &mut Events) -> Result<(), Failure> {
        let is_old = match &outcome {
            Err(RequestError::Rejected(error)) => error.code == Some(code::METHOD_NOT_FOUND),
            Err(RequestError::Unanswered(Why::TimedOut)) => self.manifest.predates_policy(),
            _ => false,
        };
        match outcome.map(|receipt| from_raw::<PolicyReceipt>(&receipt).unwrap_or_default()) {
            Ok(receipt) if receipt.accepted => {
                self.standing = Standing::Accepted;
                // The offer may have narrowed while the request was open.
                self.enforce(self.offered.intersection(&self.offer()), events);
            }
            Ok(receipt) => {
                let reason = printable(&format!("{:.200}", receipt.reason.as_deref().unwrap_or("no reason given")));
                match receipt.fallback.as_deref() {
                    Some("close") => {
                        let advice = "Allow what it needs with enabledCapabilities, or remove the server";
                        return Err(Failure::lasting(format!("it refused its grant ({reason}). {advice}")));
                    }
                    Some(_) => {}
                    None => _ = events.depart("its policy receipt has neither `accepted: true` nor a `fallback`"),
                }
                self.fall_back(&format!("it refused its grant ({reason})"), events);
            }
            Err(error) if self.standing == Standing::Accepted => {
                events.warn(&self.server, format!("it did not accept a new grant ({error}), so nothing was widened"));
            }
            Err(_) if is_old && !self.policy.strict => {
                events.warn(&self.server, "it predates the MCPL 0.5 policy exchange, so it runs in legacy mode".into());
                self.standing = Standing::Legacy;
                self.revise(events);
            }
            Err(error) => self.fall_back(&format!("it did not accept its grant ({error})"), events),
        }
        Ok(())
    }

    fn fall_back(&mut self, cause: &str, events: &mut Events) {
        events.warn(&self.server, format!("{cause}, so only its tools are used"));
        self.standing = Standing::NotAccepted;
        self.enforce(self.offer().tools_only(), events);
    }

    fn enforce(&mut self, grant: Grant, events: &mut Events) {
        if self.in_force.as_ref() != Some(&grant) {
            self.in_force = Some(grant.clone());
            events.push(Event::Granted(grant));
        }
    }
}
