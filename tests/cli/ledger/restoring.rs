//! A journal that is restored, mended or fetched again, while its caches stay behind.

use serde_json::json;

use crate::support::queue::{CONFIG, alternating};
use crate::support::{DAILY, DEPLOY, JOURNAL, Repo, assert_has};

/// Gives the repository a long journal of successes, and caches of it. It returns the lines.
fn fill(repo: &Repo) -> Vec<String> {
    let success = |n| json!({ "kind": "receipt", "channel": "daily", "status": "success", "run": format!("r-{n}") });
    repo.forge((1..=2400).map(success));
    repo.ok("receipt show r-1");
    let journal = repo.read(JOURNAL);
    journal.split_inclusive('\n').map(String::from).collect()
}

/// The same records, with two of one length in each other's place, far apart and far from the end.
fn reordered(lines: &[String]) -> String {
    let mut lines = lines.to_vec();
    lines.swap(1000, 1999);
    lines.concat()
}

#[test]
fn a_copy_in_another_order_gives_no_second_deploy() {
    for (command, code) in [
        ("run --run r-1001", 0),
        ("receipt write --run r-1001", 0),
        ("receipt write --run r-1001 --status failure", 2),
    ] {
        let repo = Repo::configured(&format!("{DAILY}{DEPLOY}"));
        let lines = fill(&repo);
        repo.write(JOURNAL, reordered(&lines));
        repo.run(command).exits(code);
        assert!(!repo.has("../deploys"));
        assert_eq!(repo.records().len(), lines.len(), "{command}");
    }
}

#[test]
fn a_copy_in_another_order_gives_no_second_post() {
    let step = |n| json!({ "kind": "step", "channel": "daily", "status": "success", "run": format!("r-{n}") });
    for is_realigned in [false, true] {
        let repo = Repo::stocked(&alternating("2026-09-06T01", 2));
        let post = "command = ['sh', '-c', 'cat >> ../posted']";
        repo.write("kittyclaw.toml", format!("{CONFIG}{post}"));
        repo.commit("Post with a command");
        repo.forge((0..10).map(step));
        repo.ok("queue send").says("sent p1");
        let up_to_the_post = repo.records().len();
        repo.at("2026-09-07T01:00:00Z").ok("queue send");
        repo.forge((10..200).map(step));
        let later = repo.at("2026-09-20T01:00:00Z");
        later.ok("receipt write");
        let posted = repo.read("../posted");

        // In this copy the first post lies before the place where the checkpoint has its week begin.
        let journal = repo.read(JOURNAL);
        let mut lines: Vec<_> = journal.split_inclusive('\n').collect();
        lines[..up_to_the_post].rotate_left(10);
        repo.write(JOURNAL, lines.concat());
        // The commit that took the rows out is lost.
        repo.git("checkout -q -- .");
        if is_realigned {
            later.ok("queue realign");
        }
        repo.at("2026-09-20T14:00:30Z").run("queue send").exits(1);
        assert_eq!(repo.read("../posted"), posted);
    }
}

#[test]
fn a_backup_that_differs_only_before_the_last_synced_record_is_compared_in_full() {
    for is_cursor_old in [false, true] {
        let hub = Repo::hub(DAILY);
        let [ours, theirs] = ["ours", "theirs"].map(|name| hub.clone_to(name, ""));
        let write = |clone: &Repo, run: &str| {
            clone.sh(&format!("rm -f {JOURNAL}")).exits(0);
            clone.ok(&format!("receipt write --run {run}"));
            clone.read(JOURNAL)
        };
        let [unshared, shared, last] = ["one", "two", "six"].map(|run| write(&ours, run));
        ours.write(JOURNAL, shared + &last);
        ours.ok("journal sync");

        if is_cursor_old {
            // Earlier releases saved only the commit and the record.
            let script = format!(
                r#"f=$(echo {JOURNAL}.sync-*); grep -q lineage $f && sed 's/,"lineage".*/}}/' $f >old && mv old $f"#
            );
            ours.sh(&script).exits(0);
        }
        ours.write(JOURNAL, unshared + &last);
        assert_has(
            &ours.json("journal sync"),
            json!({ "fetched": 1, "pushed": 1 }),
        );
        theirs.ok("journal sync");
        assert_eq!((ours.records().len(), theirs.records().len()), (3, 3));
    }
}

#[test]
fn records_that_a_sync_brings_back_in_another_order_are_found() {
    let hub = Repo::hub(&format!("sync = 'origin'\n{DAILY}"));
    let [ours, theirs] = ["ours", "theirs"].map(|name| hub.clone_to(name, ""));
    ours.git("remote set-url origin ../gone");
    let lines = fill(&ours);
    theirs.write(JOURNAL, reordered(&lines));
    theirs.ok("journal sync");

    ours.git("remote set-url origin ../hub.git");
    ours.sh(&format!("rm {JOURNAL}")).exits(0);
    ours.ok("journal sync");
    assert_eq!(ours.read(JOURNAL), reordered(&lines));
    ours.ok("receipt write --run r-1001");
    assert_eq!(ours.records().len(), lines.len());
}

#[test]
fn a_clone_that_has_gone_back_to_a_backup_must_sync_before_it_deploys() {
    let clone = Repo::hub(&format!(
        "sync = 'origin'\nsync_required = false\n{DAILY}{DEPLOY}"
    ))
    .clone_to("clone", "");
    clone.ok("run --run first");
    let backup = clone.read(JOURNAL);
    clone.ok("run --run second");
    clone.write(JOURNAL, backup);
    clone.git("remote set-url origin ../gone");
    clone.run("run --run second").exits(3).says("lost records");
    assert_eq!(clone.read("../deploys"), "x\nx\n");
    clone.run("watchdog check").exits(1).says("local copy");
}

#[test]
fn records_that_are_mended_from_a_backup_count_again() {
    let repo = Repo::configured(&format!("{DAILY}{DEPLOY}"));
    repo.ok("freeze --for 2d");
    let lines = fill(&repo);
    let mut spoiled = lines.concat().into_bytes();
    spoiled[lines[0].len() - 9..][..18].fill(0);
    repo.write(JOURNAL, spoiled);
    repo.run("journal verify").exits(2);
    repo.ok("receipt list --limit 1").says("damaged");

    repo.write(JOURNAL, lines.concat());
    repo.ok("receipt list --limit 1").never_says("damaged");
    repo.run("run").says("frozen");
    assert!(!repo.has("../deploys"));
}

#[test]
fn a_lookup_that_meets_old_damage_says_so_and_tells_the_watchdog() {
    for (lookup, code) in [
        ("receipt list", 0),
        ("receipt show r-7", 3),
        ("receipt audit r-7", 2),
    ] {
        let repo = Repo::configured(DAILY);
        let journal = fill(&repo).concat();
        repo.write(JOURNAL, journal.replace("\"r-7\"", "\"r-?\""));
        repo.run(lookup).exits(code).says("the journal is damaged");
        repo.run("watchdog check").says("line 7");
    }
}
