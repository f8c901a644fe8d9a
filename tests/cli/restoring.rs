//! A journal that is restored, mended or fetched again, while its caches stay behind.

use serde_json::json;

use crate::support::{DAILY, JOURNAL, Repo};

const DEPLOY: &str = "command = ['sh', '-c', 'echo x >> ../deploys']\n";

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
    let repo = Repo::configured(&format!("{DAILY}{DEPLOY}"));
    let lines = fill(&repo);
    repo.write(JOURNAL, reordered(&lines));
    repo.ok("run --run r-1001");
    assert!(!repo.has("../deploys"));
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
    let clone = Repo::hub(&format!("sync = 'origin'\n{DAILY}{DEPLOY}")).clone_to("clone", "");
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
    for (lookup, code) in [("receipt list", 0), ("receipt show r-7", 3)] {
        let repo = Repo::configured(DAILY);
        let journal = fill(&repo).concat();
        repo.write(JOURNAL, journal.replace("\"r-7\"", "\"r-?\""));
        repo.run(lookup).exits(code).says("the journal is damaged");
        repo.run("watchdog check").says("line 7");
    }
}
