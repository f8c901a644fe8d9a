use std::process::Child;

use crate::support::server::{Answer, Server};
use crate::support::{Repo, race, wait_until};

/// A remote with this many overdue channels, whose incidents go to a webhook.
fn overdue(channels: usize, hook: &Server) -> Repo {
    let channels =
        String::from_iter((0..channels).map(|n| format!("[channel.c{n:02}]\nmax_age = '1h'\n")));
    Repo::hub(&format!(
        "sync = 'origin'\n{channels}[notify.ops]\ntype = 'webhook'\nurl = '{}'\ntimeout = '1m'",
        hook.url
    ))
}

/// The number of the channel that each request was about.
fn told(hook: &Server) -> Vec<usize> {
    let number = |subject: &str| subject.strip_prefix("channel/c")?.parse().ok();
    let seen = hook.seen();
    seen.iter()
        .map(|it| number(it.json()["incident"]["subject"].as_str().unwrap()).unwrap())
        .collect()
}

/// A webhook that never answers its third request.
fn hanging() -> Server {
    Server::scripted(&[200.into(), 200.into(), Answer::Never, 200.into()])
}

fn check_until_it_hangs(repo: &Repo, hook: &Server) -> Child {
    let sender = repo.command("watchdog check -q").spawn().unwrap();
    wait_until("the third notice", || hook.seen().len() == 3);
    sender
}

fn kill(mut sender: Child) {
    sender.kill().unwrap();
    sender.wait().unwrap();
}

#[test]
fn fifty_notices_take_at_most_ten_connections() {
    let hook = Server::scripted(&[200.into()]);
    let hub = overdue(50, &hook);
    let clone = hub.clone_to("clone", "");
    clone.git("config remote.origin.uploadpack 'echo >>$HOME/dialled; git upload-pack'");
    clone.git("config remote.origin.receivepack 'echo >>$HOME/dialled; git receive-pack'");
    clone.run("watchdog check").exits(2).never_says("warning");
    let connections = clone.read("../dialled").lines().count();
    assert!((3..=10).contains(&connections), "{connections}");

    hub.clone_to("later", "")
        .at("2026-08-30T13:00:00Z")
        .run("watchdog check")
        .exits(2);
    assert_eq!(told(&hook), Vec::from_iter(0..50));
}

#[test]
fn racing_clones_send_each_notice_once_and_in_order() {
    let hook = Server::scripted(&[200.into()]);
    let hub = overdue(8, &hook);
    let clones = ["a", "b", "c"].map(|name| hub.clone_to(name, ""));
    race(clones.iter().map(|clone| clone.command("watchdog check")));
    assert_eq!(told(&hook), Vec::from_iter(0..8));
}

#[test]
fn a_failure_in_a_batch_costs_the_later_notices_no_attempt_and_frees_them() {
    let hook = Server::scripted(&[200.into(), 500.into(), 200.into()]);
    let hub = overdue(4, &hook);
    hub.clone_to("first", "")
        .run("watchdog check")
        .says("HTTP 500");
    let second = hub.clone_to("second", "").at("2026-08-30T12:02:10Z");
    second.run("watchdog check").never_says("warning");
    assert_eq!(told(&hook), [0, 1, 1, 2, 3]);
    let attempts = second
        .records_of("notice")
        .into_iter()
        .filter(|it| it["event"] == "attempted");
    assert_eq!(attempts.count(), 5);
}

#[test]
fn a_batch_keeps_other_clones_away_until_its_last_message_must_have_ended() {
    let hook = hanging();
    let hub = overdue(4, &hook);
    let sender = check_until_it_hangs(&hub.clone_to("runner", ""), &hook);
    // A message may begin 30 s into the batch, and take two timeouts and a pause.
    let other = hub.clone_to("other", "");
    other.at("2026-08-30T12:02:35Z").run("watchdog check");
    kill(sender);
    assert_eq!(told(&hook), [0, 1, 2]);
    other.at("2026-08-30T12:03:00Z").run("watchdog check");
    assert_eq!(told(&hook), [0, 1, 2, 0, 1, 2, 3]);
}

#[test]
fn a_kept_clone_that_was_killed_in_a_batch_repeats_only_one_notice() {
    let hook = hanging();
    let clone = overdue(4, &hook).clone_to("clone", "");
    kill(check_until_it_hangs(&clone, &hook));
    clone.at("2026-08-30T12:03:00Z").run("watchdog check");
    assert_eq!(told(&hook), [0, 1, 2, 2, 3]);
}
