//! The files beside the journal: no cache changes an answer, and no lost note lets more happen.

use serde_json::Value;

use crate::support::queue::{CONFIG, alternating, text};
use crate::support::{DAILY, DEPLOY, JOURNAL, Repo};
use crate::workspace::sealed::sealed;

const CACHES: [&str; 6] = [
    "lineage",
    "checkpoint",
    "checkpoints",
    "index",
    "history",
    "objects",
];

fn keep_only_the_journal(repo: &Repo) {
    repo.sh("find .git/kittyclaw -mindepth 1 ! -name journal.jsonl -delete")
        .exits(0);
}

#[test]
fn deleting_caches_at_random_moments_changes_no_answer() {
    let play = |seed, deletes: bool| {
        let repo = Repo::stocked(&alternating("2026-09-06T08", 30));
        repo.write(
            "kittyclaw.toml",
            format!("{DAILY}targets = ['eu', 'us']\n{CONFIG}command = ['true']\n"),
        );
        // Enough for the older checkpoints and the index to be saved.
        let old = |n| serde_json::json!({ "kind": "receipt", "channel": "old", "run": format!("r{n}"), "status": "success", "message": "m".repeat(4000) });
        repo.forge((0..70).map(old));
        let mut rng = fastrand::Rng::with_seed(seed);
        let step = |step: u32| {
            let run = rng.u8(..6);
            let target = rng.choice(["eu", "us"]).unwrap();
            let commands = [
                format!("run --run r{run} --target {target} -- true"),
                format!("run --run r{run} --target {target} -- false"),
                format!("receipt write --run r{run}"),
                format!("receipt consume r{run} --channel old"),
                format!("receipt audit r{run} --channel daily"),
                "run --if-due -- true".into(),
                "watchdog check".into(),
                "queue send".into(),
                "retry status".into(),
            ];
            let command = rng.choice(commands).unwrap();
            let cache = rng.choice(CACHES).unwrap();
            if deletes {
                repo.sh(&format!("rm -rf {JOURNAL}.{cache}")).exits(0);
            }
            let ran = repo
                .at(&format!(
                    "2026-09-{:02}T{:02}:00:00Z",
                    6 + step / 8,
                    1 + step % 8 * 3
                ))
                .run(&format!("--json {command}"));
            let answer: Value = serde_json::from_str(&ran.stdout).unwrap_or_default();
            (
                command,
                ran.code,
                ["status", "reason", "attempt", "ran", "plannedFor"].map(|key| answer[key].clone()),
            )
        };
        Vec::from_iter((0..40).map(step))
    };
    for seed in 0..2 {
        assert_eq!(play(seed, true), play(seed, false));
    }
}

#[test]
fn a_row_that_is_rewritten_after_next_is_known_without_any_note() {
    let repo = Repo::stocked(&[]);
    let stock = |text: &str| {
        repo.stock(&[
            serde_json::json!({ "plannedFor": "2026-09-06T08:00:00+09:00", "text": text }),
        ])
    };
    stock(&text(1));
    let id = repo.json("queue next")["id"].as_str().unwrap().to_owned();
    stock(&text(2));
    keep_only_the_journal(&repo);
    repo.ok(&format!("queue done {id}"));
    assert_eq!(repo.rows(), serde_json::json!([]));
}

#[test]
fn without_its_notes_a_clone_still_holds_to_its_seal_and_its_config() {
    let repo = sealed(&format!("{DAILY}{DEPLOY}"));
    repo.commit("Configure");
    repo.ok("freeze --for 1d");
    keep_only_the_journal(&repo);
    repo.with("KITTYCLAW_JOURNAL", "other.jsonl")
        .run("run")
        .exits(75)
        .says("frozen");

    let repo = Repo::configured("[channel.site]\nmax_age = '1h'\n");
    repo.commit("Configure");
    repo.ok("receipt write");
    repo.sh("rm kittyclaw.toml");
    keep_only_the_journal(&repo);
    repo.at("2026-08-30T14:00:00Z")
        .run("watchdog check")
        .exits(2)
        .says("vanished");
}
