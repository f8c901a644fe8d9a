//! Default values, for `#[serde(default = "…")]` on the field that declares a setting.

use std::num::NonZeroU32;

use serde::de::DeserializeOwned;

use crate::time::Span;

/// The settings of a table that gives no key.
pub fn of_empty_table<T: DeserializeOwned>() -> T {
    toml::Table::new()
        .try_into()
        .expect("every key has a default")
}

pub fn seconds<const N: u32>() -> Span {
    Span::seconds(N)
}

pub fn minutes<const N: u32>() -> Span {
    Span::minutes(N)
}

pub fn hours<const N: u32>() -> Span {
    Span::hours(N)
}

pub fn days<const N: u32>() -> Span {
    Span::days(N)
}

pub fn number<T: From<u8>, const N: u8>() -> T {
    N.into()
}

pub fn positive<const N: u32>() -> NonZeroU32 {
    const { NonZeroU32::new(N).expect("the default is not zero") }
}

pub fn yes() -> bool {
    true
}
