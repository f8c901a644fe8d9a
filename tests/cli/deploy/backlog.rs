//! What is waiting to be deployed: `max_behind`, and how the views agree with it.

use serde_json::json;

use crate::deploy::releases::{SHIP, at, change, committed, served};
use crate::support::{Repo, assert_has, column};

#[test]
fn a_change_that_waits_on_the_remotes_branch_is_an_alert() {
    let hub = Repo::hub(&format!(
        "sync = 'origin'\n[channel.api]\nmax_behind = '2h'\npaths = 'api'\n{SHIP}"
    ));
    let author = hub.clone_to("author", "");
    change(&author, "api/main");
    author.git("push -q");
    author.ok("run");
    let watchers = [("full", ""), ("shallow", "--depth 1"), ("bare", "--bare")]
        .map(|(name, flags)| hub.clone_to(name, flags));
    author.git("checkout -qb topic");
    change(&author, "api/old-work");
    author.git("checkout -q main");
    change(&author, "web");
    at(&author, "15:00").git("merge -q --no-ff topic -m 'Merge the work'");
    author.git("push -q");
    for watcher in &watchers {
        at(watcher, "16:59").ok("watchdog check");
    }
    for watcher in &watchers {
        at(watcher, "17:00")
            .run("watchdog check")
            .exits(2)
            .says("behind")
            .says("Merge the work on main has waited 2h");
    }
    author.run("doctor").never_says("nothing says when");
    at(&author, "17:10").ok("run");
    at(&watchers[1], "17:20")
        .ok("watchdog check")
        .says("resolved");
}

#[test]
fn max_behind_asks_the_remote_even_without_sync() {
    let origin = committed("[channel.site]\nmax_behind = '2h'");
    let server = origin.clone_to("server", "");
    server.ok("receipt write");
    change(&origin, "fix");
    at(&server, "14:00")
        .run("watchdog check")
        .exits(2)
        .says("Change fix");
}

#[test]
fn a_checkout_that_is_behind_compares_with_the_watched_branch_and_its_advice_works() {
    let hub = Repo::hub(&format!(
        "sync = 'origin'\n[channel.site]\nmax_behind = '1h'\n{SHIP}"
    ));
    let [server, author] = ["server", "author"].map(|name| hub.clone_to(name, ""));
    server.ok("run");
    let waiting = change(&author, "waits");
    author.git("push -q");
    let server = at(&server, "14:00");
    let screen = server
        .run("status")
        .exits(2)
        .says("1 commit behind main")
        .never_says("up to date");
    assert_has(
        &server.json("live")[0],
        json!({ "behind": 1, "comparedWith": "main" }),
    );
    assert_eq!(column(&server.json("changes"), "commit"), json!([waiting]));
    let advised = screen
        .stdout
        .lines()
        .find_map(|line| line.split_once("waiting: kittyclaw "));
    server.ok(advised.unwrap().1);
    assert_eq!(served(&hub), waiting);
    server.ok("status");
}

#[test]
fn a_hotfix_that_was_squashed_into_the_branch_is_not_waiting() {
    let repo = committed("[channel.site]\nmax_behind = '1h'");
    repo.git("switch -qc hot");
    change(&repo, "fix");
    change(&repo, "fix");
    repo.ok("receipt write");
    repo.sh("git switch -q main && git merge -q --squash hot && git commit -qm Squash")
        .exits(0);
    at(&repo, "20:00").ok("watchdog check");
}

#[test]
fn a_pattern_of_branches_watches_the_highest_version() {
    let repo = committed(&format!(
        "[channel.site]\nmax_behind = '1h'\nbranches = ['release/*']\n{SHIP}"
    ));
    repo.git("switch -qc release/1.9");
    repo.ok("run");
    repo.git("branch release/1.10-rc1");
    repo.git("switch -qc release/1.10");
    change(&repo, "page");
    at(&repo, "16:00")
        .run("watchdog check")
        .exits(2)
        .says("on release/1.10");
}
