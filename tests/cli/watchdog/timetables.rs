//! Judging by the rules that were in force: changed schedules, renamed channels, and the remote's newer config.

use serde_json::json;

use crate::deploy::releases::refuses;
use crate::support::queue::{CONFIG, STOCK, alternating, lines};
use crate::support::{DEPLOY, Repo, column};

/// The repository at a time of day in September.
pub fn on(repo: &Repo, day: u32, clock: &str) -> Repo {
    repo.at(&format!("2026-09-{day:02}T{clock}:00Z"))
}

#[test]
fn a_new_channel_or_target_has_missed_nothing_until_its_first_deadline() {
    for rule in ["schedule = '0 1 * * *'", "max_age = '14h'"] {
        let repo = Repo::configured(&format!("[channel.old]\n{rule}\ntargets = ['en']"));
        on(&repo, 1, "11:00").ok("receipt write --target en");
        on(&repo, 1, "11:00").ok("watchdog check");
        repo.write(
            "kittyclaw.toml",
            format!("[channel.old]\n{rule}\ntargets = ['en', 'fr']\n[channel.new]\n{rule}"),
        );
        on(&repo, 1, "12:00").ok("status");
        on(&repo, 1, "12:00").ok("watchdog check");
        on(&repo, 2, "01:00").ok("receipt write --channel old --target en");
        on(&repo, 2, "01:59").ok("watchdog check");
        on(&repo, 2, "02:00")
            .run("watchdog check")
            .exits(2)
            .says("channel/new missed")
            .says("no success of fr");
    }
}

#[test]
fn a_new_target_does_not_put_off_the_deadline_of_an_old_one() {
    let repo = Repo::configured("[channel.site]\nmax_age = '10h'\ntargets = ['en']");
    on(&repo, 1, "00:00").ok("receipt write --target en");
    on(&repo, 1, "00:00").ok("watchdog check");
    repo.write(
        "kittyclaw.toml",
        "[channel.site]\nmax_age = '10h'\ntargets = ['en', 'fr']",
    );
    on(&repo, 1, "09:00").ok("watchdog check");
    on(&repo, 1, "10:01")
        .run("watchdog check")
        .exits(2)
        .says("no success of en since");
}

#[test]
fn a_moved_slot_runs_once_that_day_and_an_old_miss_stays() {
    let config = |hour: u32| format!("[channel.site]\nschedule = '0 {hour} * * *'\n{DEPLOY}");
    for moved_at in ["03:00", "17:00"] {
        let repo = Repo::configured(&config(1));
        on(&repo, 1, "01:05").ok("run --if-due");
        repo.write("kittyclaw.toml", config(4));
        for (day, clock) in [(1, moved_at), (1, "18:00"), (2, "03:00"), (2, "04:05")] {
            on(&repo, day, clock).ok("run --if-due");
            on(&repo, day, clock).ok("watchdog check");
        }
        assert_eq!(repo.read("../deploys").lines().count(), 2);

        repo.write("kittyclaw.toml", config(23));
        on(&repo, 3, "12:00")
            .run("watchdog check")
            .exits(2)
            .says("2026-09-03 04:00");
        let outcomes = column(&on(&repo, 3, "12:00").json("watchdog history"), "outcome");
        assert_eq!(
            outcomes
                .as_array()
                .unwrap()
                .iter()
                .filter(|it| **it != "on_time")
                .collect::<Vec<_>>(),
            ["missed"]
        );
    }
}

#[test]
fn two_configs_that_take_turns_hide_no_miss() {
    let repo = Repo::configured("[channel.site]\nschedule = '0 1 * * *'");
    repo.write("../other.toml", "[channel.site]\nschedule = '0 4 * * *'");
    on(&repo, 1, "05:00").ok("receipt write");
    for (clock, config) in [
        ("00:00", "kittyclaw.toml"),
        ("00:50", "../other.toml"),
        ("01:10", "kittyclaw.toml"),
    ] {
        on(&repo, 2, clock).ok(&format!("watchdog check --config {config}"));
    }
    on(&repo, 2, "02:00").run("watchdog check").exits(2);
}

#[test]
fn a_renamed_channel_keeps_its_history_cap_freeze_and_incident() {
    let keys = "max_age = '9d'\ncommand = ['false']\nretry = { max_runs = 1 }";
    let repo = Repo::configured(&format!("[channel.backup]\n{keys}"));
    repo.ok("run --run r1 -- true");
    repo.run("run").exits(1);
    let incident = repo.json("watchdog check")["opened"][0].clone();
    repo.ok("freeze backup --for 1h");

    repo.write(
        "kittyclaw.toml",
        format!("[channel.db]\nwas = ['backup']\n{keys}"),
    );
    refuses(&repo, "run", "frozen");
    repo.ok("unfreeze db");
    refuses(&repo, "run", "blocked");
    repo.ok("run --run r1").says("succeeded already");
    let check = repo.json("watchdog check");
    assert_eq!(
        (&check["checks"][0]["incident"], &check["resolved"]),
        (&incident, &json!([]))
    );
    assert_eq!(repo.json("stats")[0]["deploys"], 1);
    assert_eq!(
        repo.json("receipt list --channel db")
            .as_array()
            .unwrap()
            .len(),
        4
    );
    repo.ok("receipt write");
    repo.ok("watchdog check");
    assert_eq!(repo.json("incident list --open"), json!([]));
}

#[test]
fn a_stale_watcher_judges_by_the_remotes_config_and_executes_nothing_of_it() {
    let old = "sync = 'origin'\n[channel.site]\nmax_age = '9d'\n[notify.own]\ntype = 'command'\ncommand = ['sh', '-c', 'echo own >>$HOME/told']\n";
    for flags in ["", "--bare", "--depth 1"] {
        let hub = Repo::hub(old);
        let watcher = hub.clone_to("watcher", flags);
        let author = hub.clone_to("author", "");
        author.ok("receipt write");
        watcher.ok("watchdog check").never_says("older");
        author.write(
            "kittyclaw.toml",
            old.replace("echo own", "echo fetched") + "[channel.invoices]\nmax_age = '1h'\n",
        );
        for subject in ["Watch the invoices", "Something else"] {
            author.commit(subject);
            author.git("push -q");
            watcher
                .ok("watchdog check")
                .says("kittyclaw.toml is older here")
                .says("channel/invoices");
        }
        on(&watcher, 1, "00:00")
            .run("watchdog check")
            .exits(2)
            .says("opened incident");
        on(&watcher, 1, "00:00").run("status").exits(2);
        assert_eq!(hub.read("../told"), "own\n");

        watcher.git("remote set-url origin ../gone");
        on(&watcher, 1, "00:10")
            .run("watchdog check")
            .exits(1)
            .never_says("resolved");
    }
}

/// Two clones of a repository whose queue is ten days behind.
fn watcher_and_author() -> (Repo, Repo) {
    let source = Repo::configured(&format!("sync = 'origin'\n{CONFIG}"));
    source.write(STOCK, lines(&alternating("2026-08-20T06", 4)));
    source.commit("Stock");
    let hub = source.clone_to("hub.git", "--bare").with_journal();
    (hub.clone_to("watcher", ""), hub.clone_to("author", ""))
}

fn realign(author: &Repo) {
    author.write(STOCK, lines(&alternating("2026-08-30T23", 4)));
    author.commit("Realign");
    author.git("push -q");
}

#[test]
fn a_stale_watcher_reads_the_remotes_queue() {
    let (watcher, author) = watcher_and_author();
    watcher.run("watchdog check").exits(2).says("lag");
    realign(&author);
    watcher
        .ok("watchdog check")
        .says("stock.jsonl is older here")
        .says("resolved");
}

#[test]
fn a_stale_watcher_with_nothing_new_to_fetch_connects_once() {
    let (watcher, author) = watcher_and_author();
    realign(&author);
    watcher.ok("watchdog check");
    watcher.git("config remote.origin.uploadpack 'echo >>$HOME/dialled; git upload-pack'");
    watcher.ok("watchdog check");
    assert_eq!(watcher.read("../dialled"), "\n");
}

/// A clone that has pushed the config `new` at noon on the first, and one that still has `old`.
fn new_and_old(old: &str, new: &str) -> (Repo, Repo) {
    let hub = Repo::hub(&format!("sync = 'origin'\n{old}"));
    let current = hub.clone_to("current", "");
    let stale = hub.clone_to("stale", "");
    on(&stale, 1, "00:01").run("run --if-due");
    on(&stale, 1, "00:02").run("watchdog check");
    current.write("kittyclaw.toml", format!("sync = 'origin'\n{new}"));
    on(&current, 1, "12:00").commit("Change");
    current.git("push -q");
    (current, stale)
}

#[test]
fn an_old_clones_run_goes_by_the_newer_schedule() {
    let config = |hour| format!("[channel.site]\nschedule = '0 {hour} * * *'\n{DEPLOY}");
    let (current, stale) = new_and_old(&config("0"), &config("0,14"));
    on(&current, 1, "12:01").ok("watchdog check");
    on(&stale, 1, "13:00").ok("run --if-due");
    on(&current, 1, "15:30")
        .run("watchdog check")
        .exits(2)
        .says("14:00");
    on(&stale, 1, "15:31").ok("run --if-due");
    on(&current, 1, "15:32").ok("watchdog check");
}

#[test]
fn a_committed_revert_is_a_change_of_schedule() {
    let config = |hour| format!("[channel.site]\nschedule = '0 {hour} * * *'\n{DEPLOY}");
    let (current, _) = new_and_old(&config("0"), &config("14"));
    on(&current, 1, "21:00").ok("watchdog check");
    on(&current, 2, "10:00").git("revert --no-edit HEAD");
    on(&current, 2, "10:01").ok("watchdog check");
}

#[test]
fn an_old_clone_does_not_run_a_renamed_channel() {
    let rest = format!("schedule = '@daily'\n{DEPLOY}");
    let (current, stale) = new_and_old(
        &format!("[channel.backup]\n{rest}"),
        &format!("[channel.db]\nwas = ['backup']\n{rest}"),
    );
    on(&current, 2, "00:01").ok("run --if-due");
    on(&stale, 2, "00:05")
        .run("run --if-due")
        .exits(3)
        .says("named db");
    assert_eq!(current.sibling("").read("deploys"), "x\nx\n");
}

/// As [`new_and_old`], where the new config adds the channel `x`, and the old clone has found it missed at 14:00.
fn with_a_miss_of_a_new_channel() -> (Repo, Repo) {
    let config = |subjects| {
        format!(
            "[notify.ops]\ntype = 'command'\ncommand = ['true']\nsubjects = ['{subjects}']\n[channel.site]\nmax_age = '9d'\n{DEPLOY}"
        )
    };
    let (current, stale) = new_and_old(
        &config("channel/site"),
        &(config("channel/*") + "[channel.x]\nmax_age = '1h'"),
    );
    on(&stale, 1, "12:01").ok("watchdog check");
    on(&stale, 1, "14:00").run("watchdog check").exits(2);
    (current, stale)
}

#[test]
fn an_old_watcher_is_not_content_with_an_incident_that_it_routes_nowhere() {
    let (_, stale) = with_a_miss_of_a_new_channel();
    on(&stale, 1, "14:01")
        .run("watchdog check --verdicts-ok")
        .exits(3)
        .says("nobody has been told of channel/x");
}

#[test]
fn an_old_config_resolves_no_incident_of_a_channel_that_it_lacks() {
    let (_, stale) = with_a_miss_of_a_new_channel();
    on(&stale, 1, "14:01")
        .run("watchdog check --config kittyclaw.toml")
        .never_says("resolved");
}

#[test]
fn an_old_watcher_can_pause_a_channel_that_only_the_remote_has() {
    let (_, stale) = with_a_miss_of_a_new_channel();
    on(&stale, 1, "14:02").ok("watchdog pause x --for 1h");
}

#[test]
fn an_old_watcher_resolves_nothing_while_the_remotes_config_is_broken() {
    let (current, stale) = with_a_miss_of_a_new_channel();
    current.write("kittyclaw.toml", "sync = 'origin'\n[channel");
    on(&current, 1, "15:00").commit("Break");
    current.git("push -q");
    on(&current, 1, "15:01").run("watchdog check").exits(3);
    on(&stale, 1, "15:02")
        .run("watchdog check")
        .never_says("resolved");
}

#[test]
fn an_old_watchers_probes_are_no_evidence() {
    let config = |page| {
        format!(
            "[channel.site]\nmax_age = '9d'\nwatch_probes = true\nprobes = ['http://127.0.0.1:1/{page}']\n"
        )
    };
    let (_, stale) = new_and_old(&config("old"), &config("new"));
    on(&stale, 1, "12:01")
        .run("watchdog check --verdicts-ok")
        .exits(3)
        .says("other probes for site");
}
