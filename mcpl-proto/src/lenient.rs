//! Reads what a peer meant even when part of it is wrong: a bad field is absent, and a bad list entry is left out.

use serde::{Deserialize, Deserializer};
use serde_json::{Value, value::RawValue};

/// A type that can be a field of a wire type.
pub(crate) trait Lenient: Sized {
    fn read(raw: &RawValue) -> Option<Self>;

    fn is_absent(&self) -> bool {
        false
    }
}

/// Declares structs whose fields are all public, in camel case on the wire, and read leniently.
macro_rules! wire_types {
    (derive $extra:tt $(
        $(#[$doc:meta])*
        struct $name:ident { $($(#[$attr:meta])* $field:ident: $type:ty,)* }
    )*) => {$(
        $(#[$doc])*
        #[derive $extra]
        #[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name {$(
            $(#[$attr])*
            #[serde(deserialize_with = "crate::lenient::field")]
            #[serde(skip_serializing_if = "crate::lenient::Lenient::is_absent")]
            #[allow(missing_docs, reason = "each is the member of the same name in the specification")]
            pub $field: $type,
        )*}

        impl crate::lenient::Lenient for $name {
            fn read(raw: &serde_json::value::RawValue) -> Option<Self> {
                crate::from_raw(raw)
            }
        }
    )*};
}

/// Makes a value that serde cannot read count as absent.
macro_rules! absent_if_invalid {
    ($($type:ty),*) => {$(
        impl crate::lenient::Lenient for $type {
            fn read(raw: &serde_json::value::RawValue) -> Option<Self> {
                crate::lenient::strict(raw)
            }
        }
    )*};
}

pub(crate) use {absent_if_invalid, wire_types};

pub(crate) fn field<'de, D: Deserializer<'de>, T: Lenient + Default>(input: D) -> Result<T, D::Error> {
    Ok(T::read(&Box::<RawValue>::deserialize(input)?).unwrap_or_default())
}

pub(crate) fn strict<'a, T: Deserialize<'a>>(raw: &'a RawValue) -> Option<T> {
    serde_json::from_str::<Option<T>>(raw.get()).ok()?
}

absent_if_invalid!(bool, u64, f64, Value, Box<RawValue>);

impl Lenient for String {
    /// Platforms with numeric ids often pass them on as numbers.
    fn read(raw: &RawValue) -> Option<Self> {
        strict(raw).or_else(|| strict::<serde_json::Number>(raw).map(|_| raw.get().to_owned()))
    }
}

impl<T: Lenient> Lenient for Option<T> {
    /// `null` reaches the innermost option, so that `Option<Option<_>>` tells it from absence.
    fn read(raw: &RawValue) -> Option<Self> {
        T::read(raw).map(Some).or_else(|| (raw.get() == "null").then_some(None))
    }

    fn is_absent(&self) -> bool {
        self.is_none()
    }
}

impl<T: Lenient> Lenient for Vec<T> {
    /// A lone value is a list of one, which is how `content` may be a string.
    fn read(raw: &RawValue) -> Option<Self> {
        match strict::<Vec<&RawValue>>(raw) {
            Some(entries) => Some(entries.into_iter().filter_map(T::read).collect()),
            None => T::read(raw).map(|only| vec![only]),
        }
    }
}
