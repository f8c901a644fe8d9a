//! All access to git. The gix library is used where possible, and the `git` program for the rest.

mod branch_writer;
mod branches;
mod checkout;
mod deepen;
pub mod filters;
mod history;
mod merge_driver;
mod remote_paths;
mod worktree;

mod objects;
mod parking;
mod program;
mod range;
pub mod raw;
mod remote;
mod repo;
mod settings;
mod staged;
mod store;

pub use branch_writer::RemoteBranch;
pub use branches::Branches;
pub use checkout::committed_at;
pub use deepen::FetchDepth;
pub use history::{FileChange, FileHistory};
pub use objects::{Node, ObjectId, Objects, TreeEntry, looks_like_id, tree_path};
pub use parking::{Head, Parking};
pub use range::{Ancestry, Gap, Presence, RangeCommit};
pub use remote::{DEFAULT_REF, Listing, PushFailure, Reach, RemoteRef, is_ref_name};
pub use repo::{Repo, UNSHALLOW};
pub use staged::Staged;
pub use store::ObjectReader;
pub use worktree::TemporaryWorktree;
