//! The servers and their channels, and sets of those who may hear something.

use std::fmt;
use std::ops::{BitAnd, BitOr};

use fastrand::Rng;

pub const AGENTS: [&str; 2] = ["ada", "bob"];
/// Each one's messages go to the agent at the same position.
pub const SERVERS: [&str; 2] = ["north", "south"];
/// Each server has all of these ids, so a bare one is ambiguous. `nook` is shared until a message there is private.
pub const CHANNELS: [&str; 6] = ["hall", "call", "side", "nook", "a:dm:1", "a:dm:2"];

/// A channel of one server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub server: usize,
    pub id: &'static str,
}

/// A set of places, and of the two listeners that are not places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hearers(u32);

impl Place {
    pub fn random(server: usize, rng: &mut Rng) -> Self {
        Self { server, id: CHANNELS.get(rng.usize(..8)).unwrap_or(if rng.bool() { &"call" } else { &"a:dm:1" }) }
    }

    /// Takes a bare id too.
    pub fn named(server: usize, name: &str) -> Option<Self> {
        Self::all().find(|place| place.server == server && (place.id == name || place.bare_id() == name))
    }

    /// Those that the host could mean by `#hall (north:hall)`, `#hall (hall)` or `north:hall`.
    pub fn described(description: &str) -> impl Iterator<Item = Self> {
        let name = description.rsplit('(').next().unwrap_or_default().trim_end_matches(')');
        Self::all().filter(move |place| name == place.id || name == place.to_string())
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..SERVERS.len()).flat_map(|server| CHANNELS.map(|id| Self { server, id }))
    }

    /// The network's own id, by which an edit names its channel.
    pub fn bare_id(self) -> &'static str {
        self.id.rsplit(':').next().unwrap_or(self.id)
    }

    pub fn is_direct(self) -> bool {
        self.id.contains(":dm:")
    }

    pub fn takes_early_speech(self) -> bool {
        ["hall", "call", "a:dm:1"].contains(&self.id)
    }

    pub fn hearers(self) -> Hearers {
        Hearers(4 << Self::all().position(|place| place == self).expect("every place is listed"))
    }
}

impl Hearers {
    pub const NOBODY: Self = Self(0);
    pub const EVERYONE: Self = Self(u32::MAX);
    /// The agent's shared memory.
    pub const SHARED: Self = Self(1);
    /// Whatever a tool reaches when it names no channel.
    pub const OUTSIDE: Self = Self(2);

    pub fn of(places: impl Iterator<Item = Place>) -> Self {
        places.fold(Self::NOBODY, |all, place| all | place.hearers())
    }

    /// For the store's name of an audience.
    pub fn of_audience(name: &str) -> Self {
        let place = || {
            let (server, id) = name.strip_prefix("channel:")?.split_once(':')?;
            Place::named(SERVERS.iter().position(|name| *name == server)?, id)
        };
        if name == "shared" { Self::SHARED } else { place().expect("an unknown audience").hearers() }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self & other != Self::NOBODY
    }
}

impl BitAnd for Hearers {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Hearers {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", SERVERS[self.server], self.id)
    }
}
