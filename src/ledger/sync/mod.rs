//! Sharing the journal through a ref on a remote.

mod commits;
mod comparison;
mod cursor;
mod exchange;
mod remote;
mod volumes;

pub(super) use cursor::Cursor;
pub use exchange::Traffic;
pub(super) use exchange::{Exchange, SyncFailure};
pub use remote::{Link, Remote};
