//! Failures, caps, backoff and recovery are counted for each target.

use serde_json::json;

use crate::deploy::releases::{SERVE, change, committed, refuses, served, version};
use crate::support::{Repo, column};

const CONFIG: &str = "[channel.site]\nmax_age = '7d'\ntargets = ['eu', 'us']\nretry.max_runs = 2\n";

#[test]
fn only_its_own_success_ends_a_targets_failure() {
    for config in [CONFIG, "[channel.site]\nmax_age = '7d'\n"] {
        let repo = Repo::configured(config);
        repo.ok("receipt write");
        repo.ok("receipt write --target eu --exit-code 7");
        repo.run("watchdog check").exits(1);
        repo.ok("receipt write --target us");
        repo.run("watchdog check").exits(1).says("failed for eu");
        assert_eq!(repo.json("status")["channels"][0]["failuresInARow"], 1);
        repo.ok("receipt write --target eu");
        repo.ok("watchdog check");
    }
}

#[test]
fn a_failure_of_the_whole_needs_every_target_to_recover() {
    let repo = Repo::configured(CONFIG);
    repo.ok("receipt write");
    repo.ok("receipt write --status failure");
    repo.ok("receipt write --target us");
    repo.run("watchdog check").exits(1).says("failed for eu");
    repo.ok("receipt write --target eu");
    repo.ok("watchdog check");
}

#[test]
fn failures_of_different_targets_are_not_in_a_row() {
    let repo = Repo::configured(&format!("{CONFIG}failures = 2\n"));
    for flags in ["", "--target eu --exit-code 1", "--target us --exit-code 1"] {
        repo.ok(&format!("receipt write {flags}"));
    }
    repo.ok("watchdog check");
}

#[test]
fn each_target_has_its_own_delay_and_cap() {
    let repo = Repo::configured(&format!("{CONFIG}command = ['true']\n"));
    repo.ok("run");
    repo.run("run --target eu -- false").exits(1);
    repo.ok("run --target us");
    repo.run("run --target eu").exits(75).says("backing_off");
    repo.run("status")
        .says("kittyclaw run --channel site --target eu");
    let repo = repo.at("2026-08-30T13:00:00Z");
    repo.run("run --target eu -- false").says("now blocked");
    repo.ok("run --target us");
    repo.ok("receipt write --target us");
    repo.run("run --target eu").exits(75).says("blocked");
    repo.run("run").exits(75).says("blocked");
    repo.run("watchdog check").exits(2).says("blocked for eu");
    let standings = repo.json("retry status");
    assert_eq!(
        (column(&standings, "target"), column(&standings, "state")),
        (json!(["eu", "us"]), json!(["blocked", "ready"]))
    );
    repo.ok("receipt write --target eu");
    repo.ok("run");
}

#[test]
fn another_targets_success_does_not_settle_a_run_that_died() {
    let repo = Repo::configured(CONFIG);
    repo.run("run --target eu -- sh -c 'kill -9 $PPID'");
    repo.ok("receipt write --target us");
    let later = repo.at("2026-08-30T15:00:00Z");
    later.ok("receipt write --target us");
    later
        .run("run --target eu -- true")
        .exits(75)
        .says("outcome_unknown");
    later.run("watchdog check").says("has not finished");
}

#[test]
fn a_cancelled_run_is_no_recovery() {
    let repo = Repo::configured(CONFIG);
    for status in ["success", "failure", "cancelled"] {
        repo.ok(&format!("receipt write --status {status}"));
    }
    repo.run("watchdog check").exits(1).says("failed at");
}

#[test]
fn a_failed_step_is_a_failure_of_its_own_target() {
    for config in [CONFIG, "[channel.site]\nmax_age = '7d'\n"] {
        let repo = Repo::configured(config);
        repo.ok("receipt write");
        repo.run("run -- sh -c 'kittyclaw receipt write --target eu --exit-code 1; kittyclaw receipt write --target us'").exits(2);
        repo.run("watchdog check").exits(1).says("failed for eu at");
        repo.ok("receipt write --target us");
        repo.run("watchdog check").exits(1);
        repo.ok("receipt write --target eu");
        repo.ok("watchdog check");
    }
}

#[test]
fn a_receipt_for_one_target_does_not_hide_what_the_whole_has_live() {
    let repo = committed(&format!("[channel.site]\n{SERVE}"));
    version(&repo, "one");
    repo.ok("run");
    version(&repo, "two");
    repo.ok("receipt write --target docs");
    repo.ok("run --if-changed");
    assert_eq!(served(&repo), "two");

    repo.git("switch -qc hotfix");
    change(&repo, "hotfix");
    repo.sh("kittyclaw run && git switch -q main").exits(0);
    change(&repo, "docs");
    repo.ok("receipt write --target docs");
    refuses(&repo, "run", "outdated");
}

#[test]
fn a_script_that_begins_to_name_its_targets_is_not_deployed_again_and_again() {
    let repo =
        committed("[channel.site]\ncommand = ['sh', '-c', 'kittyclaw receipt write --target fr']");
    repo.ok("receipt write");
    change(&repo, "page");
    repo.ok("run --if-changed");
    repo.ok("run --if-changed").says("no change to deploy");
}

#[test]
fn a_target_that_steps_name_late_has_the_channels_history() {
    let repo = committed(&format!("[channel.site]\n{SERVE}"));
    let good = version(&repo, "good");
    repo.ok("run");
    version(&repo, "bug");
    for targets in ["--target eu", "--target eu --target us"] {
        repo.ok(&format!("run -- kittyclaw receipt write {targets}"));
    }
    repo.ok("rollback");
    assert_eq!(repo.json("live")[1]["commit"], good);
}

#[test]
fn a_release_of_the_whole_that_was_rolled_back_target_by_target_blocks_no_hotfix() {
    let repo = committed(&format!("[channel.site]\n{SERVE}"));
    for text in ["good", "bug"] {
        version(&repo, text);
        repo.ok("run");
    }
    repo.ok("rollback --target eu");
    repo.ok("rollback --target us");
    repo.git("switch -qc hotfix");
    version(&repo, "hotfix");
    repo.ok("run");
}
