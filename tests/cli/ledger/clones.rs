//! Sync in odd clones, and when the disk, the network or the order of records goes wrong.

use serde_json::json;

use crate::ledger::sync::daemon;
use crate::support::queue::{self, MORNING, STOCK, alternating, lines};
use crate::support::{DAILY, DEPLOY, JOURNAL, Repo, column, wait_until};

const TOMORROW: &str = "2026-08-31T12:00:00Z";

fn hub(settings: &str) -> Repo {
    Repo::hub(&format!("sync = 'origin'\n{settings}\n{DAILY}{DEPLOY}"))
}

/// Runs `work` while the clone cannot reach its remote, and then syncs.
fn offline(clone: &Repo, work: impl FnOnce()) {
    clone.git("remote set-url origin ../gone");
    work();
    clone.git("remote set-url origin ../hub.git");
    clone.ok("journal sync");
}

#[test]
fn any_kind_of_clone_syncs_and_keeps_its_own_objects_as_they_were() {
    let hub = hub("sync_ref = 'refs/heads/ledger'");
    hub.git("config uploadpack.allowFilter true");
    hub.clone_to("first", "").ok("receipt write");
    for (n, flags) in [
        "--depth 1 --no-single-branch",
        "--filter=blob:none",
        "--mirror",
        "--bare",
    ]
    .into_iter()
    .enumerate()
    {
        let clone = hub.clone_to(&format!("c{n}"), flags);
        let own = || {
            clone.sh("cd $(git rev-parse --git-dir); find . -path ./kittyclaw -prune -o -type f -exec cksum {} +").stdout
        };
        let before = own();
        clone.ok("receipt write").never_says("warning");
        assert_eq!(own(), before, "{flags}");
        clone.git("gc -q --prune=now");
        clone
            .ok("run --if-due")
            .says("not due")
            .never_says("warning");
    }
}

#[test]
fn the_cache_of_objects_may_be_copied_lost_or_spoiled() {
    for (n, change) in [
        "true",
        "rm -r *.objects",
        "rm */*/objects/pack/*",
        "find *.objects -type f -exec truncate -s 9 {} +",
        "find *.objects -path '*/objects/??/*' -exec truncate -s 0 {} +",
    ]
    .into_iter()
    .enumerate()
    {
        let hub = hub("");
        let [first, second] = ["first", "second"].map(|name| hub.clone_to(name, "--depth 1"));
        first.ok("run --if-due");
        second.sh(&format!("cp -R ../first/.git/kittyclaw .git/ && cd .git/kittyclaw && chmod -R u+w . && {change}")).exits(0);
        second.at(TOMORROW).ok("run --if-due").never_says("warning");
        assert_eq!(hub.read("../deploys"), "x\nx\n", "{n}");
    }
}

#[test]
fn the_users_settings_reach_the_remote_and_no_file_of_ours() {
    let hub = hub("");
    for (n, setup) in [
        "git config url.../hub.git.insteadOf s3cret:",
        "git config -f ../included url.../hub.git.insteadOf s3cret: && git config includeIf.gitdir:$PWD/.git.path $PWD/../included",
        "git config --global includeIf.gitdir:$PWD/.git.path $PWD/../included",
    ].into_iter().enumerate() {
        let clone = hub.clone_to(&format!("c{n}"), "");
        clone.sh(&format!("git remote set-url origin s3cret: && mkdir deep && {setup}")).exits(0);
        clone.ok("-C deep receipt write").never_says("warning");
        clone.sh("grep -r s3cret .git/kittyclaw").exits(1);
    }
}

#[test]
#[ignore = "needs root; tests/interop.sh runs it"]
fn in_another_users_clone_a_sync_leaves_nothing_that_is_roots() {
    let clone = hub("").clone_to("clone", "");
    clone
        .sh("git config --global safe.directory '*' && chown -R 65534:65534 .")
        .exits(0);
    (0..25).for_each(|_| drop(clone.ok("receipt write").never_says("warning")));
    assert_eq!(clone.sh("find .git -user root").stdout, "");
}

#[test]
fn a_run_knows_its_start_whatever_became_of_the_local_copy() {
    for step in ["kittyclaw receipt write --target fr;", ""] {
        let hub = hub("");
        let clone = hub.clone_to("clone", "");
        clone
            .run(&format!(
                "run --if-due -- sh -c ': > {JOURNAL}; {step} exit 1'"
            ))
            .exits(1);
        let fresh = hub.clone_to("fresh", "");
        assert_eq!(
            column(&fresh.json("receipt list"), "status"),
            json!(["started", "failure"])
        );
        fresh
            .at("2026-08-30T13:00:00Z")
            .ok("run --if-due")
            .says("attempt 2");
        clone.ok("journal verify");
    }
}

/// A server and a laptop. The server has run `commands` since the laptop last synced, and has written so much that they
/// sort after whatever the laptop writes next.
fn server_ahead_of_laptop(commands: &[&str]) -> [Repo; 2] {
    let hub = hub("");
    let [server, laptop] = ["server", "laptop"].map(|name| hub.clone_to(name, ""));
    laptop.ok("journal sync");
    for _ in 0..4 {
        server.ok("receipt write --channel other");
    }
    for command in commands {
        server.ok(command);
    }
    [server, laptop]
}

#[test]
fn an_unfreeze_lifts_no_freeze_that_its_writer_had_not_seen() {
    let [server, laptop] = server_ahead_of_laptop(&["freeze --for 1h", "unfreeze"]);
    offline(&laptop, || drop(laptop.run("freeze --for 7d")));
    server.run("run").exits(75).says("frozen");
    server.ok("unfreeze");
}

#[test]
fn a_resume_ends_no_pause_that_its_writer_had_not_seen() {
    let [server, laptop] =
        server_ahead_of_laptop(&["watchdog pause daily --for 1h", "watchdog resume daily"]);
    offline(&laptop, || drop(laptop.ok("watchdog pause daily --for 7d")));
    server.ok("watchdog check").says("paused");
    server.ok("watchdog resume daily");
}

#[test]
fn a_reset_ends_no_stop_that_its_writer_had_not_seen() {
    let [server, laptop] = server_ahead_of_laptop(&["retry reset"]);
    offline(&laptop, || drop(laptop.ok("retry stop")));
    server.run("run --if-due").exits(75).says("stopped");
}

#[test]
fn a_reset_forgets_no_attempt_that_its_writer_had_not_seen() {
    let [server, laptop] = server_ahead_of_laptop(&["retry reset"]);
    offline(&laptop, || {
        drop(laptop.run("run --offline -- sh -c 'kill -9 $PPID'"))
    });
    assert_eq!(server.json("retry status")[0]["attempts"], 1);
    server
        .at(TOMORROW)
        .run("run")
        .exits(75)
        .says("outcome_unknown");
    server.ok("retry reset");
    server.at(TOMORROW).ok("run");
}

#[test]
fn an_acknowledgement_is_for_the_incident_that_its_writer_saw() {
    let hub = hub("");
    let [server, laptop] = ["server", "laptop"].map(|name| hub.clone_to(name, ""));
    let first = server.json("watchdog check")["opened"][0]
        .as_str()
        .unwrap()
        .to_owned();
    laptop.ok("journal sync");
    offline(&laptop, || {
        server.ok("receipt write");
        server.ok("watchdog check");
        server.at(TOMORROW).run("watchdog check").exits(2);
        (0..5).for_each(|_| drop(laptop.ok("receipt write --channel other")));
        laptop.ok(&format!("incident ack {first}"));
    });
    assert_eq!(
        column(&server.json("incident list --open"), "acknowledgedAt"),
        json!([null])
    );
}

#[test]
fn a_claim_that_lands_after_its_maker_gave_up_is_withdrawn() {
    for command in ["run", "queue send", "receipt consume r1"] {
        let source = Repo::configured(&format!(
            "sync = 'origin'\nsync_timeout = '2s'\n{DAILY}{DEPLOY}retry.max_runs = 1\n{}command = ['true']",
            queue::CONFIG
        ));
        source.write(STOCK, lines(&alternating("2026-09-06T08", 2)));
        source.commit("Configure");
        let hub = source
            .clone_to("hub.git", "--bare")
            .with_journal()
            .at(MORNING);
        let clone = hub.clone_to("clone", "");
        let tip = || hub.git("rev-parse refs/kittyclaw/journal");
        clone.ok("receipt write --run r1");
        let before = tip();
        hub.script(
            "hooks/pre-receive",
            "for n in $(seq 600); do [ -e go ] && break; sleep 0.1; done",
        );
        clone.git(&format!("remote set-url origin {}", daemon(&hub)));
        clone.run(command).exits(3);
        hub.write("go", "");
        wait_until("the push has landed", || tip() != before);

        clone.ok("journal sync");
        let other = hub.clone_to("other", "");
        other.ok(command).never_says("p2");
        other.ok("journal verify");
    }
}

#[test]
fn a_copy_that_is_made_during_a_run_is_another_clone() {
    let hub = Repo::hub(&format!(
        "sync = 'origin'\n{DAILY}retry.rerun_unknown = true\n"
    ));
    let clone = hub.clone_to("clone", "");
    clone
        .ok("run -- sh -c 'cp -a . ../copy; kittyclaw -C ../copy run -- touch ../ran; true'")
        .says("another clone is running");
    assert!(!hub.has("../ran"));
}

#[test]
fn a_withdrawn_rerun_leaves_the_unknown_run_that_it_followed() {
    let repo = Repo::configured("[channel.site]\nretry.rerun_unknown = true");
    let start = |attempt: u32| json!({ "kind": "receipt", "channel": "site", "run": "x", "status": "started", "attempt": attempt, "claim": attempt.to_string() });
    repo.forge([start(1), start(2)]);
    repo.forge([json!({ "kind": "withdrawn", "claims": [repo.records()[1]["id"]] })]);
    repo.run("watchdog check").exits(1).says("has not finished");
    assert_eq!(repo.json("live")[0]["laterFailure"], true);
}

#[test]
fn a_transport_that_fails_or_hangs_at_its_end_is_given_up() {
    for ending in ["exit 1", "exec sleep 300"] {
        let clone = hub("sync_timeout = '2s'").clone_to("clone", "");
        clone.script(
            "../serve",
            &format!("echo >>\"$HOME/dialled\"; git upload-pack \"$@\"; {ending}"),
        );
        clone.git(&format!(
            "config remote.origin.uploadpack {}/../serve",
            clone.dir.display()
        ));
        clone.run("run").exits(3);
        assert!(clone.read("../dialled").len() <= 2);
    }
}

#[test]
fn a_consumption_that_its_consumer_has_repeated_cannot_be_withdrawn() {
    let hub = hub("");
    let [first, retry, other] = ["first", "retry", "other"].map(|name| hub.clone_to(name, ""));
    first.ok("receipt write --run r1");
    let consumption = first.json("receipt consume r1 --by closer")["id"].clone();
    first.forge([json!({ "kind": "withdrawn", "claims": [consumption] })]);
    for _ in 0..2 {
        retry.ok("receipt consume r1 --by closer").says("before");
    }
    assert_eq!(retry.records_of("confirmed").len(), 1);
    first.ok("journal sync");
    other
        .run("receipt consume r1 --by other")
        .exits(2)
        .says("already_consumed");
    other.ok("receipt audit r1");
}

#[test]
fn a_mirror_that_rejects_the_push_does_not_hide_a_claim_from_its_maker() {
    let clone = hub("").clone_to("clone", "");
    clone.init("mirror.git", "--bare");
    clone.git("remote set-url --add origin ../mirror.git");
    clone.ok("run --run r1 -- echo deploying").says("deploying");
    clone.ok("receipt consume r1");
}

#[test]
fn a_commit_that_removes_the_records_file_takes_one_repair() {
    let hub = hub("sync_ref = 'refs/heads/journal'");
    let person = hub.clone_to("person", "--branch journal");
    person
        .sh("git mv records.jsonl README && git commit -qm Tidy && git push -q")
        .exits(0);

    let clone = hub.clone_to("clone", "");
    clone
        .run("run -- true")
        .exits(75)
        .says("has no records.jsonl");
    clone
        .run("doctor")
        .exits(2)
        .says("the remote's has 1 damaged record");
    clone.run("journal repair");
    hub.clone_to("later", "").ok("run -- true");
}

#[test]
fn a_branch_of_code_is_no_journal_though_it_has_a_records_file() {
    let source = Repo::configured("sync = 'origin'\nsync_ref = 'refs/heads/main'");
    source.write("records.jsonl", "{}\n");
    let tip = source.commit("Add data");
    let hub = source.clone_to("hub.git", "--bare");
    hub.clone_to("clone", "")
        .ok("receipt write")
        .says("not a journal");
    assert_eq!(hub.git("rev-parse main"), tip);
}
