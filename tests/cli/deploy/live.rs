//! `live`, `changes` and `stats`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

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
        let (mut rng, repo) = (fastrand::Rng::with_seed(seed), Repo::new());
        let (tree, mut commits, mut deploys) = (
            repo.git("write-tree"),
            Vec::<(String, i64)>::new(),
            Vec::new(),
        );
        for n in 0..24 {
            let parents = (0..rng.usize(1..3))
                .filter_map(|_| rng.choice(&commits[commits.len().saturating_sub(4)..]));
            let parents: String = BTreeSet::from_iter(parents)
                .iter()
                .map(|(id, _)| format!(" -p {id}"))
                .collect();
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
        let (live, found) = (&deploys[7].0, &repo.json("live")[0]);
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
