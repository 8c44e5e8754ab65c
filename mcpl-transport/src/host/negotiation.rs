//! Which grant is in force, as the policy, the manifest and the server's receipts change it. No I/O and no clock.

use mcpl_proto::{Grant, Manifest, Policy, PolicyReceipt, code, from_raw};
use serde_json::{Value, json};

use super::Failure;
use super::event::{Event, Events};
use crate::link::printable;
use crate::peer::Outcome;
use crate::{RequestError, Why};

pub(super) struct Negotiation {
    /// Where the operator allows capabilities, for the advice in an error.
    enabled_capabilities_setting: String,
    pub policy: Policy,
    pub manifest: Manifest,
    /// `None` until the first exchange ends.
    in_force: Option<Grant>,
    /// What the last policy request offered.
    offered: Grant,
    acceptance: Acceptance,
    /// The policy or the manifest has changed since the server was last told its grant.
    needs_update: bool,
}

/// A `featureSets/update` to send. A server in legacy mode reads it only as a notification.
pub(super) enum Update {
    Request(mcpl_proto::PolicyUpdate),
    Notification(Value),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Acceptance {
    NotAccepted,
    Accepted,
    /// The server predates the policy exchange, and holds its grant without having accepted it.
    Legacy,
}

impl Negotiation {
    pub fn new(policy: Policy, enabled_capabilities_setting: &str) -> Self {
        Self {
            enabled_capabilities_setting: enabled_capabilities_setting.to_owned(),
            policy,
            manifest: Manifest::default(),
            in_force: None,
            offered: Grant::default(),
            acceptance: Acceptance::NotAccepted,
            needs_update: false,
        }
    }

    pub fn in_force(&self) -> Option<&Grant> {
        self.in_force.as_ref()
    }

    /// The grant that the policy and the manifest make now.
    pub fn offer(&self) -> Grant {
        self.policy.grant(&self.manifest)
    }

    /// Call this after the policy or the manifest changes. A narrower grant is in force at once, and the server
    /// is told by [`Self::next_update`].
    pub fn revise(&mut self, events: &mut Events) {
        if self.acceptance == Acceptance::Legacy && self.policy.strict {
            self.acceptance = Acceptance::NotAccepted;
            self.in_force = self.in_force.as_ref().map(Grant::tools_only);
            events.push(Event::Granted(self.in_force.clone().unwrap_or_default()));
        }
        if !self.manifest.is_mcpl() {
            return self.enforce(self.offer(), events);
        }
        self.needs_update = true;
        match (self.acceptance, &self.in_force) {
            (Acceptance::Legacy, _) => self.enforce(self.policy.legacy_grant(&self.manifest), events),
            (_, Some(grant)) => self.enforce(grant.intersection(&self.offer()), events),
            (_, None) => {}
        }
    }

    /// What to send now. Call this only when the owner has seen every event, and no policy request is open.
    pub fn next_update(&mut self) -> Option<Update> {
        if !std::mem::take(&mut self.needs_update) {
            return None;
        }
        let update = self.policy.update(&self.manifest);
        let earlier = std::mem::replace(&mut self.offered, self.policy.grant(&self.manifest));
        if self.acceptance != Acceptance::Legacy {
            return Some(Update::Request(update));
        }
        // An old server keeps a set off until it is named as enabled.
        let now_on = self.in_force.iter().flat_map(Grant::feature_sets).filter(|(_, state)| state.is_ok());
        let enabled =
            update.enabled.or_else(|| (earlier != self.offered).then(|| now_on.map(|(name, _)| name.into()).collect()));
        let lists = [("enabled", enabled), ("disabled", update.disabled)];
        let lists: serde_json::Map<_, _> =
            lists.into_iter().filter_map(|(key, names)| Some((key.into(), json!(names?)))).collect();
        (!lists.is_empty()).then(|| Update::Notification(lists.into()))
    }

    /// Takes the outcome of the policy request.
    pub fn answered(&mut self, outcome: Outcome, events: &mut Events) -> Result<(), Failure> {
        let predates_policy = match &outcome {
            Err(RequestError::Rejected(error)) => error.code == Some(code::METHOD_NOT_FOUND),
            Err(RequestError::Unanswered(Why::TimedOut)) => self.manifest.predates_policy(),
            _ => false,
        };
        match outcome.map(|receipt| from_raw::<PolicyReceipt>(&receipt).unwrap_or_default()) {
            Ok(receipt) if receipt.accepted => {
                self.acceptance = Acceptance::Accepted;
                // The offer may have narrowed while the request was open.
                self.enforce(self.offered.intersection(&self.offer()), events);
            }
            Ok(receipt) => {
                let reason = printable(&format!("{:.200}", receipt.reason.as_deref().unwrap_or("no reason given")));
                match receipt.fallback.as_deref() {
                    Some("close") => {
                        let setting = &self.enabled_capabilities_setting;
                        let advice = format!("Allow what it needs with {setting}, or remove the server");
                        return Err(Failure::permanent(format!("it refused its grant ({reason}). {advice}")));
                    }
                    Some(_) => {}
                    None => _ = events.depart("its policy receipt has neither `accepted: true` nor a `fallback`"),
                }
                self.allow_only_tools(&format!("it refused its grant ({reason})"), events);
            }
            Err(error) if self.acceptance == Acceptance::Accepted => {
                events.warn(format!("it did not accept a new grant ({error}), so nothing was widened"));
            }
            Err(_) if predates_policy && !self.policy.strict => {
                events.warn("it predates the MCPL 0.5 policy exchange, so it runs in legacy mode".into());
                self.acceptance = Acceptance::Legacy;
                self.revise(events);
            }
            Err(error) => self.allow_only_tools(&format!("it did not accept its grant ({error})"), events),
        }
        Ok(())
    }

    fn allow_only_tools(&mut self, cause: &str, events: &mut Events) {
        events.warn(format!("{cause}, so only its tools are used"));
        self.acceptance = Acceptance::NotAccepted;
        self.enforce(self.offer().tools_only(), events);
    }

    fn enforce(&mut self, grant: Grant, events: &mut Events) {
        if self.in_force.as_ref() != Some(&grant) {
            self.in_force = Some(grant.clone());
            events.push(Event::Granted(grant));
        }
    }
}
