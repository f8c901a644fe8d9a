use serde_json::{Value, json};

use crate::support::server::{Answer, Request, Server};
use crate::support::{JOURNAL, Repo, assert_has};

const KEY: &str = "0123456789abcdef0123456789abcdef";

/// The documented rules of the Events API v2.
fn events_api(request: &Request) -> Answer {
    let event = request.json();
    let fits = |text: &Value, most| {
        text.as_str()
            .is_some_and(|it| (1..=most).contains(&it.chars().count()))
    };
    let payload = &event["payload"];
    let is_complete = match event["event_action"].as_str() {
        Some("trigger") => {
            fits(&payload["summary"], 1024)
                && fits(&payload["source"], 255)
                && ["critical", "error", "warning", "info"]
                    .map(Value::from)
                    .contains(&payload["severity"])
        }
        Some("acknowledge" | "resolve") => true,
        _ => false,
    };
    let refuse = |error: String| {
        let body = json!({ "status": "invalid event", "message": "Event object is invalid", "errors": [error] });
        Answer::Is(400, body.to_string())
    };
    if request.method != "POST" || request.path != "/v2/enqueue" {
        404.into()
    } else if event["routing_key"] != KEY {
        refuse(format!("no routing key {}", event["routing_key"]))
    } else if !is_complete || !fits(&event["dedup_key"], 255) {
        refuse("a field is wrong".into())
    } else {
        Answer::Is(
            202,
            json!({ "status": "success", "dedup_key": event["dedup_key"] }).to_string(),
        )
    }
}

fn paged(url: &str, more: &str) -> Repo {
    Repo::configured(&format!(
        "[notify.pager]\ntype = 'pagerduty'\nurl = '{url}'\ntoken_env = 'ROUTING'\n\
         [channel.site]\nmax_age = '1d'\n{more}"
    ))
    .with("ROUTING", KEY)
}

fn sent(server: &Server, key: &str) -> Vec<Value> {
    server
        .seen()
        .iter()
        .map(|request| request.json()[key].clone())
        .collect()
}

fn acknowledge(repo: &Repo) {
    repo.ok(&format!(
        "incident ack {} --message mine",
        repo.json("incident list")[0]["id"]
    ));
}

#[test]
fn an_incident_is_triggered_acknowledged_and_resolved_under_one_key() {
    let pager = Server::new(|request, _| events_api(request));
    let hook = Server::scripted(&[200.into()]);
    let more = format!(
        "targets = ['{}']\n[notify.hook]\ntype = 'webhook'\nurl = '{}'",
        "長".repeat(2000),
        hook.url
    );
    let repo = paged(&format!("{}/v2/enqueue", pager.url), &more);
    repo.run("watchdog check").exits(2).never_says("warning");
    acknowledge(&repo);
    assert_eq!(sent(&pager, "event_action"), ["trigger", "acknowledge"]);
    acknowledge(&repo);
    repo.run("watchdog check").exits(2);
    repo.ok("receipt write");
    repo.ok("watchdog check");

    assert_eq!(
        sent(&pager, "event_action"),
        ["trigger", "acknowledge", "resolve"]
    );
    assert_eq!(
        sent(&pager, "dedup_key"),
        vec![repo.json("incident list")[0]["id"].clone(); 3]
    );
    assert_has(
        &sent(&pager, "payload")[0],
        json!({ "severity": "critical", "component": "channel/site" }),
    );
    assert_eq!(sent(&hook, "event"), ["opened", "resolved"]);
    assert!(!repo.read(JOURNAL).contains(KEY));
}

#[test]
fn an_acknowledgement_made_without_the_key_goes_out_with_the_next_check_even_in_a_pause() {
    let pager = Server::new(|request, _| events_api(request));
    let repo = paged(&pager.url, "");
    repo.run("watchdog check").exits(2);
    acknowledge(&repo.without("ROUTING"));
    repo.ok("watchdog pause site --for 2h");
    repo.run("watchdog check").never_says("cannot notify");
    assert_eq!(sent(&pager, "event_action"), ["trigger", "acknowledge"]);
}

#[test]
fn an_acknowledgement_waits_for_a_trigger_that_was_throttled() {
    let pager = Server::new(|request, earlier| match earlier.len() {
        0 => 429.into(),
        2 => 500.into(),
        _ => events_api(request),
    });
    let repo = paged(&pager.url, "");
    repo.run("watchdog check")
        .says("HTTP 429")
        .says("nobody has been told");
    acknowledge(&repo);
    assert_eq!(pager.seen().len(), 1);
    for time in ["12:01", "12:02", "12:30"] {
        repo.at(&format!("2026-08-30T{time}:00Z"))
            .run("watchdog check");
    }
    assert_eq!(
        sent(&pager, "event_action"),
        ["trigger", "trigger", "acknowledge", "acknowledge"]
    );
}

#[test]
fn an_old_acknowledgement_does_not_silence_new_trouble() {
    let pager = Server::new(|request, _| events_api(request));
    let repo = paged(&pager.url, "");
    repo.ok("receipt write");
    repo.ok("receipt write --exit-code 1");
    repo.run("watchdog check").exits(1);
    acknowledge(&repo.without("ROUTING"));
    let later = repo.at("2026-09-05T12:00:00Z");
    later.run("watchdog check").exits(2);
    assert_eq!(sent(&pager, "event_action"), ["trigger", "trigger"]);
    assert_eq!(sent(&pager, "payload")[0]["severity"], "warning");
    assert!(
        sent(&pager, "payload")[1]["summary"]
            .to_string()
            .contains("has changed")
    );
    acknowledge(&later);
    assert_eq!(sent(&pager, "event_action")[2], "acknowledge");
}

#[test]
fn a_trial_leaves_no_alert_open() {
    let pager = Server::new(|request, _| events_api(request));
    let repo = paged(&pager.url, "");
    repo.ok("notify test");
    assert_eq!(sent(&pager, "event_action"), ["trigger", "resolve"]);
    assert_eq!(sent(&pager, "dedup_key")[0], sent(&pager, "dedup_key")[1]);
}

#[test]
fn a_wrong_or_missing_key_is_reported_but_never_shown() {
    let pager = Server::new(|request, _| events_api(request));
    let repo = paged(&pager.url, "");
    let mistaken = repo.with("ROUTING", "mistaken-key");
    mistaken
        .run("notify test")
        .exits(1)
        .says("no routing key")
        .never_says("mistaken-key");
    repo.without("ROUTING")
        .run("doctor")
        .says("ROUTING is not set");
}

#[test]
fn new_trouble_after_an_acknowledgement_pages_again_even_if_the_first_try_breaks_off() {
    let pager = Server::new(|request, earlier| match earlier.len() {
        3 => 400.into(),
        _ => events_api(request),
    });
    let repo = paged(&pager.url, "");
    repo.ok("receipt write");
    repo.ok("receipt write --exit-code 1");
    repo.run("watchdog check").exits(1);
    acknowledge(&repo);
    repo.at("2026-09-05T12:00:00Z")
        .run("watchdog check")
        .says("nobody has been told");
    for time in ["12:10", "12:20"] {
        repo.at(&format!("2026-09-05T{time}:00Z"))
            .run("watchdog check");
    }
    assert_eq!(
        sent(&pager, "event_action"),
        [
            "trigger",
            "acknowledge",
            "resolve",
            "trigger",
            "resolve",
            "trigger"
        ]
    );
    let keys = sent(&pager, "dedup_key");
    assert!(keys.iter().all(|key| *key == keys[0]));
}

#[test]
fn a_resolution_goes_out_in_a_pause_but_never_before_its_trigger() {
    for (answer, in_pause) in [(202, &["trigger", "resolve"][..]), (400, &["trigger"])] {
        let pager = Server::scripted(&[answer.into(), 202.into()]);
        let repo = paged(&pager.url, "");
        repo.run("watchdog check").exits(2);
        repo.ok("watchdog pause site --for 2h");
        let paused = repo.at("2026-08-30T13:00:00Z");
        paused.ok("receipt write");
        paused.run("watchdog check");
        assert_eq!(sent(&pager, "event_action"), in_pause);
        repo.at("2026-08-30T15:00:00Z").ok("watchdog check");
        assert_eq!(sent(&pager, "event_action").last().unwrap(), "resolve");
    }
}
