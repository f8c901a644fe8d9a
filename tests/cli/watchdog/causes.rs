//! Each cause of trouble is told, and told once.

use serde_json::json;

use super::paging::{PAGER, SITE, play, told};
use super::timetables::on;
use crate::support::server::Server;
use crate::support::{Repo, assert_has};

/// A channel that has been slow since midnight, which is an open warning that someone was told of.
fn slow(more: &str) -> Repo {
    let repo = Repo::configured(&format!(
        "{SITE}warn_after = '10m'\ntimeout = '1d'\n{PAGER}{more}"
    ));
    play(
        &repo,
        "00:00 succeed, 00:01 receipt write --run r --status started, 00:20 check",
    );
    assert_eq!(told(&repo), "WARN");
    repo
}

fn acknowledge(repo: &Repo, clock: &str) {
    let id = &on(repo, 1, clock).json("incident list")[0]["id"];
    on(repo, 1, clock).ok(&format!("incident ack {id}"));
}

#[test]
fn a_new_reason_of_the_same_level_is_told() {
    let repo = slow("");
    play(&repo, "01:00 fail, 01:05 check, 01:10 check");
    assert_eq!(told(&repo), "WARN WARN");
    assert!(repo.read("../told").contains("has changed: failed, slow"));
}

#[test]
fn a_reason_that_comes_and_goes_is_told_once() {
    let repo = slow("");
    for hour in 1..4 {
        play(
            &repo,
            &format!("0{hour}:00 fail, 0{hour}:05 check, 0{hour}:30 succeed, 0{hour}:35 check"),
        );
    }
    assert_eq!(told(&repo), "WARN WARN");
    assert_has(
        &on(&repo, 1, "04:00").json("incident list")[0],
        json!({ "status": "open", "allReasons": ["slow", "failed"] }),
    );
}

#[test]
fn an_acknowledgement_covers_only_the_reasons_before_it() {
    let repo = slow("remind = '1h'");
    acknowledge(&repo, "00:30");
    play(&repo, "02:00 check");
    assert_eq!(told(&repo), "WARN");
    play(&repo, "03:00 fail, 03:05 check, 04:05 check");
    assert_eq!(told(&repo), "WARN WARN WARN");
    acknowledge(&repo, "04:10");
    play(&repo, "06:00 check");
    assert_eq!(told(&repo), "WARN WARN WARN");
}

/// A repository with these notifiers and a heartbeat, and the server that counts its beats.
fn beating(notifiers: &str) -> (Repo, Server) {
    let monitor = Server::scripted(&[200.into()]);
    let repo = Repo::configured(&format!(
        "{SITE}{notifiers}\n[notify.alive]\ntype = 'heartbeat'\nurl = '{}'",
        monitor.url
    ));
    (repo, monitor)
}

#[test]
fn an_incident_that_no_notifier_is_routed_to_stops_the_heartbeat() {
    for notifiers in [
        String::new(),
        format!("{PAGER}subjects = ['queue/*']"),
        format!("{PAGER}events = ['deploy']"),
    ] {
        let (repo, monitor) = beating(&notifiers);
        repo.run("watchdog check --verdicts-ok")
            .exits(3)
            .says("nobody has been told of channel/site");
        assert_eq!(monitor.seen().len(), 0, "{notifiers}");
        repo.ok("receipt write");
        repo.ok("watchdog check");
        assert_eq!(monitor.seen().len(), 1, "{notifiers}");
    }
}

#[test]
fn a_warning_that_the_notifier_has_declined_leaves_the_heartbeat_going() {
    let (repo, monitor) = beating(&format!("{PAGER}min_level = 'alert'"));
    play(&repo, "00:00 succeed, 01:00 fail");
    on(&repo, 1, "01:05")
        .ok("watchdog check --verdicts-ok")
        .says("WARNING");
    assert_eq!(monitor.seen().len(), 1);
}

#[test]
fn verdicts_ok_is_not_content_without_any_notifier() {
    Repo::configured(SITE)
        .run("watchdog check --verdicts-ok")
        .exits(3)
        .says("nobody has been told");
}

#[test]
fn doctor_and_init_say_when_there_is_no_notifier() {
    let (repo, _monitor) = beating("");
    repo.run("doctor").exits(1).says("no notifier");
    Repo::configured(&format!("{SITE}{PAGER}"))
        .run("doctor")
        .never_says("no notifier");
    Repo::new().ok("init").says("no notifier");
}

#[test]
fn a_second_target_that_fails_is_told_once() {
    let repo = Repo::configured(&format!("{SITE}targets = ['eu', 'us']\n{PAGER}"));
    play(
        &repo,
        "00:00 succeed, 01:00 receipt write --exit-code 1 --target eu, 01:05 check",
    );
    play(
        &repo,
        "02:00 receipt write --exit-code 1 --target us, 02:05 check, 02:10 check",
    );
    assert_eq!(told(&repo), "WARN WARN");
}

#[test]
fn a_second_target_that_misses_is_told_once() {
    let repo = Repo::configured(&format!(
        "[channel.site]\nmax_age = '3h'\ntargets = ['eu', 'us']\n{PAGER}"
    ));
    play(
        &repo,
        "00:00 succeed, 02:00 receipt write --target us, 04:00 check, 04:30 check",
    );
    assert_eq!(told(&repo), "ALERT");
    play(&repo, "06:00 check, 07:00 check");
    assert_eq!(told(&repo), "ALERT ALERT");
}

#[test]
fn the_first_success_of_another_target_is_no_news() {
    let repo = Repo::configured(&format!("{SITE}{PAGER}"));
    play(
        &repo,
        "00:00 receipt write --target eu, 01:00 receipt write --exit-code 1 --target eu, 01:05 check",
    );
    play(&repo, "02:00 receipt write --target us, 02:05 check");
    assert_eq!(told(&repo), "WARN");
}
