//! Everything that knows git. gix answers where it can; the `git` program does the rest.

mod checkout;
pub mod filters;
mod history;
pub mod hooks;

mod objects;
mod program;
mod range;
pub mod raw;
mod remote;
mod repo;
mod settings;
mod staged;
mod store;

pub use history::{FileChange, FileHistory};
pub use objects::{Node, ObjectId, Objects, TreeEntry, looks_like_id, tree_path};
pub use range::{Gap, RangeCommit};
pub use remote::{DEFAULT_REF, PushFailure, Reach, RemoteRef, is_ref_name};
pub use repo::{Repo, UNSHALLOW};
pub use staged::Staged;
pub use store::ObjectReader;
