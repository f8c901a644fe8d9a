//! Timeouts, signals and terminals, with real child processes.

use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::deploy::running::{WAIT, deploying, last_receipt, signal, start};
use crate::support::server::Server;
use crate::support::{JOURNAL, Repo, assert_has, column, wait_until};

/// Whether any process still has the repository's FIFO open for writing.
fn has_writer(mut fifo: &File) -> bool {
    std::io::Read::read(&mut fifo, &mut [0]).is_err()
}

fn fifo(repo: &Repo) -> File {
    use std::os::unix::fs::OpenOptionsExt;
    repo.sh("mkfifo alive").exits(0);
    File::options()
        .read(true)
        .custom_flags(nix::libc::O_NONBLOCK)
        .open(repo.dir.join("alive"))
        .unwrap()
}

#[test]
fn a_timeout_leaves_no_grandchild_alive() {
    let repo = deploying(&format!("(trap '' TERM; exec 9>alive; {WAIT}) & wait"), "");
    let alive = fifo(&repo);
    let mut run = start(&repo, "--timeout 3s");
    assert!(has_writer(&alive));
    assert_eq!(run.wait().unwrap().code(), Some(124));
    wait_until("the grandchild is dead", || !has_writer(&alive));
    assert_has(
        &last_receipt(&repo),
        json!({ "status": "failure", "reason": "timeout" }),
    );
}

#[test]
fn a_signal_reaches_the_whole_group_and_only_sigint_holds_the_slot() {
    for sent in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        let repo = deploying(
            &format!("trap 'exit 0' INT TERM HUP; (exec 9>alive; {WAIT}) & wait"),
            "",
        );
        let alive = fifo(&repo);
        let mut run = start(&repo, "--retry");
        signal(&run, sent);
        assert_eq!(run.wait().unwrap().code(), Some(128 + sent as i32));
        wait_until("the grandchild is dead", || !has_writer(&alive));
        assert_eq!(
            (
                &last_receipt(&repo)["status"],
                repo.records_of("retry").len()
            ),
            (&json!("cancelled"), 0)
        );
        let state = if sent == Signal::SIGINT {
            "stopped"
        } else {
            "ready"
        };
        assert_eq!(repo.json("retry status")[0]["state"], state);
        assert_eq!(
            repo.json(&format!("receipt audit {}", last_receipt(&repo)["run"]))["workCompleted"],
            Value::Null
        );
        assert_eq!(repo.json("retry status")[0]["attempts"], 0);
        repo.run("run --if-due -- true")
            .exits(if sent == Signal::SIGINT { 75 } else { 0 });
    }
}

/// Starts `command` as a login does: leading a session, with a terminal. Returns the keyboard.
#[expect(unsafe_code)]
fn on_terminal(mut command: Command) -> (Child, File) {
    let pty = nix::pty::openpty(None, None).unwrap();
    // Copies are closed on exec; the originals would leak into other tests' children.
    let keyboard = File::from(pty.master.try_clone().unwrap());
    let screen = pty.slave.try_clone().unwrap();
    drop(pty);
    command
        .stdin(screen.try_clone().unwrap())
        .stdout(screen.try_clone().unwrap())
        .stderr(screen);
    // SAFETY: both calls are async-signal-safe.
    unsafe {
        command.pre_exec(|| {
            nix::unistd::setsid()?;
            nix::errno::Errno::result(nix::libc::ioctl(0, nix::libc::TIOCSCTTY as _, 0))?;
            Ok(())
        });
    }
    (command.spawn().unwrap(), keyboard)
}

#[test]
fn a_child_can_read_the_terminal_and_gives_it_back() {
    let repo = deploying("read answer; echo \"$answer\" > child", "");
    let (mut shell, mut keyboard) = on_terminal(repo.program(
        "/bin/sh",
        "-c 'kittyclaw run; read answer; echo $answer > parent'",
    ));
    keyboard.write_all(b"yes\nagain\n").unwrap();
    assert!(shell.wait().unwrap().success());
    assert_eq!(
        [repo.read("child"), repo.read("parent")],
        ["yes\n", "again\n"]
    );
    assert_eq!(last_receipt(&repo)["status"], "success");
}

#[test]
fn ctrl_c_cancels_whoever_has_the_terminal_even_if_the_child_catches_it() {
    for before in ["", "read answer;"] {
        let repo = deploying(&format!("trap 'exit 1' INT; {before} {WAIT}"), "");
        let (mut run, mut keyboard) = on_terminal(repo.command("run --retry"));
        keyboard.write_all(b"yes\n").unwrap();
        wait_until("the deploy is waiting", || repo.has("waiting"));
        keyboard.write_all(b"\x03").unwrap();
        assert_eq!(run.wait().unwrap().code(), Some(1));
        assert_eq!(
            (
                &last_receipt(&repo)["status"],
                repo.records_of("retry").len()
            ),
            (&json!("cancelled"), 0),
            "{before}"
        );
    }
}

#[test]
fn a_stale_interrupted_deploy_recovers_after_its_terminal_is_gone() {
    let server = Server::scripted(&[200.into()]);
    let probes =
        json!(["fr/", "en/", "fr/feed", "en/feed"].map(|path| format!("{}/{path}", server.url)));
    let settings = format!(
        "targets = [\"fr\", \"en\"]\nprobes = {probes}\nretry = {{ backoff = \"1s\" }}\ndeps = {{ check = \"npm\", restore = [\"./restore.sh\"] }}"
    );
    let build = r#"for language in fr en; do
        [ "$KITTYCLAW_ATTEMPT" = 1 ] && kill -9 $$
        echo $language >> deployed; kittyclaw receipt write --target $language
    done"#;
    let repo = deploying(build, &settings).at("2026-08-30T00:05:00Z");
    repo.write(
        "package-lock.json",
        r#"{"lockfileVersion":3,"packages":{"":{},"node_modules/a":{"version":"2.0.0"}}}"#,
    );
    repo.write("node_modules/a/package.json", r#"{"version":"1.0.0"}"#);
    repo.script(
        "restore.sh",
        r#"echo '{"version":"2.0.0"}' > node_modules/a/package.json"#,
    );

    let (mut run, keyboard) = on_terminal(repo.command("run --retry"));
    assert_eq!(run.wait().unwrap().code(), Some(137));
    drop(keyboard);
    assert_eq!(
        repo.records_of("receipt")[1]["meta"]["dependencies"],
        "restored"
    );
    wait_until("the retry has ended", || {
        repo.read(&format!("{JOURNAL}.retry.log"))
            .contains("success after")
    });

    let eight = repo.at("2026-08-30T08:00:00Z");
    let successes = eight.json("receipt list --status success");
    assert_eq!(
        (column(&successes, "attempt"), repo.read("deployed")),
        (json!([2]), "fr\nen\n".into())
    );
    assert_eq!(
        column(&successes[0]["targets"], "name"),
        json!(["fr", "en"])
    );
    assert_eq!(
        (
            column(&successes[0]["probes"], "status"),
            server.seen().len()
        ),
        (json!([200, 200, 200, 200]), 4)
    );
    assert_eq!(
        eight.ok("watchdog check --json").json()["opened"],
        json!([])
    );
}

#[test]
fn ctrl_c_before_the_command_began_costs_neither_the_slot_nor_the_budget() {
    let repo = deploying(
        "",
        "retry.max_per_day = 1\ndeps = { check = 'files', files = ['lock'], restore = ['./restore.sh'] }",
    );
    repo.write("lock", "1");
    repo.script("restore.sh", WAIT);
    let mut run = start(&repo, "--if-due");
    signal(&run, Signal::SIGINT);
    assert_eq!(run.wait().unwrap().code(), Some(130));
    assert!(!repo.has("deploys"));

    repo.script("restore.sh", "true");
    repo.ok("run --if-due");
    assert_eq!(repo.read("deploys"), "x\n");
}
