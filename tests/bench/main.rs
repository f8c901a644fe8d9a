//! Times whole processes side by side with what people use instead, and prints a table with the
//! goal of each row. It needs git, cc, jq, flock and GNU coreutils. `cargo bench -- WORD…` runs the rows that have one.

#![allow(
    clippy::unwrap_used,
    clippy::print_stdout,
    reason = "a benchmark reports by printing, and stops on any fault"
)]

mod inputs;
mod releases;
mod rows;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use nix::sys::resource::{UsageWho, getrusage};

const BINARY: &str = env!("CARGO_BIN_EXE_kittyclaw");
const NOW: i64 = 1_788_091_200;

fn sealed(dir: &Path, program: &str) -> Command {
    let mut command = Command::new(program);
    command
        .current_dir(dir)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("HOME", env!("CARGO_TARGET_TMPDIR"))
        .env("KITTYCLAW", BINARY)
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
    exit_code: i32,
}

fn program(dir: &Path, name: &str, arguments: &str) -> Side {
    Side {
        dir: dir.into(),
        words: [name.into()]
            .into_iter()
            .chain(shlex::split(arguments).unwrap())
            .collect(),
        prepare: None,
        exit_code: 0,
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

    fn exiting(self, exit_code: i32) -> Self {
        Self { exit_code, ..self }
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
        assert_eq!(
            command.status().unwrap().code(),
            Some(self.exit_code),
            "{:?}",
            self.words
        );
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

/// The number that `script` prints in `dir`.
fn number(dir: &Path, script: &str) -> f64 {
    let output = sh(dir, script).stdout(Stdio::piped()).output().unwrap();
    assert!(output.status.success(), "{script}");
    String::from_utf8(output.stdout)
        .unwrap()
        .trim()
        .parse()
        .unwrap()
}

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
    let words: Vec<_> = arguments
        .iter()
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    let is_chosen = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(*word));
    println!("| Command | ms | MiB | Against | ms | Ratio | Goal |\n|---|--:|--:|---|--:|--:|--:|");
    for Case {
        name,
        peer,
        goal,
        runs,
        sides,
    } in rows::CASES.iter().filter(|case| is_chosen(case.name))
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
    println!("\n| Count | Measured | Goal |\n|---|--:|--:|");
    for (name, goal, measure) in rows::COUNTS.iter().filter(|(name, ..)| is_chosen(name)) {
        println!("| {name} | {:.1} | {goal} |", measure());
    }
}
