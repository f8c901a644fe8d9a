//! Killed writers, and input past each limit.

use std::process::Stdio;
use std::time::Duration;

use crate::support::queue::STOCK;
use crate::support::{JOURNAL, Ran, Repo, column};

#[test]
fn hundreds_of_killed_writers_lose_no_acknowledged_receipt() {
    let repo = Repo::new();
    let mut rng = fastrand::Rng::with_seed(6);
    let mut acknowledged = Vec::new();
    let mut killed = 0;
    let mut window = 20_000;
    for round in 0..100 {
        let start = |n: usize| {
            let run = format!("{round}-{n}");
            let command = format!(
                "receipt write --run {run} --message {}",
                "x".repeat(n * 3000 + 1)
            );
            (
                run,
                repo.command(&command)
                    .stdout(Stdio::null())
                    .spawn()
                    .unwrap(),
            )
        };
        for (run, mut writer) in (0..4).map(start).collect::<Vec<_>>() {
            std::thread::sleep(Duration::from_micros(rng.u64(..window)));
            writer.kill().unwrap();
            let finished = writer.wait().unwrap().success();
            acknowledged.extend(finished.then_some(run));
            killed += usize::from(!finished);
            // The kills home in on the moment of the write, however fast the machine is.
            window = if finished {
                window * 4 / 5 + 1
            } else {
                window * 11 / 10 + 1
            };
        }
    }
    assert!(
        killed >= 200 && acknowledged.len() >= 50,
        "{killed} killed, {} acknowledged",
        acknowledged.len()
    );
    repo.ok("receipt write");
    repo.ok("journal verify");
    let runs = column(&repo.json("receipt list"), "run");
    assert!(
        acknowledged
            .into_iter()
            .all(|run| runs.as_array().unwrap().contains(&run.into()))
    );
}

/// Makes a file of `size` zero bytes that takes no room on the disk.
fn sparse(repo: &Repo, path: &str, size: u64) {
    repo.write(path, "");
    std::fs::File::create(repo.dir.join(path))
        .unwrap()
        .set_len(size)
        .unwrap();
}

/// Runs kittyclaw in 100 MB. The cap is on the data segment, because threads reserve far more address space than they use.
fn capped(repo: &Repo, command: &str) -> Ran {
    repo.sh(&format!("ulimit -d 100000; kittyclaw {command}"))
}

#[test]
fn a_record_past_its_limit_is_refused_under_a_memory_cap() {
    let repo = Repo::new();
    capped(
        &repo,
        &format!("receipt write --message {}", "x".repeat(66_000)),
    )
    .exits(3)
    .says("64 KiB for a record");
    assert_eq!(repo.read(JOURNAL), "");
}

#[test]
fn a_queue_file_past_its_limit_is_refused_under_a_memory_cap() {
    let repo = Repo::new();
    sparse(&repo, STOCK, 8 << 30);
    capped(&repo, "queue lag")
        .exits(3)
        .says("64 MiB for a queue file");
}

#[test]
fn rows_that_are_too_long_or_too_deep_are_refused_under_a_memory_cap() {
    let repo = Repo::new();
    repo.write(
        STOCK,
        format!(
            "{{\"text\":\"{}\"}}\n{{\"a\":{}",
            "x".repeat(1 << 20),
            "[".repeat(500_000)
        ),
    );
    capped(&repo, "queue check")
        .exits(2)
        .says("1 MiB for a row")
        .says("128 levels");
}

#[test]
fn an_imported_line_past_its_limit_is_refused_under_a_memory_cap() {
    let repo = Repo::new();
    sparse(&repo, "log", 200 << 20);
    capped(&repo, "receipt import log")
        .exits(3)
        .says("1 MiB for an imported line");
}

#[test]
fn a_huge_line_in_the_journal_is_damage_under_a_memory_cap() {
    let repo = Repo::new();
    sparse(&repo, JOURNAL, 120 << 20);
    capped(&repo, "journal verify")
        .exits(2)
        .says("this is not a record");
}

#[test]
fn a_config_past_its_limit_is_refused_under_a_memory_cap() {
    let repo = Repo::new();
    sparse(&repo, "kittyclaw.toml", 8 << 30);
    capped(&repo, "status")
        .exits(3)
        .says("1 MiB for a config file");
}

#[test]
fn a_staged_queue_past_the_limit_is_refused_unread() {
    let repo = Repo::new();
    repo.write(STOCK, vec![b'\n'; (64 << 20) + 1]);
    repo.git("add -A");
    repo.sh("ulimit -d 50000; kittyclaw queue check --staged")
        .exits(2)
        .says("64 MiB for a queue file");
}
