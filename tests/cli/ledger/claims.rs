//! Exactly once among clones that share a remote.

use std::net::TcpListener;
use std::process::Stdio;

use serde_json::json;

use crate::support::queue::{self, MORNING, STOCK, alternating, lines};
use crate::support::{DAILY, DEPLOY, Repo, race, wait_until};

const REF: &str = "refs/kittyclaw/journal";

fn hub(settings: &str) -> Repo {
    Repo::hub(&format!("sync = 'origin'\n{settings}\n{DAILY}{DEPLOY}"))
}

fn cut_off(clone: &Repo) {
    clone.git("remote set-url origin ../gone");
}

/// `KITTYCLAW_ROUNDS=20` repeats the race.
#[test]
fn sixteen_clones_give_one_deploy_consumer_notice_and_post() {
    for _ in
        0..kittyclaw::sys::env_text("KITTYCLAW_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap())
    {
        let source = Repo::configured(&format!(
            "sync = 'origin'\n{DAILY}{DEPLOY}{}command = ['sh', '-c', 'echo x >> ../posts']\n\
             [notify.n]\ntype = 'command'\ncommand = ['sh', '-c', 'echo x >> ../notices']",
            queue::CONFIG
        ));
        source.write(STOCK, lines(&alternating("2026-09-03T06", 4)));
        source.commit("Configure");
        let hub = source
            .clone_to("hub.git", "--bare")
            .with_journal()
            .at(MORNING);
        let clones: Vec<_> = (0..16)
            .map(|n| hub.clone_to(&format!("c{n}"), "--depth 1"))
            .collect();
        let codes = |command: &str| {
            let runs = race(clones.iter().map(|clone| clone.command(command)));
            assert!(runs.iter().all(|ran| ran.code != 3), "{runs:#?}");
            runs.iter().filter(|ran| ran.code == 0).count()
        };
        codes("watchdog check --channel daily");
        codes("run --run ci-7");
        assert_eq!([codes("receipt consume ci-7"), codes("queue send")], [1, 1]);
        assert_eq!(
            ["notices", "deploys", "posts"].map(|file| hub.read(&format!("../{file}"))),
            ["x\n"; 3]
        );
        for clone in &clones {
            clone.ok("journal sync");
            assert_eq!(clone.records().len(), 9, "a loser left a record");
        }
    }
}

#[test]
fn a_run_elsewhere_is_running_until_its_deadline_and_can_be_waited_for() {
    let hub = hub("");
    let [a, b] = ["a", "b"].map(|name| hub.clone_to(name, ""));
    let mut first = a
        .command("run -q -- sh -c 'touch waiting; while [ -e waiting ]; do sleep 0.02; done'")
        .spawn()
        .unwrap();
    wait_until("it runs", || a.has("waiting"));
    b.run("run").exits(75).says("refused (running)");
    b.at("2026-08-30T13:00:01Z")
        .run("run")
        .exits(75)
        .says("outcome_unknown");

    let mut waiter = b
        .program("/bin/sh", "-c 'kittyclaw run --if-due --wait 5m 2> said'")
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("it waits", || b.read("said").contains("waiting"));
    a.sh("rm waiting").exits(0);
    assert!(first.wait().unwrap().success() && waiter.wait().unwrap().success());
    assert!(b.read("said").contains("not due") && !hub.has("../deploys"));
}

/// A clone that has synced once, and can no longer reach `hub`.
fn cut_off_after_a_sync(hub: &Repo) -> Repo {
    let known = hub.clone_to("known", "");
    known.ok("journal sync");
    cut_off(&known);
    known
}

#[test]
fn without_the_remote_only_a_person_in_a_known_clone_goes_on() {
    let hub = hub("sync_required = false");
    let known = cut_off_after_a_sync(&hub);
    known.run("run --if-due").exits(3);
    assert_eq!(
        known.ok("run --json").says("warning").json()["offline"],
        true
    );
    known.ok("receipt list").says("warning");
    assert_eq!(hub.read("../deploys"), "x\n");
}

#[test]
fn a_clone_that_never_synced_runs_only_offline_and_still_backs_off() {
    let hub = hub("sync_required = false");
    let fresh = hub.clone_to("fresh", "");
    cut_off(&fresh);
    fresh.run("run").exits(3).says("never synced");
    fresh.run("run --offline -- false").exits(1);
    fresh.run("run --offline").exits(75).says("backing_off");
    assert_eq!(hub.read("../deploys"), "");
}

#[test]
fn by_default_a_known_clone_without_the_remote_runs_only_offline() {
    let hub = hub("");
    let known = cut_off_after_a_sync(&hub);
    known.run("run").exits(3);
    known.ok("run --offline");
    assert_eq!(hub.read("../deploys"), "x\n");
}

#[test]
fn a_push_whose_answer_is_lost_still_wins() {
    let hub = hub("");
    hub.script(
        "hooks/reference-transaction",
        "[ \"$1\" != committed ] || kill -9 $PPID",
    );
    hub.clone_to("a", "")
        .ok("run --if-due")
        .never_says("warning");
    assert_eq!(hub.git(&format!("rev-list --count {REF}")), "3");
    assert_eq!(hub.read("../deploys"), "x\n");
}

#[test]
fn a_deleted_journal_is_not_an_empty_one() {
    let hub = hub("sync_ref = 'refs/heads/ledger'");
    let first = hub.clone_to("first", "");
    first.ok("run --if-due");
    assert!(hub.git("show ledger:records.jsonl").contains("success"));
    hub.git("update-ref -d refs/heads/ledger");
    hub.clone_to("fresh", "").run("run --if-due").exits(3);
    first.run("run").exits(3);
    first.run("journal sync").exits(1).says("rewound");
    hub.clone_to("fresher", "")
        .ok("run --if-due")
        .says("not due");
}

#[test]
fn a_branch_of_code_is_never_taken_for_the_journal() {
    let hub = Repo::hub_without_journal("sync = 'origin'\nsync_ref = 'refs/heads/main'");
    let before = hub.git("rev-parse main");
    hub.clone_to("a", "")
        .run("journal sync")
        .exits(3)
        .says("not a journal");
    assert_eq!(hub.git("rev-parse main"), before);
}

#[test]
fn a_mirror_and_what_a_killed_sync_left_stop_nothing() {
    let hub = hub("");
    let [a, b] = ["a", "b"].map(|name| hub.clone_to(name, ""));
    a.git("config remote.origin.mirror true");
    a.ok("receipt write").never_says("warning");
    b.ok("receipt write");

    a.sh(
        "cd .git/kittyclaw/*.objects/* && touch objects/pack/tmp_pack_1 refs/tip.lock shallow.lock",
    )
    .exits(0);
    assert_eq!(a.json("journal sync")["fetched"], json!(1));
    assert_eq!(
        a.sh("find .git -name 'tmp_*' -o -name shallow.lock -o -path '*/refs/*.lock'")
            .stdout,
        ""
    );
}

#[test]
fn a_dead_remote_is_dialled_once_by_a_command() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    silent.set_nonblocking(true).unwrap();
    let repo = Repo::configured(&format!(
        "sync = 'git://{}/x'\nsync_timeout = '1s'",
        silent.local_addr().unwrap()
    ));
    repo.ok("run --offline -- true");
    assert_eq!(silent.incoming().map_while(Result::ok).count(), 1);
}

#[test]
fn a_run_that_has_waited_goes_by_the_config_as_it_is_then() {
    let config = |name| format!("[channel.site]\ncommand = ['touch', '{name}']");
    let repo = Repo::configured(&config("old"));
    let start = |arguments| {
        repo.program("/bin/sh", "-c")
            .arg(arguments)
            .spawn()
            .unwrap()
    };
    let mut first = start(
        "kittyclaw run -q -- sh -c 'touch waiting; while [ -e waiting ]; do sleep 0.05; done'",
    );
    wait_until("it runs", || repo.has("waiting"));
    let mut waiter = start("kittyclaw run --wait 5m 2> said");
    wait_until("it waits", || repo.read("said").contains("waiting"));
    repo.write("next", config("new"));
    repo.sh("mv next kittyclaw.toml; sleep 0.3; rm waiting")
        .exits(0);
    assert!(first.wait().unwrap().success() && waiter.wait().unwrap().success());
    assert_eq!((repo.has("old"), repo.has("new")), (false, true));
}
