//! Everything that knows git. gix answers where it can; the `git` program does the rest.

mod history;
pub mod hooks;
mod objects;
mod program;
mod remote;
mod repo;
mod staged;

pub use history::Change;
pub use objects::{ObjectId, Objects, tree_path};
pub use remote::{Pushed, Remote};
pub use repo::{Repo, UNSHALLOW};
pub use staged::Staged;
