//! `live`, `changes` and `stats`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::deploy::releases::{at, change, committed};
use crate::support::{Repo, assert_has, column};

fn hour(n: i64) -> String {
    (chrono::DateTime::from_timestamp(1_788_000_000, 0).unwrap() + chrono::TimeDelta::hours(n))
        .format("%FT%T.000Z")
        .to_string()
}

#[test]
fn each_target_has_its_own_commit_and_its_own_way_back() {
    let repo = Repo::configured("[channel.site]\nmax_age = '9d'\ntargets = ['en', 'fr']");
    let old = repo.commit("Old");
    repo.at(&hour(1)).ok("receipt write");
    repo.write("page", "fixed");
    let fix = repo.at(&hour(2)).commit("Fix the page");
    (3..5).for_each(|n| drop(repo.at(&hour(n)).ok("receipt write --target fr")));
    repo.at(&hour(5)).run("run --target en -- false").exits(1);
    let live = repo.json("live");
    assert_has(
        &live[0],
        json!({ "target": "en", "commit": old, "previous": null, "behind": 1, "laterFailure": true }),
    );
    assert_has(
        &live[1],
        json!({ "target": "fr", "commit": fix, "at": hour(3), "lastSuccessAt": hour(4), "previous": old, "behind": 0, "laterFailure": false }),
    );
    repo.run("live --contains HEAD").exits(2).says("not live");
    repo.ok("live --contains HEAD~");
    assert_has(
        &repo.json("changes")[0],
        json!({ "commit": fix, "subject": "Fix the page", "change": "added" }),
    );
    repo.ok("changes --target fr").says("no changes");
    for view in ["status", "report -o -"] {
        repo.run(view).says(&old[..10]).says("1 commit behind HEAD");
    }
    repo.ok("metrics")
        .says("kittyclaw_live_behind_commits{channel=\"site\",target=\"en\"} 1");

    let mistake = repo.json("receipt write --target en")["id"].clone();
    repo.ok("live --contains HEAD");
    repo.ok(&format!("receipt void {mistake}"));
    assert_eq!(repo.json("live")[0]["commit"], old);
}

#[test]
fn stats_count_failures_recoveries_and_durations() {
    let repo = Repo::new();
    for (n, status) in [
        (0, "success"),
        (2, "failure"),
        (3, "failure"),
        (6, "success"),
        (8, "cancelled"),
    ] {
        repo.at(&hour(n))
            .ok(&format!("receipt write --run r{n} --status started"));
        repo.at(&hour(n).replace(":40:", &format!(":4{n}:")))
            .ok(&format!("receipt write --run r{n} --status {status}"));
    }
    let all = json!({ "deploys": 2, "changeFailureRate": 0.5, "medianTimeToRecoverSeconds": 14_640.0, "medianDurationSeconds": 150.0, "longestDurationSeconds": 360.0 });
    assert_has(&repo.json("stats")[0], all);
    assert_has(
        &repo.json(&format!("stats --since {}", hour(5)))[0],
        json!({ "deploys": 1, "failures": 0, "medianLeadTimeSeconds": null }),
    );
}

#[test]
fn a_missing_commit_is_unknown_and_never_a_wrong_count() {
    let origin = Repo::configured("sync = 'origin'");
    let commits: Vec<_> = (0..4)
        .map(|n| origin.commit(&format!("Change {n}")))
        .collect();
    let hub = origin.clone_to("hub.git", "--bare").with_journal();
    let full = hub.clone_to("full", "");
    [0, 1]
        .into_iter()
        .for_each(|n| drop(full.ok(&format!("receipt write --commit {}", commits[n]))));
    let shallow = hub.clone_to("shallow", "--depth 1");
    shallow.ok("journal sync");
    shallow.write("kittyclaw.toml", "");
    assert_eq!(shallow.ok("live --json").json()[0]["behind"], Value::Null);
    for command in ["live", "changes", "stats"] {
        shallow
            .ok(command)
            .says("unknown")
            .says("git fetch --unshallow");
    }
    shallow.run("live --contains HEAD").exits(3);
    shallow.git(&format!("fetch -q --depth 1 origin {}", commits[1]));
    assert_eq!(shallow.json("live")[0]["behind"], Value::Null);
    assert_eq!(
        hub.clone_to("deep-enough", "--depth 3").json("live")[0]["behind"],
        2
    );
}

#[test]
fn the_answers_agree_with_git_on_histories_with_merges_and_rollbacks() {
    for seed in 0..6 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let repo = Repo::new();
        let mut commits = Vec::<(String, i64)>::new();
        let mut deploys = Vec::new();
        for n in 0..24 {
            let parents = (0..rng.usize(1..3))
                .filter_map(|_| rng.choice(&commits[commits.len().saturating_sub(4)..]));
            let parents = BTreeSet::from_iter(parents.map(|(id, _)| id));
            // Each commit has its parents' files, and one of its own.
            let ancestry = String::from_iter(
                parents
                    .iter()
                    .map(|id| format!("git log --format=%s {id};")),
            );
            let entry = "100644 blob $(git hash-object -w /dev/null)";
            let listing = format!(
                "{{ {ancestry} echo c{n}; }} | sort -u | sed \"s/^/{entry}\t/\" | git mktree"
            );
            let tree = repo.sh(&listing).exits(0).stdout;
            let parents = String::from_iter(parents.iter().map(|id| format!(" -p {id}")));
            commits.push((
                repo.at(&hour(n))
                    .git(&format!("commit-tree {tree} -m c{n}{parents}")),
                n,
            ));
            if n % 3 == 2 {
                let (commit, _) = rng
                    .choice(&commits[commits.len().saturating_sub(7)..])
                    .unwrap();
                repo.at(&hour(n))
                    .ok(&format!("receipt write --run r{n} --commit {commit}"));
                deploys.push((commit.clone(), n));
            }
        }
        repo.git(&format!("update-ref HEAD {}", commits[23].0));
        let listed = |range: String| {
            BTreeSet::from_iter(
                repo.git(&format!("rev-list {range}"))
                    .lines()
                    .map(String::from),
            )
        };
        let found = &repo.json("live")[0];
        let live = &deploys[7].0;
        // A deploy of an ancestor makes the commit that it replaces bad.
        let bad = deploys
            .array_windows()
            .filter(|[(old, _), (new, _)]| old != new && listed(old.clone()).contains(new));
        assert!(
            bad.into_iter()
                .all(|[(bad, _), _]| found["previous"] != **bad),
            "seed {seed}"
        );
        assert_has(
            found,
            json!({ "commit": live, "behind": listed(format!("{live}..HEAD")).len() }),
        );

        for [(from, a), (to, b)] in deploys.array_windows() {
            let changes = repo.json(&format!("changes --from r{a} --to r{b}"));
            for (change, range) in [
                ("added", format!("{from}..{to}")),
                ("removed", format!("{to}..{from}")),
            ] {
                let ours = changes
                    .as_array()
                    .unwrap()
                    .iter()
                    .filter(|one| one["change"] == change);
                assert_eq!(
                    BTreeSet::from_iter(ours.map(|one| one["commit"].as_str().unwrap().into())),
                    listed(range),
                    "seed {seed}"
                );
            }
        }

        let contents: Vec<_> = deploys
            .iter()
            .map(|(commit, n)| (listed(commit.clone()), *n))
            .collect();
        let mut lead_times = Vec::new();
        for (commit, made) in &commits {
            let first = contents
                .iter()
                .find(|(all, _)| all.contains(commit))
                .map(|(_, n)| *n);
            let ran = repo
                .run(&format!("live --json --contains {commit}"))
                .exits(if contents[7].0.contains(commit) { 0 } else { 2 });
            assert_eq!(
                column(&ran.json(), "firstLiveAt"),
                json!([first.map(hour)]),
                "seed {seed}"
            );
            lead_times.extend(
                first
                    .filter(|n| *n > deploys[0].1)
                    .map(|n| (n - made) * 3600),
            );
        }
        lead_times.sort_unstable();
        let median = (lead_times[(lead_times.len() - 1) / 2] + lead_times[lead_times.len() / 2])
            as f64
            / 2.0;
        assert_eq!(
            repo.json("stats")[0]["medianLeadTimeSeconds"],
            median,
            "seed {seed}"
        );
    }
}

#[test]
fn a_cherry_pick_is_live_a_revert_is_not_and_lead_time_is_the_authors() {
    let repo = committed("");
    repo.ok("receipt write");
    change(&repo, "feature");
    let fix = change(&repo, "fix");
    repo.git("checkout -qb hot HEAD~2");
    at(&repo, "15:00").git(&format!("cherry-pick {fix}"));
    let repo = at(&repo, "15:00");
    repo.ok("receipt write");
    assert_eq!(repo.json("stats")[0]["medianLeadTimeSeconds"], 3.0 * 3600.0);
    repo.ok(&format!("live --contains {fix}"))
        .says("first shipped 2026-08-30 15:00");
    repo.git("checkout -q main");
    assert_eq!(
        column(&repo.json("changes"), "subject"),
        json!(["Change feature"])
    );
    for (code, word) in [(2, "reverted"), (0, "live")] {
        repo.git("revert --no-edit HEAD");
        repo.ok("receipt write");
        repo.run(&format!("live --contains {fix}"))
            .exits(code)
            .says(word);
    }
}

#[test]
fn the_revert_of_a_merge_reverts_what_it_brought() {
    let repo = committed("");
    repo.git("checkout -qb topic");
    let work = change(&repo, "work");
    repo.sh("git checkout -q main && git merge -q --no-ff topic && git revert --no-edit -m1 HEAD")
        .exits(0);
    repo.ok("receipt write");
    repo.run(&format!("live --contains {work}"))
        .exits(2)
        .says("reverted");
}

#[test]
fn work_that_is_still_going_is_running() {
    let repo = committed("");
    let said = repo.ok("run -- kittyclaw live").stdout;
    assert!(
        said.contains("running") && !said.contains("failed"),
        "{said}"
    );
    repo.ok("receipt write --run long --status started");
    assert_has(
        &repo.json("live")[0],
        json!({ "running": true, "laterFailure": false }),
    );
    assert_has(
        &at(&repo, "13:01").json("live")[0],
        json!({ "running": false, "laterFailure": true }),
    );
}

#[test]
fn a_squashed_branch_is_live_and_no_longer_a_change() {
    let repo = committed("");
    repo.git("switch -qc topic");
    change(&repo, "one");
    change(&repo, "two");
    repo.sh("git switch -q main && git merge -q --squash topic && git commit -qm Squash")
        .exits(0);
    change(&repo, "one");
    repo.ok("receipt write");
    repo.ok("live --contains topic");
    repo.ok("live --contains topic~");
    assert!(
        !column(&repo.json("changes --to topic"), "change")
            .to_string()
            .contains("added")
    );
}

#[test]
fn a_channel_whose_paths_a_commit_does_not_touch_has_no_say() {
    let repo = committed("[channel.site]\npaths = 'site'\n[channel.api]\npaths = 'api'");
    change(&repo, "site/page");
    repo.ok("receipt write --channel api");
    change(&repo, "api/main");
    change(&repo, "site/page");
    repo.run("live --contains HEAD").exits(2);
    repo.ok("receipt write --channel site");
    assert_eq!(
        column(&repo.ok("live --json --contains HEAD").json(), "channel"),
        json!(["site"])
    );
    repo.run("live --contains HEAD~").exits(2);
}

#[test]
fn changes_takes_revisions_as_well_as_runs() {
    let repo = committed("");
    repo.ok("receipt write --run first");
    change(&repo, "one");
    change(&repo, "two");
    assert_eq!(
        column(&repo.json("changes --from first --to HEAD~"), "subject"),
        json!(["Change one"])
    );
    assert_eq!(
        column(&repo.json("changes --from main~"), "subject"),
        json!(["Change two"])
    );
    repo.run("changes --to nothing")
        .exits(3)
        .says("names no run, receipt or commit");
}
