//! The manifest that describes a service.

use mcpl_proto::{Capability, Manifest};
use serde_json::json;

use super::Service;

const CHAT: [Capability; 4] = [
    Capability::ChannelsRegister,
    Capability::ChannelsLifecycle,
    Capability::ChannelsIncoming,
    Capability::ChannelsPublish,
];

pub(super) fn of(service: &impl Service) -> Manifest {
    let mut manifest = json!({ "version": "0.5", "channels": {} });
    // A service has no methods for the capabilities outside `channels`, so it cannot honour them.
    let paths = CHAT.iter().chain(service.extra_capabilities()).map(|capability| capability.path());
    for name in paths.filter_map(|path| path.strip_prefix("channels.")) {
        manifest["channels"][name] = true.into();
    }
    Manifest::new(manifest, !service.tools().is_empty())
}
