use serde_json::{Value, json};

use crate::support::server::{Answer, Server};
use crate::support::{Repo, assert_has, race};

fn refusal(repo: &Repo, flags: &str) -> Value {
    repo.run(&format!("receipt consume --json {flags}"))
        .exits(2)
        .json()["refused"]
        .clone()
}

#[test]
fn a_version_that_lost_its_z_is_the_same_version_in_any_zone() {
    for zone in ["Europe/Paris", "Asia/Tokyo", "UTC"] {
        let repo = Repo::new().with("TZ", zone);
        repo.ok(
            "receipt write --run r --subject ticket-152 --version 2026-08-31T09:15:02.1234567Z",
        );
        assert_eq!(
            refusal(&repo, "r --version '2026-08-31 09:15:02.1234568'"),
            "stale_context"
        );
        repo.run("receipt consume r").exits(3).says("--version");
        repo.ok("receipt consume r --version '2026-08-31 09:15:02.1234567'");
    }
}

#[test]
fn other_versions_compare_as_text() {
    let repo = Repo::new();
    for (run, (bound, current)) in [
        ("1788089400", "1788089400000"),
        ("2026-08-30", "2026-08-30T00:00Z"),
        ("v1", "V1"),
    ]
    .iter()
    .enumerate()
    {
        repo.ok(&format!(
            "receipt write --run {run} --subject s --version {bound}"
        ));
        assert_eq!(
            refusal(&repo, &format!("{run} --version {current}")),
            "stale_context"
        );
        repo.ok(&format!("receipt consume {run} --version {bound}"));
    }
}

#[test]
fn of_ten_racing_consumers_one_wins_and_only_that_one_may_repeat() {
    let repo = Repo::new();
    repo.ok("receipt write --run r --subject s --version 1");
    let consumers = race(
        (0..10).map(|n| repo.command(&format!("receipt consume r --json --version 1 --by c{n}"))),
    );
    let (winners, losers): (Vec<_>, Vec<_>) = consumers.into_iter().partition(|ran| ran.code == 0);
    assert!(
        winners.len() == 1
            && losers
                .iter()
                .all(|ran| ran.code == 2 && ran.json()["refused"] == "already_consumed")
    );
    let first = winners[0].json();
    assert_eq!(
        repo.json(&format!(
            "receipt consume r --version 2 --by {}",
            first["by"]
        )),
        first
    );
    assert_eq!(refusal(&repo, "r --version 1"), "already_consumed");
    assert_eq!(repo.records_of("consumed").len(), 1);
}

#[test]
fn only_a_whole_success_is_consumed() {
    let repo = Repo::new();
    assert_eq!(refusal(&repo, "r"), "no_receipt");
    for (run, before) in [
        ("open", "--status started --target en"),
        ("failed", "--status failure"),
    ] {
        repo.ok(&format!("receipt write --run {run} {before}"));
        repo.ok(&format!("receipt write --run {run} --target fr"));
        assert_eq!(refusal(&repo, run), "not_successful");
    }
    for flags in [
        "--status started",
        "--status failure --target en",
        "--target fr",
    ] {
        repo.ok(&format!("receipt write --run r {flags}"));
        assert_eq!(refusal(&repo, "r"), "not_successful");
    }
    repo.ok("receipt write --run r --target en");
    repo.ok("receipt consume r");
}

#[test]
fn a_run_id_on_two_channels_is_consumed_only_with_its_channel() {
    let repo = Repo::new();
    repo.ok("receipt write --run r");
    repo.ok("receipt write --run r --channel other");
    repo.run("receipt consume r").exits(3).says("--channel");
    repo.ok("receipt consume r --channel deploy");
}

#[test]
fn a_consumed_run_stays_consumed_when_its_receipt_is_voided_and_written_again() {
    let repo = Repo::new();
    repo.ok("receipt write --run r --target fr");
    let id = repo.json("receipt write --run r --target en")["id"].clone();
    repo.ok("receipt consume r --channel deploy");
    repo.ok(&format!("receipt void {id}"));
    repo.ok("receipt write --run r --target en");
    assert_eq!(refusal(&repo, "r --channel deploy"), "already_consumed");
}

#[test]
fn an_audit_keeps_the_work_apart_from_its_evidence() {
    let repo = Repo::new();
    for (step, code, work, written, consumed, advice) in [
        (
            "receipt write --run r --status started",
            2,
            Value::Null,
            false,
            false,
            "fix_evidence",
        ),
        (
            "receipt write --run r --status failure",
            2,
            json!(false),
            true,
            false,
            "rerun_work",
        ),
        (
            "receipt write --run r",
            1,
            json!(true),
            true,
            false,
            "consume",
        ),
        ("receipt consume r", 0, json!(true), true, true, "nothing"),
    ] {
        repo.ok(step);
        let audit = repo.run("receipt audit r --json").exits(code).json();
        assert_has(
            &audit,
            json!({ "workCompleted": work, "receiptWritten": written, "consumed": consumed, "advice": advice }),
        );
    }
}

#[test]
fn an_audit_of_an_unknown_run_advises_no_rerun() {
    let repo = Repo::new();
    repo.run("receipt audit unheard-of")
        .exits(2)
        .says("Do not rerun");
}

#[test]
fn a_probe_logs_in_follows_a_redirect_and_waits_for_the_site() {
    let server = Server::new(|request, earlier| match request.path.as_str() {
        "/moved" => Answer::WithHeader(302, "Location: /warming".into()),
        "/warming" if earlier.len() < 2 => 503.into(),
        "/warming" => 200.into(),
        _ => 404.into(),
    });
    let repo = Repo::new();
    let url = &server.url;
    let receipt = repo.json(&format!(
        "receipt write --probe {}/moved",
        url.replace("//", "//ci:hunter2@")
    ));
    assert_has(
        &receipt,
        json!({ "status": "success", "probes": [{ "url": format!("{url}/moved"), "status": 200 }] }),
    );
    assert_eq!(
        server.seen()[0].headers["authorization"],
        "Basic Y2k6aHVudGVyMg=="
    );
}

#[test]
fn one_failed_probe_fails_the_receipt_but_not_the_work() {
    let server = Server::new(|request, _| match request.path.as_str() {
        "/warming" => 200.into(),
        _ => 404.into(),
    });
    let repo = Repo::new();
    let url = &server.url;
    let receipt = repo
        .run(&format!(
            "receipt write --json --run r --probe {url}/warming --probe {url}/gone"
        ))
        .exits(2)
        .json();
    assert_has(
        &receipt,
        json!({ "status": "failure", "reason": "probe_failed" }),
    );
    assert_has(
        &repo.run("receipt audit r --json").exits(2).json(),
        json!({ "workCompleted": true, "advice": "fix_evidence" }),
    );
}
