//! Times whole processes side by side with what people use instead, and prints docs/performance.md's
//! table. It needs git, jq, flock and GNU coreutils. `cargo bench -- WORD` runs the rows that have WORD.

#![allow(
    clippy::unwrap_used,
    clippy::print_stdout,
    reason = "a benchmark reports by printing, and stops on any fault"
)]

mod inputs;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use inputs::{JOURNAL, STOCK};
use nix::sys::resource::{UsageWho, getrusage};

const BINARY: &str = env!("CARGO_BIN_EXE_kittyclaw");
const NOW: i64 = 1_788_091_200;

fn sealed(dir: &Path, program: &str) -> Command {
    let mut command = Command::new(program);
    command
        .current_dir(dir)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("KITTYCLAW_NOW", NOW.to_string());
    for role in ["AUTHOR", "COMMITTER"] {
        command
            .env(format!("GIT_{role}_NAME"), "bench")
            .env(format!("GIT_{role}_EMAIL"), "bench@example.com");
    }
    command
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .stdin(Stdio::null())
        .stdout(Stdio::null());
    command
}

fn sh(dir: &Path, script: &str) -> Command {
    let mut command = sealed(dir, "sh");
    command.args(["-c", script]);
    command
}

struct Side {
    dir: PathBuf,
    words: Vec<String>,
    /// Run before each timing, and not timed.
    prepare: Option<String>,
}

fn program(dir: &Path, name: &str, arguments: &str) -> Side {
    Side {
        dir: dir.into(),
        words: [name.into()]
            .into_iter()
            .chain(shlex::split(arguments).unwrap())
            .collect(),
        prepare: None,
    }
}

fn ours(dir: &Path, arguments: &str) -> Side {
    program(dir, BINARY, arguments)
}

fn script(dir: &Path, script: &str) -> Side {
    program(
        dir,
        "sh",
        &format!("-c {}", shlex::try_quote(script).unwrap()),
    )
}

impl Side {
    fn after(self, prepare: &str) -> Self {
        Self {
            prepare: Some(prepare.into()),
            ..self
        }
    }

    fn command(&self, words: &[String]) -> Command {
        self.prepare
            .iter()
            .for_each(|script| inputs::run(&self.dir, script));
        let mut command = sealed(&self.dir, &words[0]);
        command.args(&words[1..]);
        command
    }

    fn milliseconds(&self) -> f64 {
        let mut command = self.command(&self.words);
        let start = Instant::now();
        assert!(command.status().unwrap().success(), "{:?}", self.words);
        start.elapsed().as_secs_f64() * 1000.0
    }

    /// Through a fresh copy of this program, whose only child it then is.
    fn peak_mebibytes(&self) -> String {
        let wrapper = [
            std::env::current_exe().unwrap().display().to_string(),
            "--peak".into(),
        ];
        let output = self
            .command(&[&wrapper[..], &self.words].concat())
            .stdout(Stdio::piped())
            .output()
            .unwrap();
        String::from_utf8(output.stdout).unwrap()
    }
}

struct Case {
    name: &'static str,
    peer: &'static str,
    goal: f64,
    runs: usize,
    sides: fn() -> [Side; 2],
}

fn small_and_large(arguments: &str) -> [Side; 2] {
    [1_000_000, 1000].map(|records| ours(&inputs::journal(records), arguments))
}

fn against_log(arguments: &str, graph: bool, then: &str) -> [Side; 2] {
    let dir = inputs::history();
    inputs::run(&dir, &format!("git config core.commitGraph {graph}"));
    [
        ours(&dir, arguments),
        script(
            &dir,
            &format!("git log --format=%H:{STOCK} -- {STOCK} {then}"),
        ),
    ]
}

fn many_and_few(arguments: &str) -> [Side; 2] {
    [10_000, 1000].map(|rows| {
        ours(&inputs::queue(rows, 3), arguments).after(&format!("git checkout -q -- {STOCK}"))
    })
}

const SHELL_RECEIPT: &str = r#"d=$(git rev-parse --git-common-dir); h=$(git rev-parse HEAD)
    exec 9>>"$d/log"; flock 9; echo "{\"commit\":\"$h\",\"status\":\"success\"}" >&9; sync -d "$d/log""#;
const LAST_SUCCESS: &str = r#"select(.channel == "deploy" and .status == "success") | .at"#;
const CAT_FILE: &str = "| git cat-file --batch";

#[rustfmt::skip]
const CASES: &[Case] = &[
    Case { name: "`receipt write`", peer: "sh with two `git rev-parse`, `flock`, `echo`, `sync -d`", goal: 0.6, runs: 201, sides: || {
        let dir = inputs::journal(1000);
        [ours(&dir, "receipt write"), script(&dir, SHELL_RECEIPT)]
    } },
    Case { name: "`receipt write`, 1,000,000 records", peer: "itself at 1,000", goal: 1.3, runs: 201, sides: || small_and_large("receipt write") },
    Case { name: "`watchdog check`, 1,000,000 records", peer: "itself at 1,000", goal: 2.0, runs: 201, sides: || small_and_large("watchdog check") },
    Case { name: "`watchdog check`, the same with no checkpoint", peer: "`jq` selecting the successes' times", goal: 0.2, runs: 5, sides: || {
        let dir = inputs::journal(1_000_000);
        [ours(&dir, "watchdog check").after(&format!("rm -f {JOURNAL}.checkpoint")), program(&dir, "jq", &format!("-r '{LAST_SUCCESS}' {JOURNAL}"))]
    } },
    Case { name: "`journal verify`, 1,000,000 records", peer: "`sha256sum`", goal: 1.0, runs: 5, sides: || {
        let dir = inputs::journal(1_000_000);
        [ours(&dir, "journal verify"), program(&dir, "sha256sum", JOURNAL)]
    } },
    Case { name: "`queue history`", peer: "`git log -- PATH`", goal: 1.0, runs: 7, sides: || against_log("queue history", true, "") },
    Case { name: "`queue history`, no commit-graph", peer: "the same", goal: 1.0, runs: 7, sides: || against_log("queue history", false, "") },
    Case { name: "`queue history --every-commit`", peer: "that, piped to `git cat-file --batch`", goal: 1.0, runs: 7, sides: || against_log("queue history --every-commit", true, CAT_FILE) },
    Case { name: "`queue history --every-commit`, no commit-graph", peer: "the same", goal: 1.0, runs: 7, sides: || against_log("queue history --every-commit", false, CAT_FILE) },
    Case { name: "`queue check --staged`, 50 rows", peer: "`git show :PATH`", goal: 3.0, runs: 201, sides: || {
        let dir = inputs::queue(50, 0);
        [ours(&dir, "queue check --staged"), program(&dir, "git", &format!("show :{STOCK}"))]
    } },
    Case { name: "`queue check`, 10,000 rows", peer: "itself at 1,000", goal: 15.0, runs: 11, sides: || many_and_few("queue check") },
    Case { name: "`queue realign`, 10,000 rows", peer: "itself at 1,000", goal: 15.0, runs: 11, sides: || many_and_few("queue realign") },
];

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if let [flag, program, rest @ ..] = &arguments[..]
        && flag == "--peak"
    {
        Command::new(program)
            .args(rest)
            .stdout(Stdio::null())
            .status()
            .unwrap();
        return print!(
            "{}",
            getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss() / 1024
        );
    }
    let word = arguments
        .iter()
        .find(|argument| !argument.starts_with('-'))
        .map_or("", String::as_str);
    println!("| Command | ms | MiB | Against | ms | Ratio | Goal |\n|---|--:|--:|---|--:|--:|--:|");
    for Case {
        name,
        peer,
        goal,
        runs,
        sides,
    } in CASES.iter().filter(|case| case.name.contains(word))
    {
        let sides = sides();
        // In turn, so that a slow spell of the machine's falls on both; the first pair warms the caches.
        let pairs: Vec<_> = (0..=*runs)
            .map(|_| sides.each_ref().map(Side::milliseconds))
            .collect();
        let [ours, theirs] = [0, 1].map(|side| {
            let mut times: Vec<_> = pairs[1..].iter().map(|pair| pair[side]).collect();
            times.sort_by(f64::total_cmp);
            times[runs / 2]
        });
        println!(
            "| {name} | {ours:.1} | {} | {peer} | {theirs:.1} | {:.2} | {goal} |",
            sides[0].peak_mebibytes(),
            ours / theirs
        );
    }
}
