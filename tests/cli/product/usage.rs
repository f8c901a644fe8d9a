//! What every command shares: flags, config, errors and output.

use std::process::Stdio;

use serde_json::json;

use crate::support::{BINARY, Ran, Repo, column};

#[test]
fn outside_a_repository_the_cause_is_named() {
    let nowhere = Repo::nowhere();
    for command in [
        "receipt write",
        "watchdog check",
        "queue lag",
        "hook install",
    ] {
        nowhere
            .run(command)
            .exits(3)
            .says("is not in a git repository");
    }
    nowhere
        .run("-C absent status")
        .exits(3)
        .says("cannot change to absent");
    assert_eq!(nowhere.sh("ls -A").stdout, ".gitconfig\n");
}

#[test]
fn a_bad_config_is_named_by_its_line_and_nothing_is_run() {
    for (config, line, cause) in [
        (
            "[channel.a]\nshedule = \"@daily\"",
            2,
            "unknown key `shedule`",
        ),
        ("\n[channels.a]", 2, "unknown key `channels`"),
        ("[channel.a]\n\nschedule = \"0 0 31 2 *\"", 3, "never fires"),
        (
            "[channel.a]\nschedule = \"0 0 0 * * *\"",
            2,
            "five cron fields",
        ),
        (
            "[channel.a]\nschedule = \"61 * * * *\"",
            2,
            "not a cron expression",
        ),
        ("[channel.a]\nmax_age = \"soon\"", 2, "not a duration"),
        (
            "[channel.a]\ntimezone = \"Mars/Base\"",
            2,
            "not a time zone",
        ),
        (
            "[channel.a]\ncommand = \"./deploy.sh --now\"",
            2,
            "no shell",
        ),
        (
            "[channel.a]\nretry = { max_runs = 0 }",
            2,
            "a whole number from 1 up",
        ),
        (
            "\n[channel.a]\nschedule = \"@daily\"\nmax_age = \"1h\"",
            2,
            "not both",
        ),
        ("[channel.a]\ngrace = \"1h\"", 1, "need a `schedule`"),
        ("[queue.q]\nslots = [\"25:00\"]", 2, "not a time of day"),
        ("[queue.q]\npath = \"../out.jsonl\"", 1, "in the worktree"),
        (
            "[queue.q]\nmark = { status = \"posted\" }",
            1,
            "would stay pending",
        ),
        ("[queue.q]\nsimilarity = 80", 2, "up to 1"),
        ("[notify.n]\ntype = \"slack\"", 1, "exactly one of"),
        (
            "[notify.n]\ntype = \"slack\"\nurl_env = \"https://example.com/secret\"",
            1,
            "name of an environment variable",
        ),
        (
            "[notify.n]\ntype = \"slack\"\nurl = \"example.com/secret\"",
            3,
            "starts with http",
        ),
        (
            "[notify.n]\ntype = \"slack\"\nurl = https://example.com/secret",
            3,
            "quoted",
        ),
    ] {
        let repo = Repo::configured(config);
        repo.run("run -- true")
            .exits(3)
            .says(&format!("kittyclaw.toml:{line}: "))
            .says(cause)
            .never_says("secret");
        assert!(!repo.has(".git/kittyclaw"));
        repo.ok("receipt write")
            .says(&format!("kittyclaw.toml:{line}: "))
            .says(cause)
            .never_says("secret");
    }
}

#[test]
fn a_config_reads_the_same_however_it_was_saved() {
    let text = "[channel.\"é\"]\r\n\r\nmax_age = \"1H 30m\"\r\ntimezone = \"asia/tokyo\"";
    let utf16: Vec<u8> = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for bytes in [text.into(), format!("\u{feff}{text}").into_bytes(), utf16] {
        let repo = Repo::new();
        repo.write("kittyclaw.toml", bytes);
        repo.run("watchdog check")
            .exits(2)
            .says("channel/é")
            .says("in the last 1h 30m");
    }
}

#[test]
fn a_bad_flag_exits_three_and_writes_nothing() {
    let repo = Repo::new();
    for (flags, cause) in [
        ("--at 06/09/2026", "ambiguous"),
        ("--status fine", "possible values"),
        ("--run ''", "it is empty"),
        ("--meta nothing", "KEY=VALUE"),
        ("--commit nope", "names no commit"),
        ("--status failure --exit-code 0", "cannot be used with"),
        ("--subject s", "--version"),
        ("--config absent.toml", "does not exist"),
        ("--frobnicate", "unexpected argument"),
    ] {
        repo.run(&format!("receipt write {flags}"))
            .exits(3)
            .says(cause);
    }
    repo.with("KITTYCLAW_NOW", "noon")
        .run("receipt write")
        .exits(3)
        .says("KITTYCLAW_NOW");
    assert!(!repo.has(".git/kittyclaw"));
}

#[test]
fn verdicts_use_the_main_worktrees_config_and_queues_the_current_ones() {
    let repo = Repo::configured("[channel.main]\n[queue.q]\npath = \"main.jsonl\"");
    let linked = repo.worktree("linked");
    linked.run("queue lag").exits(3).says("linked/main.jsonl");
    linked.write(
        "kittyclaw.toml",
        "[channel.old]\n[queue.q]\npath = \"linked.jsonl\"",
    );
    linked.run("queue lag").exits(3).says("linked/linked.jsonl");
    assert_eq!(linked.json("receipt write")["channel"], "main");
    std::fs::remove_file(repo.dir.join("kittyclaw.toml")).unwrap();
    assert_eq!(linked.json("receipt write")["channel"], "old");
}

#[test]
fn a_link_named_after_a_group_is_that_group() {
    let repo = Repo::new();
    for group in ["receipt", "watchdog"] {
        std::os::unix::fs::symlink(BINARY, repo.dir.join(group)).unwrap();
    }
    repo.sh("./receipt --quiet write --run r")
        .exits(0)
        .says_nothing();
    repo.sh("./watchdog check").exits(0).says("KITTYCLAW OK");
    assert_eq!(column(&repo.json("receipt list"), "run"), json!(["r"]));
}

#[test]
fn the_verdict_survives_a_closed_pipe() {
    let repo = Repo::new();
    for command in ["watchdog check", "status", "status --json"] {
        let (_, closed) = std::io::pipe().unwrap();
        Ran::of(repo.command(command).stdout(closed).stderr(Stdio::piped()))
            .exits(2)
            .says_nothing();
    }
}

#[test]
fn control_characters_are_shown_and_not_obeyed() {
    let repo = Repo::new();
    repo.ok("receipt write --run 'r\u{1b}[2J' --channel 'a\nb\u{202e}' --message '\u{9b}31m\r'");
    for command in [
        "receipt list",
        "receipt show 'r\u{1b}[2J'",
        "watchdog check",
        "watchdog history",
        "retry status",
    ] {
        repo.run(command)
            .says(r"b\u{202e}")
            .never_says("a\nb")
            .never_says("\u{1b}")
            .never_says("\u{9b}")
            .never_says("\r");
    }
}
