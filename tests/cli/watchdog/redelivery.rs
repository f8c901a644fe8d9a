//! What becomes of a notice that cannot be delivered at once.

use serde_json::json;

use crate::support::Repo;
use crate::support::server::{Answer, Server};
use crate::watchdog::notices::{CHANNEL, TOKEN, events, hooked, minute};

#[test]
fn a_500_or_a_hang_is_retried_with_backoff_and_in_order() {
    let server = Server::scripted(&[
        Answer::Is(500, format!("{{\"error\":\"no /{TOKEN}\"}}")),
        Answer::Never,
        200.into(),
    ]);
    let repo = hooked(&server, "timeout = \"2s\"");
    repo.run("watchdog check -q")
        .exits(2)
        .says("HTTP 500")
        .never_says(TOKEN);
    repo.ok("receipt write");
    repo.ok("watchdog check");
    repo.at(&minute(1))
        .run("watchdog check -q")
        .exits(1)
        .says("no answer in time")
        .never_says("127.0.0.1");
    repo.at(&minute(2)).ok("watchdog check -q").says_nothing();
    repo.at(&minute(3)).ok("watchdog check");
    assert_eq!(
        events(&server),
        json!(["opened", "opened", "opened", "resolved"])
    );
    assert_eq!(server.seen()[0].body, server.seen()[2].body);
}

#[test]
fn a_short_rate_limit_is_waited_out_at_once() {
    let server = Server::scripted(&[
        Answer::Is(429, r#"{"retry_after":0.35}"#.into()),
        204.into(),
    ]);
    hooked(&server, "")
        .run("watchdog check")
        .never_says("warning");
    assert!((server.seen()[1].at - server.seen()[0].at).as_millis() >= 350);
}

#[test]
fn a_long_rate_limit_is_left_to_a_later_check() {
    let server = Server::scripted(&[
        Answer::WithHeader(429, "Retry-After: 600".into()),
        204.into(),
    ]);
    let repo = hooked(&server, "");
    repo.run("watchdog check").says("HTTP 429");
    for (at, requests) in [(9, 1), (10, 2), (30, 2)] {
        repo.at(&minute(at)).run("watchdog check");
        assert_eq!(server.seen().len(), requests);
    }
}

#[test]
fn a_notice_that_never_arrives_is_abandoned_and_frees_the_rest() {
    for (answer, attempts) in [
        (400.into(), 3),
        (Answer::WithHeader(302, "Location: /elsewhere".into()), 3),
        (503.into(), 10),
    ] {
        let server = Server::new(move |request, _| {
            if request.json()["event"] == "opened" {
                answer.clone()
            } else {
                200.into()
            }
        });
        let repo = hooked(&server, "");
        repo.run("watchdog check");
        repo.ok("receipt write");
        let output: String = (1..12)
            .map(|hour| repo.at(&minute(hour * 60)).run("watchdog check").all())
            .collect();
        assert!(output.contains(&format!("giving up after {attempts} attempts")));
        assert_eq!(
            events(&server),
            json!([vec!["opened"; attempts], vec!["resolved"]].concat())
        );
    }
}

#[test]
fn a_missing_variable_spends_no_attempt_and_loses_no_notice() {
    let server = Server::scripted(&[200.into()]);
    let repo = Repo::configured(&format!(
        "{CHANNEL}[notify.ops]\ntype = \"webhook\"\nurl_env = \"HOOK\""
    ));
    repo.run("watchdog check").says("HOOK is not set");
    repo.ok("receipt write");
    repo.with("HOOK", TOKEN)
        .run("watchdog check")
        .exits(1)
        .never_says(TOKEN);
    assert!(repo.records_of("notice").is_empty());
    repo.with("HOOK", &server.url).ok("watchdog check");
    assert_eq!(events(&server), json!(["opened", "resolved"]));
}

#[test]
fn a_notice_is_sent_even_if_the_attempt_cannot_be_recorded() {
    let server = Server::scripted(&[500.into()]);
    let repo = hooked(&server, "");
    repo.run("watchdog check");
    repo.at(&minute(5))
        .sh("trap '' XFSZ; ulimit -f 0; kittyclaw watchdog check")
        .says("cannot notify")
        .says("may be sent again");
    assert_eq!(server.seen().len(), 2);
}
