//! The answers of git to the questions that the release rules ask.

use super::rules::releases::{CommitGraph, Movement};
use crate::git::{Ancestry, ObjectId, Repo};
use crate::workspace::commits::Commits;

impl CommitGraph for Commits<'_> {
    fn compare(&self, commit: &str, live: &str) -> Result<Movement, String> {
        let compare = |repo: &Repo, ids: &[ObjectId]| {
            let [commit, live] = [ids[0], ids[1]];
            if repo.range(&[commit], &[live])?.is_empty() {
                return Ok(Movement::default());
            }
            let is_backward = repo.range(&[live], &[commit])?.is_empty();
            let leaving = repo.changes(commit, live, &[], Ancestry::All)?;
            Ok(Movement {
                is_backward,
                leaving: self.describe(&leaving),
                doubt: None,
            })
        };
        self.answer(&[commit, live], compare)
            .map_err(|gap| gap.to_string())
    }

    fn differ(&self, one: &str, other: &str, paths: &[String]) -> Result<bool, String> {
        self.answer(&[one, other], |repo, ids| {
            repo.differ(ids[0], ids[1], paths)
        })
        .map_err(|gap| gap.to_string())
    }
}
