//! All access to git. The gix library is used where possible, and the `git` program for the rest.

mod branch_writer;
mod branches;
mod checkout;
mod deepen;
pub mod filters;
mod graph;
mod history;
mod merge_driver;
mod objects;
mod parking;
mod paths;
mod program;
pub mod raw;
mod reflog;
mod remote;
mod remote_paths;
mod repo;
mod settings;
mod staged;
mod store;
mod switch;

pub use branch_writer::RemoteBranch;
pub use branches::Branches;
pub use checkout::committed_at;
pub use deepen::FetchDepth;
pub use graph::{Gap, Graph};
pub use history::{FileChange, FileHistory};
pub use merge_driver::sweep_merge_files;
pub use objects::{Node, ObjectId, Objects, TreeEntry, looks_like_id, tree_path};
pub use parking::{Head, Parking};
pub use paths::Paths;
pub use reflog::RewrittenCommit;
pub use remote::{DEFAULT_REF, Listing, PushFailure, Reach, RemoteRef, is_ref_name};
pub use repo::{Repo, UNSHALLOW};
pub use staged::Staged;
pub use store::ObjectReader;
