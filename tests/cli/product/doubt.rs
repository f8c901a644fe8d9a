//! When the facts are in doubt there is no green, no second effect and no lost fact.

use serde_json::json;

use crate::support::queue::{CONFIG, STOCK, alternating};
use crate::support::server::Server;
use crate::support::{DAILY, JOURNAL, Repo, assert_has, column};

const DEPLOY: &str = "command = ['sh', '-c', 'echo x >> deploys']\n";
const PAGER: &str = "[notify.pager]\ntype = 'command'\ncommand = ['sh', '-c', 'cat >> told']\n";

fn times(repo: &Repo, path: &str) -> usize {
    repo.read(path).lines().count()
}

fn spoil(repo: &Repo, word: &str) {
    repo.write(JOURNAL, repo.read(JOURNAL).replacen(word, "spoiled", 1));
}

#[test]
fn a_config_that_vanishes_is_not_consent_but_an_empty_one_is() {
    let repo = Repo::configured(&format!("[channel.site]\nmax_age = '1h'\n{DEPLOY}"));
    repo.ok("receipt write");
    let later = repo.at("2026-08-30T15:00:00Z");
    later.run("watchdog check").exits(2);
    repo.sh("rm kittyclaw.toml").exits(0);
    later.run("watchdog check").exits(2).says("has vanished");
    later
        .run("run --if-due")
        .exits(3)
        .says("its command is not run");
    later.ok("receipt write").says("of site");
    later.run("watchdog check").exits(1);
    later.run("doctor").says("has vanished");
    repo.write("kittyclaw.toml", "");
    later.ok("watchdog check").never_says("vanished");
}

#[test]
fn adding_a_queue_leaves_deploys_watched() {
    let repo = Repo::stocked(&alternating("2026-09-06T23", 4));
    repo.ok("watchdog check");
    repo.at("2026-09-01T00:00:00Z").ok("receipt write");
    repo.at("2026-09-06T09:00:00Z")
        .run("watchdog check")
        .exits(2)
        .says("channel/deploy missed");
}

#[test]
fn status_and_doctor_name_what_nothing_watches() {
    let repo = Repo::configured("[channel.site]\nmax_age = '30d'\n[channel.api]\n");
    repo.ok("receipt write --channel site");
    repo.ok("watchdog check");
    let status = repo
        .at("2026-09-03T00:00:00Z")
        .run("status")
        .exits(1)
        .stdout;
    assert!(
        status.lines().next().unwrap().contains("watchdog"),
        "{status}"
    );
    repo.run("doctor")
        .exits(1)
        .says("nothing says when api is due");
}

#[test]
fn a_typo_in_the_config_loses_no_fact() {
    let config = format!("[channel.site]\nmax_age = '1d'\n{PAGER}");
    let repo = Repo::configured(&config);
    repo.ok("receipt write");
    repo.write("kittyclaw.toml", config.replace("max_age", "max_agee"));
    for fact in [
        "receipt write",
        "watchdog pause site --for 1s",
        "retry reset",
    ] {
        repo.ok(fact).says("max_agee");
    }
    assert_eq!(
        column(&repo.records_of("receipt").into(), "channel"),
        json!(["site", "site"])
    );
    assert!(!repo.read(JOURNAL).contains("cat >>"));
}

#[test]
fn a_typo_in_the_config_is_told_once_and_resolves_when_mended() {
    let config = format!("[channel.site]\nmax_age = '1d'\n{PAGER}");
    let repo = Repo::configured(&config);
    repo.ok("receipt write");
    repo.write("kittyclaw.toml", config.replace("max_age", "max_agee"));
    (0..2).for_each(|_| drop(repo.run("watchdog check").exits(3)));
    assert_eq!(times(&repo, "told"), 1);
    assert!(!repo.read(JOURNAL).contains("cat >>"));
    repo.write("kittyclaw.toml", config);
    repo.ok("watchdog check");
    assert!(
        repo.read("told")
            .lines()
            .nth(1)
            .unwrap()
            .contains("\"event\":\"resolved\"")
    );
}

#[test]
fn a_notice_is_owed_for_as_long_as_its_incident_is_open() {
    let server = Server::new(|_, earlier| if earlier.len() < 12 { 503 } else { 200 }.into());
    let repo = Repo::configured(&format!(
        "{DAILY}[notify.n]\ntype = 'webhook'\nurl = '{}'",
        server.url
    ));
    for day in 1..=15 {
        repo.at(&format!("2026-09-{day:02}T12:00:00Z"))
            .run("watchdog check")
            .exits(2);
    }
    assert_eq!(server.seen().len(), 13);
    assert_eq!(repo.records().pop().unwrap()["event"], "delivered");
}

#[test]
fn a_fast_clock_mutes_no_notifier() {
    let server = Server::scripted(&[503.into(), 200.into()]);
    let repo = Repo::configured(&format!(
        "{DAILY}[notify.n]\ntype = 'webhook'\nurl = '{}'",
        server.url
    ));
    repo.at("2027-10-06T12:00:00Z")
        .run("watchdog check")
        .exits(2);
    repo.run("watchdog check").exits(2);
    assert_eq!(server.seen().len(), 2);
}

#[test]
fn a_future_date_permits_no_deploy_and_holds_none_back_for_long() {
    let repo = Repo::configured(&format!("{DAILY}{DEPLOY}"));
    repo.at("2027-08-30T12:00:00Z").ok("run --if-due");
    repo.run("run --if-due").exits(75).says("clock_skew");
    repo.at("2026-08-31T00:01:00Z").ok("run --if-due");
    assert_eq!(times(&repo, "deploys"), 2);

    let repo = Repo::configured(&format!("{DAILY}{DEPLOY}"));
    repo.at("2027-08-30T12:00:00Z").run("run -- false").exits(1);
    repo.run("run").exits(75).says("backing_off");
    repo.at("2026-08-30T12:01:01Z").ok("run");
}

#[test]
fn damage_permits_no_effect_until_it_is_repaired() {
    let repo = Repo::stocked(&alternating("2026-09-03T06", 2));
    repo.write(
        "kittyclaw.toml",
        format!("{CONFIG}command = ['true']\n{DAILY}{DEPLOY}{PAGER}"),
    );
    repo.ok("receipt write --channel other --run r");
    repo.ok("receipt write --message needle");
    repo.ok("receipt write --channel other");
    spoil(&repo, "needle");
    for (effect, code) in [
        ("run --if-due", 75),
        ("run --run ci-1", 75),
        ("receipt consume r", 2),
        ("queue next", 2),
        ("queue send", 2),
    ] {
        repo.run(effect)
            .exits(code)
            .says("refused (damaged)")
            .says("journal repair");
    }
    assert!(!repo.has("deploys"));
    repo.run("watchdog check").exits(2);
    assert!(repo.read("told").contains("damaged"));
    repo.ok("journal repair");
    repo.ok("receipt consume r");
}

#[test]
fn a_receipt_from_inside_a_run_is_consumable_and_nothing_more() {
    let script = "echo x >> deploys; kittyclaw receipt write --run own-$KITTYCLAW_ATTEMPT; exit 1";
    let repo = Repo::configured(&format!(
        "{DAILY}retry.max_runs = 2\ncommand = ['sh', '-c', '{script}']"
    ));
    for (hour, code) in [(10, 1), (11, 1), (12, 75)] {
        repo.at(&format!("2026-08-30T{hour}:00:00Z"))
            .run("run")
            .exits(code);
    }
    repo.run("watchdog check").exits(2).says("missed");
    repo.ok("receipt consume own-1");
}

#[test]
fn one_run_id_deploys_each_target_once() {
    let repo = Repo::configured(&format!("{DAILY}{DEPLOY}"));
    for target in ["fr", "en", "en", "fr"] {
        repo.ok(&format!("run --run ci-7 --target {target}"));
    }
    assert_eq!(times(&repo, "deploys"), 2);
}

#[test]
fn a_row_is_the_same_after_an_edit_and_a_users_note_is_no_post() {
    let mut rows = alternating("2026-09-03T06", 2);
    rows[0].as_object_mut().unwrap().remove("id");
    let repo = Repo::stocked(&rows);
    repo.write("kittyclaw.toml", format!("{CONFIG}similarity = false"));
    let id = repo.json("queue next")["id"].clone();
    repo.write(
        STOCK,
        repo.read(STOCK).replacen("\"text\":\"", "\"text\":\"!", 1),
    );
    repo.ok(&format!("queue done {id}"));
    repo.ok("receipt write --channel posts --meta postId=p2");
    assert_eq!(repo.json("queue next")["id"], "p2");
    repo.ok("receipt write --channel posts --meta postId=p2 --meta plannedFor=2026-09-03T08:00:00+09:00");
    repo.run("queue next").exits(1);
}

#[test]
fn a_success_counts_for_the_one_slot_that_it_began_in() {
    let repo = Repo::configured("[channel.site]\nschedule = '*/10 * * * *'");
    repo.at("2026-08-30T09:01:00Z").ok("receipt write");
    repo.at("2026-08-30T09:29:00Z")
        .ok("receipt write --run r --status started");
    repo.at("2026-08-30T09:31:00Z").ok("receipt write --run r");
    let outcomes = column(&repo.json("watchdog history"), "outcome");
    assert_eq!(
        outcomes.as_array().unwrap()[..4],
        ["on_time", "missed", "on_time", "missed"]
    );
}

#[test]
fn a_step_that_names_a_commit_decides_the_results_commit() {
    let repo = Repo::configured(DAILY);
    let began = repo.git("rev-parse HEAD");
    repo.script("pinned", r#"git commit -q --allow-empty -m Aside; kittyclaw receipt write -q --commit "$KITTYCLAW_COMMIT""#);
    repo.ok("run -- ./pinned").never_says("changed");
    assert_eq!(repo.json("live")[0]["commit"], began);
}

#[test]
fn a_result_has_the_commit_that_the_command_moved_to() {
    let repo = Repo::configured(DAILY);
    repo.ok("run -- git commit -q --allow-empty -m Moved")
        .says("the command moved to");
    let pulled = repo.json("run -- git commit -q --allow-empty -m Pulled");
    let deployed = repo.git("rev-parse HEAD");
    assert_eq!(pulled["commit"], deployed);
}

#[test]
fn a_result_recorded_later_takes_its_commit_and_time_from_the_work() {
    let repo = Repo::configured(DAILY);
    let deployed = repo.git("rev-parse HEAD");
    repo.run("run --run dead -- sh -c 'kill -9 $PPID'");
    repo.commit("Later");
    let later = repo.at("2026-09-04T09:00:00Z");
    assert_has(
        &later.json("receipt write --run dead"),
        json!({ "commit": deployed, "at": "2026-08-30T12:00:00.000Z" }),
    );
    later.run("watchdog check").exits(2).says("missed");
}

#[test]
fn a_key_in_a_query_is_sent_but_never_kept_or_shown() {
    let server = Server::scripted(&[200.into()]);
    let repo = Repo::new();
    let url = format!("{}/?key=s3cret", server.url);
    for command in ["receipt write", "run"] {
        let tail = if command == "run" { "-- true" } else { "" };
        repo.ok(&format!(
            "--json {command} --probe {url} --target fr={url} {tail}"
        ))
        .never_says("s3cret");
    }
    assert_eq!(server.seen()[0].path, "/?key=s3cret");
    assert!(!repo.read(JOURNAL).contains("s3cret"));
}

#[test]
fn a_post_receive_hook_finds_the_config() {
    let server = Repo::configured(DAILY);
    server.commit("Configure");
    server.git("config receive.denyCurrentBranch updateInstead");
    server.script(".git/hooks/post-receive", "kittyclaw receipt write");
    let clone = server.clone_to("clone", "");
    clone.commit("Change");
    clone.git("push -q");
    assert_eq!(server.records()[0]["channel"], "daily");
}

#[test]
fn one_cron_line_serves_every_channel_on_a_bare_path() {
    let channel = |name| {
        format!(
            "[channel.{name}]\nmax_age = '1d'\ncommand = ['sh', '-c', 'kittyclaw -q receipt write --target {name}']\n"
        )
    };
    let cron = Repo::configured(&(channel("a") + &channel("b"))).with("PATH", "/usr/bin:/bin");
    assert_eq!(
        column(&cron.json("run --if-due"), "exitCode"),
        json!([0, 0])
    );
    cron.ok("run --if-due").says("b is not due");
    assert_eq!(cron.records_of("step").len(), 2);
}

#[test]
fn more_targets_than_fit_in_a_record_all_count() {
    let name = |n| format!("{}-{n}", "t".repeat(500));
    let targets: Vec<_> = (0..200).map(name).collect();
    let repo = Repo::configured(&format!("{DAILY}targets = {targets:?}"));
    repo.write("targets", targets.join("\n"));
    repo.ok("run -- xargs -a targets -I{} kittyclaw -q receipt write --target {}");
    repo.ok("watchdog check");
}
