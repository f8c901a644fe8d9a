use std::collections::BTreeSet;
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;

use serde_json::{Value, json};

use crate::support::{DAILY, JOURNAL, Repo, assert_has, column, race};

const REF: &str = "refs/kittyclaw/journal";

fn synced_hub() -> Repo {
    Repo::hub(&format!("sync = \"origin\"\n{DAILY}"))
}

fn lines(repo: &Repo) -> BTreeSet<String> {
    repo.read(JOURNAL).lines().map(String::from).collect()
}

/// Serves the hub's folder with a real `git daemon` for each connection, and returns the hub's URL.
pub fn daemon(hub: &Repo) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("git://{}/hub.git", listener.local_addr().unwrap());
    let mut command = hub.sibling("").program(
        "git",
        "daemon --inetd --export-all --enable=receive-pack --log-destination=none --base-path=.",
    );
    let serve = move |stream: TcpStream| {
        let mut child = command
            .stdin(OwnedFd::from(stream.try_clone().unwrap()))
            .stdout(OwnedFd::from(stream))
            .spawn()
            .unwrap();
        command
            .stdin(std::process::Stdio::null())
            .stdout(std::process::Stdio::null());
        std::thread::spawn(move || child.wait());
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(serve));
    url
}

#[test]
fn eight_shallow_clones_writing_at_once_end_with_the_same_records() {
    for over_daemon in [false, true] {
        let hub = synced_hub();
        let clones: Vec<_> = (0..8)
            .map(|n| hub.clone_to(&format!("c{n}"), "--depth 1"))
            .collect();
        if over_daemon {
            let url = daemon(&hub);
            clones
                .iter()
                .for_each(|clone| drop(clone.git(&format!("remote set-url origin {url}"))));
        }
        hub.write("../.gitconfig", "");
        race(clones.iter().map(|clone| clone.command("receipt write")))
            .into_iter()
            .for_each(|ran| drop(ran.exits(0).never_says("warning")));
        for clone in &clones {
            assert_eq!(clone.json("journal sync")["pushed"], 0);
            clone.ok("journal verify").says("8 intact records");
            assert_eq!(lines(clone), lines(&clones[0]));
        }
        assert_eq!(
            hub.git(&format!("rev-list --count --max-parents=1 {REF}")),
            "9"
        );
    }
}

#[test]
fn a_fresh_clone_sees_another_machines_incident_and_success() {
    let hub = synced_hub();
    let opened = hub
        .clone_to("a", "")
        .run("watchdog check --json")
        .exits(2)
        .json()["opened"]
        .clone();
    let second = hub
        .clone_to("b", "--depth 1")
        .run("watchdog check --json")
        .exits(2)
        .json();
    assert_eq!(
        (&second["opened"], &second["checks"][0]["incident"]),
        (&json!([]), &opened[0])
    );
    hub.clone_to("c", "--depth 1").ok("receipt write");
    let fresh = hub.clone_to("d", "--depth 1 --filter=blob:none");
    assert_eq!(fresh.ok("watchdog check --json").json()["resolved"], opened);
    fresh.ok("run --if-due -- false").says("not due");
}

#[test]
fn two_clones_that_raced_to_open_an_incident_end_with_one() {
    let hub = Repo::hub(DAILY);
    let [a, b] = ["a", "b"].map(|name| hub.clone_to(name, ""));
    a.run("watchdog check").exits(2);
    b.at("2026-08-30T09:00:00Z").run("watchdog check").exits(2);
    for clone in [&a, &b, &a] {
        clone.ok("journal sync");
    }
    assert_eq!(a.json("incident list").as_array().unwrap().len(), 1);
    assert_eq!(a.json("incident list"), b.json("incident list"));
}

#[test]
fn clones_that_race_to_deploy_deploy_once() {
    let hub = synced_hub();
    let clones: Vec<_> = (0..4).map(|n| hub.clone_to(&format!("c{n}"), "")).collect();
    let runs = race(
        clones
            .iter()
            .map(|clone| clone.command("run --if-due -- sh -c 'echo x >> ../deploys'")),
    );
    assert!(
        runs.iter().all(|ran| [0, 75].contains(&ran.code)),
        "{runs:?}"
    );
    clones
        .iter()
        .for_each(|clone| drop(clone.at("2026-08-30T20:00:00Z").ok("watchdog check")));
    assert_eq!(hub.read("../deploys"), "x\n");
}

#[test]
fn a_sync_touches_nothing_else_and_carries_only_what_is_new() {
    let hub = Repo::hub(DAILY);
    let [a, b] = ["a", "b"].map(|name| hub.clone_to(name, ""));
    for clone in [&a, &b] {
        for hook in ["pre-push", "reference-transaction"] {
            clone.script(&format!(".git/hooks/{hook}"), "touch hook-ran; exit 1");
        }
    }
    let rest = |repo: &Repo| {
        repo.sh(
            "git for-each-ref; find .git/objects -type f; cksum .git/index; ls . .git/FETCH_HEAD",
        )
        .stdout
    };
    let before = [rest(&a), rest(&b)];
    a.forge(
        (0..500).map(|n| json!({ "kind": "receipt", "channel": "daily", "run": n.to_string(), "status": "success" })),
    );
    assert_has(
        &a.json("journal sync"),
        json!({ "remote": "origin", "fetched": 0, "pushed": 500 }),
    );
    assert_eq!(b.json("journal sync")["fetched"], 500);
    let newest = a.ok("receipt write --json").stdout;
    a.ok("journal sync");
    assert_eq!(
        hub.git(&format!("show {REF}:records.jsonl")),
        newest.trim_end()
    );

    assert_has(
        &b.ok("journal sync --json").json(),
        json!({ "fetched": 1, "pushed": 0 }),
    );
    assert_eq!(([rest(&a), rest(&b)], lines(&a)), (before, lines(&b)));
}

#[test]
fn an_unreachable_remote_stops_decisions_and_loses_no_receipt() {
    let hub = synced_hub();
    let [old, new] = ["old", "new"].map(|name| hub.clone_to(name, ""));
    old.ok("receipt write --run r");
    hub.sibling("").sh("mv hub.git away.git");
    old.ok("receipt write --run offline")
        .says("warning: cannot sync with origin");
    old.run("journal sync")
        .exits(3)
        .says("does not appear to be a git repository");
    old.run("watchdog check")
        .exits(1)
        .says("KITTYCLAW WARNING - judging the local copy");
    old.at("2026-08-31T00:00:00Z")
        .run("run --if-due -- touch ran")
        .exits(3)
        .says("nothing was run");
    old.run("receipt consume r").exits(3);
    new.run("watchdog check").exits(3).says("never synced");
    assert_eq!(
        (old.records().len(), old.has("ran"), new.records().len()),
        (3, false, 0)
    );
    hub.sibling("").sh("mv away.git hub.git");
    assert_eq!(old.json("journal sync")["pushed"], 2);
}

#[test]
fn a_remote_that_hangs_is_given_up_on_without_showing_its_password() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let repo = Repo::configured(&format!(
        "sync = \"http://ci:hunter2@{}/x\"\nsync_timeout = \"500ms\"",
        silent.local_addr().unwrap()
    ));
    repo.ok("receipt write")
        .says("did not finish in time")
        .never_says("hunter2");
}

#[test]
fn a_rejected_push_says_so_and_goes_out_later() {
    let hub = synced_hub();
    let clone = hub.clone_to("a", "");
    hub.script("hooks/pre-receive", "echo 'read-only token' >&2; exit 1");
    clone
        .ok("receipt write")
        .says("the push was rejected")
        .says("read-only token");
    clone.run("watchdog check").exits(1);
    hub.sh("rm hooks/pre-receive");
    assert_eq!(clone.json("journal sync")["pushed"], 2);
}

#[test]
fn a_rewound_or_deleted_ref_is_filled_in_again() {
    for (rewind, lost) in [
        (format!("update-ref {REF} {REF}~2"), 2),
        (format!("update-ref -d {REF}"), 3),
    ] {
        let hub = synced_hub();
        let clone = hub.clone_to("a", "");
        (0..3).for_each(|_| drop(clone.ok("receipt write")));
        hub.git(&rewind);
        assert_eq!(
            clone
                .run("journal sync --json")
                .exits(1)
                .says("was rewound")
                .json()["pushed"],
            lost
        );
        let fresh = hub.clone_to("b", "");
        fresh.ok("journal sync");
        assert_eq!((lines(&fresh).len(), lines(&fresh)), (3, lines(&clone)));
    }
}

/// A shell command that makes a tree of the file `records`, in the layout of the journal's ref.
const TREE_OF_RECORDS: &str =
    "printf '100644 blob %s\\trecords.jsonl\\n' $(git hash-object -w records) | git mktree";

#[test]
fn a_damaged_remote_record_is_left_out_until_a_good_copy_heals_it() {
    let hub = Repo::hub_without_journal(DAILY);
    let [a, b] = ["a", "b"].map(|name| hub.clone_to(name, ""));
    for run in ["one", "two", "three"] {
        a.ok(&format!("receipt write --run {run}"));
    }
    hub.write("records", a.read(JOURNAL).replace("\"two\"", "\"too\""));
    hub.sh(&format!(
        "git update-ref {REF} $(git commit-tree -m Damage $({TREE_OF_RECORDS}))"
    ))
    .exits(0);

    b.run("journal sync")
        .exits(1)
        .says("1 damaged record")
        .says("records.jsonl:2");
    assert_eq!(
        column(&b.json("receipt list"), "run"),
        json!(["one", "three"])
    );
    assert_eq!(a.json("journal sync")["pushed"], 1);
    b.ok("journal sync");
    b.ok("journal verify").says("3 intact records");
    hub.clone_to("fresh", "").ok("journal sync");
}

#[test]
fn a_damaged_remote_record_with_no_good_copy_is_reported_until_a_repair_gives_it_up() {
    let hub = Repo::hub(DAILY);
    let b = hub.clone_to("b", "");
    b.ok("receipt write");
    b.ok("journal sync");
    hub.write("records", "garbage\n");
    hub.sh(&format!(
        "git update-ref {REF} $(git commit-tree -p {REF} -m Damage $({TREE_OF_RECORDS}))"
    ))
    .exits(0);
    b.run("journal sync").exits(1).says("journal repair");
    b.sh(&format!("rm {JOURNAL}.remote-damage")).exits(0);
    b.run("journal sync").exits(1).says("journal repair");
    b.ok("journal repair").says("1 id as lost");
    b.ok("journal sync");
    hub.clone_to("fresh", "").ok("journal sync");
}

#[test]
fn a_repair_gets_lost_records_back_from_the_remote() {
    let clone = synced_hub().clone_to("a", "");
    for run in ["one", "two"] {
        clone.ok(&format!("receipt write --run {run}"));
    }
    clone.write(JOURNAL, clone.read(JOURNAL).replace("\"one\"", "\"won\""));
    clone.ok("journal repair");
    assert_eq!(
        column(&clone.json("receipt list"), "run"),
        json!(["one", "two"])
    );
}

#[test]
fn clones_with_skewed_clocks_converge_whatever_the_order() {
    let commands = [
        "journal sync",
        "journal sync",
        "journal sync",
        "watchdog check",
        "watchdog check",
        "receipt write",
        "receipt write --status failure",
        "receipt write --status started",
        "run -- false",
        "run -- false",
        "run --subject s --version 1 -- true",
        "retry reset",
        "retry stop",
        "watchdog pause daily --for 1h",
    ];
    let mut incidents = 0;
    for seed in 0..4 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let hub = Repo::hub("[channel.daily]\nmax_age = \"3h\"\nretry = { max_runs = 2 }");
        let clones = ["a", "b", "c"].map(|name| hub.clone_to(name, ""));
        for step in 0..50 {
            let which = rng.usize(..3);
            let now = 1_788_000_000 + step * 1800 + [0, 7200, -5400][which];
            let ran = clones[which]
                .with("KITTYCLAW_NOW", &now.to_string())
                .run(rng.choice(commands).unwrap());
            assert_ne!(ran.code, 3, "seed {seed}: {ran:?}");
        }
        clones
            .iter()
            .chain(&clones)
            .for_each(|clone| drop(clone.ok("journal sync")));
        let answers = clones.each_ref().map(|clone| -> [Value; 3] {
            clone.ok("journal verify");
            ["incident list", "retry status", "watchdog check --dry-run"]
                .map(|command| clone.json(command))
        });
        assert!(
            answers[0] == answers[1] && answers[1] == answers[2],
            "seed {seed}: {answers:#?}"
        );
        incidents += answers[0][0].as_array().unwrap().len();
    }
    assert!(incidents >= 4);
}

#[test]
fn a_fresh_clones_receipt_follows_the_records_that_came_before_it() {
    let hub = Repo::hub(&format!(
        "sync = \"origin\"\n{DAILY}retry = {{ max_runs = 1 }}"
    ));
    let first = hub.clone_to("first", "");
    first.run("run -- false").exits(1);
    hub.clone_to("second", "").ok("receipt write");
    first.ok("watchdog check");
    hub.clone_to("third", "")
        .ok("receipt write --status failure");
    first.run("watchdog check").exits(1);
}

#[test]
fn an_older_success_hides_no_failure_from_a_clone_that_was_offline() {
    let hub = Repo::hub(DAILY);
    let [busy, offline] = ["busy", "offline"].map(|name| hub.clone_to(name, ""));
    busy.at("2026-08-30T09:00:00Z").ok("run -- true");
    offline.ok("receipt write --status failure");
    busy.ok("journal sync");
    offline.ok("journal sync");
    offline.run("watchdog check").exits(1).says("failed");
}

#[test]
fn an_unattended_run_whose_start_cannot_be_published_runs_nothing() {
    let hub = synced_hub();
    let clone = hub.clone_to("a", "");
    hub.script("hooks/pre-receive", "exit 1");
    clone
        .run("run --if-due -- touch ran")
        .exits(3)
        .says("nothing was run");
    assert!(!clone.has("ran"));
    hub.sh("rm hooks/pre-receive");
    clone.ok("run --if-due -- touch ran").says("attempt 1");
}
