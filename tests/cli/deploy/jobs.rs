//! Channels that ship no commit, and are safe to repeat.

use crate::support::{DEPLOY, Repo};

const JOB: &str = "[channel.backup]\nkind = 'job'\nschedule = '0 2 * * *'\n";

#[test]
fn a_failed_verify_repeats_the_work_and_the_cap_ends_with_the_slot() {
    let repo = Repo::configured(&format!(
        "{JOB}{DEPLOY}verify = ['false']\nretry = {{ max_runs = 2, backoff = '0s' }}"
    ));
    for day in ["2026-09-01T03:00:00Z", "2026-09-02T03:00:00Z"] {
        let repo = repo.at(day);
        assert_eq!(repo.json("retry status")[0]["state"], "ready");
        (0..2).for_each(|_| drop(repo.run("run --if-due").exits(2)));
        repo.run("run --if-due").exits(75).says("blocked");
        repo.run("status")
            .says("allow a rerun")
            .never_says("edeploy");
    }
    assert_eq!(repo.read("../deploys").lines().count(), 4);
}

#[test]
fn an_unknown_outcome_lasts_until_the_next_slot() {
    let repo = Repo::configured(&format!("{JOB}{DEPLOY}"));
    repo.run("run -- sh -c 'kill -9 $PPID'");
    crate::support::wait_until("the lock is free", || {
        repo.run("run --if-due").all().contains("outcome_unknown")
    });
    repo.at("2026-08-31T02:00:00Z").ok("run --if-due");
}

#[test]
fn no_rule_about_commits_or_releases_stops_a_job() {
    let clone = Repo::hub(&format!("sync = 'origin'\n{JOB}{DEPLOY}")).clone_to("clone", "");
    clone.commit("Newer");
    clone.ok("run");
    clone.git("checkout -q HEAD~");
    clone.ok("freeze --for 9d");
    clone.ok("run").never_says("warning");
    assert_eq!(clone.json("live"), serde_json::json!([]));
    clone.run("rollback").exits(3).says("is a job");

    clone.git("remote set-url origin ../gone");
    let next_day = clone.at("2026-08-31T04:00:00Z");
    next_day.run("watchdog check").exits(2);
    next_day.ok("run --if-due").says("cannot sync");
    next_day.run("freeze backup --for 1d");
    next_day.run("run").exits(75).says("frozen");
}
