//! Pages that would be false, lost or too many.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::deploy::releases::{change, committed};
use crate::support::server::{Answer, Server};
use crate::support::{DAILY, Repo, column};
use crate::watchdog::timetables::on;

pub const SITE: &str = "[channel.site]\nmax_age = '9d'\n";
pub const PAGER: &str = "[notify.pager]\ntype = 'command'\ncommand = ['sh', '-c', 'echo $KITTYCLAW_TITLE >>$HOME/told; echo \"$KITTYCLAW_TEXT\" >>$HOME/texts']\n";

/// The first word of each notice so far.
pub fn told(repo: &Repo) -> String {
    Vec::from_iter(
        repo.sibling("")
            .read("told")
            .lines()
            .filter_map(|line| line.split(' ').next()),
    )
    .join(" ")
}

/// Plays steps such as `01:00 fail`, on the first of September.
pub fn play(repo: &Repo, steps: &str) {
    for (clock, step) in steps.split(", ").filter_map(|step| step.split_once(' ')) {
        on(repo, 1, clock).run(match step {
            "fail" => "receipt write --exit-code 1",
            "succeed" => "receipt write",
            "check" => "watchdog check",
            command => command,
        });
    }
}

#[test]
fn a_recovery_ends_an_incident_whenever_it_happened() {
    let pause = "01:10 watchdog pause site --for 2h";
    for between in [
        format!("{pause}, 02:00 succeed, 02:10 check"),
        format!("{pause}, 02:00 succeed"),
        "02:00 succeed".into(),
    ] {
        let repo = Repo::configured(&format!("{SITE}{PAGER}"));
        play(
            &repo,
            &format!(
                "00:00 succeed, 01:00 fail, 01:05 check, {between}, 04:00 fail, 04:05 check, 04:10 check"
            ),
        );
        assert_eq!(told(&repo), "WARN RESOLVED WARN", "{between}");
    }
}

#[test]
fn resolve_after_makes_one_incident_of_alternating_results() {
    for config in [
        format!("{SITE}resolve_after = '30m'\n{PAGER}"),
        format!("resolve_after = '30m'\n{SITE}{PAGER}"),
    ] {
        let repo = Repo::configured(&config);
        play(&repo, "00:00 succeed");
        (0..3).for_each(|n| {
            play(
                &repo,
                &format!("0{n}:10 fail, 0{n}:15 check, 0{n}:50 succeed, 0{n}:55 check"),
            )
        });
        play(&repo, "03:00 fail, 03:01 succeed, 03:30 check");
        assert_eq!(told(&repo), "WARN");
        play(&repo, "03:31 check");
        assert_eq!(told(&repo), "WARN RESOLVED");
    }
}

#[test]
fn a_slow_clock_announces_no_recovery_from_a_miss() {
    let repo = Repo::configured(&format!("{DAILY}{PAGER}"));
    play(
        &repo,
        "08:00 check, 07:59 check, 08:01 check, 08:10 succeed, 08:15 check",
    );
    assert_eq!(told(&repo), "ALERT RESOLVED");
}

#[test]
fn a_slow_clock_announces_no_recovery_of_a_stuck_run() {
    let repo = Repo::configured(&format!("{DAILY}timeout = '1h'\n{PAGER}"));
    play(
        &repo,
        "00:10 succeed, 09:00 receipt write --run r --status started, 10:01 check, 09:59 check, 10:02 check",
    );
    assert_eq!(told(&repo), "WARN");
}

#[test]
fn nothing_pages_in_a_window_and_what_is_still_wrong_does_at_its_end() {
    let repo = Repo::configured(&format!(
        "{SITE}maintenance = [{{ start = '0 2 * * *', duration = '2h' }}]\n{PAGER}"
    ));
    play(&repo, "00:00 succeed, 02:30 fail");
    on(&repo, 1, "03:00")
        .ok("watchdog check")
        .says("in maintenance until 2026-09-01 04:00");
    assert_eq!(told(&repo), "");
    play(&repo, "04:00 check");
    assert_eq!(told(&repo), "WARN");
}

#[test]
fn a_freeze_is_named_while_it_lasts() {
    let repo = Repo::configured(SITE);
    play(&repo, "00:00 succeed, 00:10 freeze --for 1h");
    on(&repo, 1, "01:00")
        .ok("watchdog check")
        .says("OK - channel/site frozen");
    on(&repo, 1, "01:00")
        .ok("metrics")
        .says("kittyclaw_frozen{subject=\"channel/site\"} 1");
    on(&repo, 1, "02:00")
        .ok("watchdog check")
        .never_says("frozen");
}

#[test]
fn a_retry_that_a_freeze_refused_is_not_overdue() {
    let repo = Repo::configured(SITE);
    play(&repo, "00:00 succeed, 00:10 freeze --for 1h");
    repo.forge([json!({ "kind": "retry", "channel": "site", "event": "armed", "availableAt": "2026-09-01T00:15:00.000Z" })]);
    on(&repo, 1, "01:00").ok("watchdog check");
    on(&repo, 1, "02:00").ok("watchdog check");
}

#[test]
fn under_max_age_work_is_due_before_it_is_overdue() {
    let repo = Repo::configured("[channel.site]\nmax_age = '1d'\ncommand = ['true']");
    play(&repo, "02:00 succeed");
    on(&repo, 2, "01:49").ok("run --if-due").says("not due");
    on(&repo, 2, "01:55").ok("run --if-due").says("success");
}

#[test]
fn under_max_age_a_run_that_began_on_time_has_its_timeout() {
    let repo = Repo::configured("[channel.site]\nmax_age = '1d'");
    on(&repo, 2, "01:55").ok("receipt write");
    on(&repo, 3, "02:00").ok("receipt write --run r --status started");
    on(&repo, 3, "02:59").ok("watchdog check --dry-run");
    on(&repo, 3, "03:01")
        .run("watchdog check --dry-run")
        .exits(2);
}

#[test]
fn under_max_age_a_run_that_began_late_excuses_nothing() {
    let repo = Repo::configured("[channel.site]\nmax_age = '1d'");
    on(&repo, 2, "01:55").ok("receipt write");
    on(&repo, 3, "05:00").ok("receipt write --run late --status started");
    on(&repo, 3, "05:01").run("watchdog check").exits(2);
}

#[test]
fn no_heartbeat_goes_out_while_an_incident_has_reached_nobody() {
    let beats = Server::scripted(&[Answer::Is(200, "OK".into())]);
    let pager = "[notify.pager]\ntype = 'command'\ncommand = ['test', '-e', 'alive']";
    let repo = Repo::configured(&format!(
        "{DAILY}{pager}\n[notify.beat]\ntype = 'heartbeat'\nurl = '{}'",
        beats.url
    ));
    for clock in ["09:00", "09:00"] {
        on(&repo, 1, clock)
            .run("watchdog check --verdicts-ok")
            .exits(3)
            .says("nobody has been told of channel/daily");
    }
    assert_eq!(beats.seen().len(), 0);
    repo.write("alive", "");
    on(&repo, 1, "09:10")
        .ok("watchdog check --verdicts-ok")
        .says("CRITICAL");
    assert_eq!(beats.seen().len(), 1);
}

#[test]
fn verdicts_ok_is_not_content_with_a_notifier_that_lacks_its_variable() {
    let repo = Repo::new();
    repo.ok("receipt write --channel site");
    repo.write(
        "kittyclaw.toml",
        format!("{SITE}[notify.chat]\ntype = 'slack'\nurl_env = 'UNSET'"),
    );
    repo.run("watchdog check --verdicts-ok")
        .exits(3)
        .says("UNSET");
}

#[test]
fn many_notices_are_one_message_to_a_chat_and_one_each_to_a_program() {
    let chat = Server::scripted(&[Answer::Is(200, "ok".into())]);
    let channels = String::from_iter((0..80).map(|n| format!("[channel.c{n}]\nmax_age = '1h'\n")));
    let repo = Repo::configured(&format!(
        "{channels}{PAGER}[notify.chat]\ntype = 'discord'\nurl = '{}'",
        chat.url
    ));
    (0..2).for_each(|_| drop(repo.run("watchdog check").exits(2)));
    let [message] = &chat.seen()[..] else {
        panic!("one message")
    };
    assert!(
        message.body.contains("80 notices: 80 ALERT") && message.body.contains("more"),
        "{}",
        message.body
    );
    assert_eq!(told(&repo).split(' ').count(), 80);
}

#[test]
fn each_deploy_and_rollback_is_announced_once() {
    let repo = committed(&format!(
        "{SITE}command = ['true']\n{PAGER}events = ['deploy']"
    ));
    repo.ok("run");
    change(&repo, "checkout");
    repo.with("KITTYCLAW_ACTOR", "release-bot").ok("run");
    repo.ok("rollback");
    assert_eq!(told(&repo), "DEPLOYED DEPLOYED ROLLED");
    let texts = repo.read("../texts");
    assert!(
        texts.contains("By release-bot") && texts.matches("Change checkout").count() == 2,
        "{texts}"
    );
}

#[test]
fn a_check_announces_a_success_that_was_written_by_hand() {
    let repo = committed(&format!("{SITE}{PAGER}events = ['deploy']"));
    change(&repo, "fix");
    repo.ok("receipt write");
    repo.ok("receipt write --exit-code 1");
    (0..2).for_each(|_| drop(repo.run("watchdog check").exits(1)));
    assert_eq!(told(&repo), "DEPLOYED");
}

#[test]
fn a_site_that_serves_something_else_is_down_but_not_during_a_run() {
    let page = Arc::new(Mutex::new(String::new()));
    let served = page.clone();
    let site = Server::new(move |_, _| Answer::Is(200, served.lock().unwrap().clone()));
    let repo = committed(&format!(
        "{SITE}watch_probes = true\nprobes = [{{ url = '{}', contains = '{{commit}}' }}]\n{PAGER}",
        site.url
    ));
    let live = repo.git("rev-parse HEAD");
    page.lock().unwrap().clone_from(&live);
    repo.ok("receipt write");
    change(&repo, "not deployed");
    repo.ok("watchdog check");

    *page.lock().unwrap() = "an old build".into();
    repo.ok("receipt write --run r --status started");
    repo.ok("watchdog check");
    repo.ok("receipt write --run r --status cancelled");
    repo.run("watchdog check")
        .exits(2)
        .says("down")
        .says("the page lacks");
    repo.run("status").exits(2);
    *page.lock().unwrap() = live;
    repo.ok("watchdog check");
    assert_eq!(told(&repo), "ALERT RESOLVED");
}

#[test]
fn a_fleet_misses_a_member_until_it_is_forgotten_and_tells_its_own_notifiers() {
    let home = Repo::nowhere();
    for name in ["fleet/a", "fleet/b"] {
        home.init(name, "").ok("receipt write");
    }
    home.write("fleet.toml", PAGER);
    let check = "watchdog check --fleet fleet --config fleet.toml --quiet";
    home.ok(check).says_nothing();
    home.sh("rm -rf fleet/b").exits(0);
    home.run(check)
        .exits(3)
        .says("opened incident")
        .says("repository/b")
        .never_says("KITTYCLAW");
    home.run(check).exits(3).says_nothing();
    assert_eq!(
        column(&home.json("status --fleet fleet")["repositories"], "status"),
        json!(["unknown", "ok"])
    );
    home.run(&format!("{check} --forget c"))
        .exits(3)
        .says("it remembers: a, b");
    home.ok(&format!("{check} --forget b"));
    assert_eq!(told(&home), "ALERT RESOLVED");
}

#[test]
fn a_fleets_verdict_does_not_wait_for_a_slow_notifier() {
    let home = Repo::nowhere();
    let slow = "[notify.slow]\ntype = 'command'\ncommand = ['sleep', '20']\ntimeout = '1m'";
    home.init("fleet/a", "")
        .write("kittyclaw.toml", format!("{SITE}{slow}"));
    let fleet: Value = home
        .run("watchdog check --json --fleet fleet --fleet-timeout 8s")
        .exits(2)
        .json();
    assert_eq!(
        fleet["repositories"][0]["warnings"],
        json!(["its notices were still being sent"])
    );
}

#[test]
fn doctor_says_when_a_sync_last_worked() {
    let clone = Repo::hub(&format!("sync = 'origin'\n{SITE}")).clone_to("clone", "");
    play(&clone, "00:00 succeed");
    clone.git("remote set-url origin ../gone");
    play(&clone, "02:00 check");
    let checks = on(&clone, 1, "02:00").json("doctor")["checks"].clone();
    let sync = checks
        .as_array()
        .unwrap()
        .iter()
        .find(|check| check["name"] == "sync")
        .unwrap();
    assert!(
        sync["status"] == "warn"
            && sync["message"]
                .as_str()
                .unwrap()
                .ends_with("worked was 2h ago"),
        "{sync}"
    );
}

#[test]
fn a_deploy_that_passes_its_probes_ends_an_outage_even_in_a_pause() {
    let status = Arc::new(Mutex::new(200));
    let served = status.clone();
    let site = Server::new(move |_, _| Answer::Is(*served.lock().unwrap(), String::new()));
    let repo = committed(&format!(
        "{SITE}watch_probes = true\nprobes = ['{}']\n{PAGER}",
        site.url
    ));
    for (code, steps) in [
        (200, "00:00 succeed"),
        (404, "01:00 check, 01:10 watchdog pause site --for 2h"),
        (200, "02:00 succeed"),
        (404, "04:00 check"),
    ] {
        *status.lock().unwrap() = code;
        play(&repo, steps);
    }
    assert_eq!(told(&repo), "ALERT RESOLVED ALERT");
    on(&repo, 1, "04:00")
        .run("status")
        .says("Look at the site")
        .never_says("Redeploy");
}

#[test]
fn the_notifier_that_has_been_tried_least_goes_first() {
    let notifier = |name, code| {
        format!(
            "[notify.{name}]\ntype = 'command'\ncommand = ['sh', '-c', 'echo {name} >>$HOME/told; exit {code}']\n"
        )
    };
    let dead = format!("{SITE}{}", notifier("dead", 1));
    let repo = Repo::configured(&dead);
    play(&repo, "00:00 check");
    repo.write("kittyclaw.toml", dead + &notifier("new", 0));
    play(&repo, "01:00 check");
    assert_eq!(told(&repo), "dead new dead");
}

#[test]
fn a_fleet_sends_no_heartbeat_while_a_members_incident_has_reached_nobody() {
    let home = Repo::nowhere();
    let monitor = Server::new(|_, _| Answer::Is(200, String::new()));
    home.write(
        "fleet.toml",
        format!(
            "[notify.alive]\ntype = 'heartbeat'\nurl = '{}'",
            monitor.url
        ),
    );
    let member = home.init("fleet/a", "");
    for (clock, program, beats) in [("00:00", "false", 0), ("01:00", "true", 1)] {
        member.write(
            "kittyclaw.toml",
            format!("{SITE}[notify.pager]\ntype = 'command'\ncommand = ['{program}']"),
        );
        on(&home, 1, clock)
            .run("watchdog check --fleet fleet --config fleet.toml")
            .exits(2);
        assert_eq!(monitor.seen().len(), beats);
    }
}

#[test]
fn a_fleet_misses_a_member_that_could_never_be_checked() {
    let home = Repo::nowhere();
    home.init("fleet/a", "").ok("receipt write");
    home.init("fleet/b", "").write("kittyclaw.toml", "broken");
    home.run("watchdog check --fleet fleet").exits(3);
    home.sh("rm -rf fleet/b").exits(0);
    home.run("watchdog check --fleet fleet")
        .exits(3)
        .says("unknown");
}

#[test]
fn an_offline_clones_old_attempt_does_not_hurry_a_notice() {
    let repo = Repo::configured(&format!(
        "{SITE}[notify.dead]\ntype = 'command'\ncommand = ['sh', '-c', 'echo tried >>$HOME/told; false']"
    ));
    play(&repo, "12:00 check");
    let notice = &repo.records_of("notice")[0]["notice"];
    repo.forge([json!({ "kind": "notice", "notifier": "dead", "notice": notice, "event": "attempted", "at": "2026-09-01T11:00:00.000Z" })]);
    play(&repo, "12:01 check");
    assert_eq!(told(&repo), "tried");
    play(&repo, "12:02 check");
    assert_eq!(told(&repo), "tried tried");
}
