//! The rules that keep releases true of the site, and the questions to git that they rest on.
//!
//! | Rule | Where |
//! |---|---|
//! | Live work never leaves by accident | [`keeping`] |
//! | A rollback restores other files | [`way_back`] |
//! | What was rolled back stays out until it is mended | [`holds`] |
//! | Uncommitted edits are no release, and a commit soaks only while it is healthy | [`promotion`] |
//!
//! The fifth rule, that a command always runs in the same folder, is `deploy/run/checkout.rs`.

pub mod holds;
pub mod keeping;
pub mod promotion;
pub mod way_back;

/// The most commits that a message lists by name.
const MOST_NAMED: usize = 10;

/// Git's answer or, if this clone cannot tell even after a fetch, the reason.
pub type Answer<T> = Result<T, String>;

/// What git can say about commits. Every question looks only at one channel's `paths`.
pub trait CommitGraph {
    /// Whether two commits have the same files.
    fn same(&self, one: &str, other: &str) -> Answer<bool>;

    /// Whether `commit` has everything that `other` and its ancestors bring.
    fn has(&self, commit: &str, other: &str) -> Answer<bool>;

    /// The commits in the history of `tip` whose changes `commit` does not carry, newest first.
    fn lacking(&self, commit: &str, tip: &str) -> Answer<Vec<String>>;

    /// As [`Self::lacking`], but a file that one of those commits adds is also looked for under other names.
    fn lacking_even_moved(&self, commit: &str, tip: &str) -> Answer<Vec<String>>;

    fn is_ancestor(&self, ancestor: &str, commit: &str) -> Answer<bool>;

    fn parents(&self, commit: &str) -> Answer<Vec<String>>;

    /// The commits that are reverted or named in a `Fixes:` trailer by those which `commit` has and `base` does not.
    fn named_since(&self, base: &str, commit: &str) -> Answer<Vec<String>>;

    /// Whether reverting `taken`, the commits that lead from `restored` to `bad`, would change nothing in `commit`.
    fn is_undone_in(
        &self,
        commit: &str,
        taken: &[String],
        restored: &str,
        bad: &str,
    ) -> Answer<bool>;

    /// The commits that this clone's reflog shows to be amends or rebases of `commit`.
    fn rewrites_of(&self, commit: &str) -> Vec<String>;

    /// The files that differ between two commits and match `patterns`, whether or not they are in `paths`.
    fn differing(&self, one: &str, other: &str, patterns: &[String]) -> Answer<Vec<String>>;

    /// A commit as one line: the start of its id, and its subject.
    fn describe(&self, commit: &str) -> String;
}

/// The first few of `items`, each made a line by `describe`, followed by a line that counts the rest.
pub fn first_few<T>(items: &[T], describe: impl Fn(&T) -> String) -> Vec<String> {
    let mut lines = Vec::from_iter(items.iter().take(MOST_NAMED).map(describe));
    if items.len() > MOST_NAMED {
        lines.push(format!("and {} more", items.len() - MOST_NAMED));
    }
    lines
}

/// The first few of `commits` as lines of a message.
pub fn listed(commits: &[String], graph: &dyn CommitGraph) -> Vec<String> {
    first_few(commits, |commit| graph.describe(commit))
}
