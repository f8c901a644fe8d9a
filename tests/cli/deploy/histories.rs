//! On random histories, the answers about commits are those of real git, in every kind of clone.

use std::collections::BTreeSet;

use crate::deploy::releases::{SHIP, change, refuses, served};
use crate::support::Repo;

/// Pushes a history of merges, reverts, cherry-picks and forks, with a branch `bN` at its Nth commit.
fn random_history(author: &Repo, rng: &mut fastrand::Rng) -> Vec<String> {
    let mut commits = Vec::<String>::new();
    for n in 0..14 {
        if let Some(other) = rng.choice(&commits) {
            let attempt = match rng.u8(..6) {
                0 => format!("merge -q --no-edit {other}"),
                1 => format!("revert --no-edit {other}"),
                2 => format!("cherry-pick -x {other}"),
                3 => format!("checkout -q --detach {other}"),
                _ => "status".into(),
            };
            if author.try_git(&attempt).code != 0 {
                author.git("reset -q --hard");
            }
        }
        commits.push(change(author, &format!("file{n}")));
        author.git(&format!("push -q origin HEAD:refs/heads/b{n}"));
    }
    commits
}

/// The commits of `tip` that `git cherry` does not find in `commit`.
fn lacking(author: &Repo, commit: &str, tip: &str) -> BTreeSet<String> {
    let listed = author.git(&format!(
        "rev-list --no-merges --cherry-pick --right-only {commit}...{tip}"
    ));
    listed.lines().map(String::from).collect()
}

fn is_revert(author: &Repo, commit: &str) -> bool {
    author
        .git(&format!("log -1 --format=%s {commit}"))
        .starts_with("Re")
}

#[test]
fn full_shallow_and_partial_clones_agree_with_git() {
    for seed in 0..4 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let hub = Repo::hub(&format!("sync = 'origin'\n[channel.site]\n{SHIP}"));
        hub.git("config uploadpack.allowFilter true");
        let author = hub.clone_to("author", "");
        let commits = random_history(&author, &mut rng);
        let merges = author.git("rev-list --all --merges");
        let mut live = commits[0].clone();
        author.ok(&format!("run --commit {live}"));
        for step in 0..10 {
            let n = rng.usize(step..step + 5);
            let flags = rng
                .choice([
                    "",
                    "--depth 1",
                    "--filter blob:none",
                    "--depth 1 --filter blob:none",
                ])
                .unwrap();
            let clone = hub.clone_to(&format!("clone{step}"), &format!("--branch b{n} {flags}"));
            let commit = &commits[n];
            let changes = clone.json("changes");
            for (kind, base, tip) in [("added", &live, commit), ("removed", commit, &live)] {
                let ours = changes
                    .as_array()
                    .unwrap()
                    .iter()
                    .filter(|one| one["change"] == kind);
                let ours = ours.map(|one| one["commit"].as_str().unwrap().to_owned());
                // Git also lists a revert of what the other side never had, which would change nothing there.
                let is_compared = |id: &String| !merges.contains(id) && !is_revert(&author, id);
                assert_eq!(
                    BTreeSet::from_iter(ours.filter(is_compared)),
                    BTreeSet::from_iter(
                        lacking(&author, base, tip).into_iter().filter(is_compared)
                    ),
                    "seed {seed}, step {step}, {kind}, clone {flags}"
                );
            }
            if lacking(&author, commit, &live).is_empty() {
                clone.ok("run");
                live.clone_from(commit);
            } else {
                refuses(&clone, "run", "outdated");
            }
            assert_eq!(served(&hub), live, "seed {seed}");
        }
    }
}
