//! The repositories that are measured. They are built once, under `target/tmp`.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use chrono::{DateTime, SecondsFormat};
use sha2::{Digest, Sha256};

use crate::{BINARY, NOW, sh};

pub const JOURNAL: &str = ".git/kittyclaw/journal.jsonl";
pub const STOCK: &str = "content/posts-drafts/stock.jsonl";
const QUEUE: &str = "[queue.posts]\nslots = \"0 */4 * * *\"\n";
const SLOT: i64 = 4 * 3600;
/// The generated receipts name made-up commits. This deploy makes a real one live, so that later runs are admitted.
const FIRST_DEPLOY: &str = "-q run --override outdated --message start -- true 2>/dev/null";

pub fn repository(name: &str, fill: impl FnOnce(&Path)) -> PathBuf {
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    if !dir.join(".git/complete").exists() {
        let _ = fs::remove_dir_all(&dir);
        fs::create_dir_all(dir.join("content/posts-drafts")).unwrap();
        run(&dir, "git init -q -b main && mkdir .git/kittyclaw");
        fill(&dir);
        run(&dir, "touch .git/complete");
    }
    dir
}

pub fn run(dir: &Path, script: &str) {
    assert!(sh(dir, script).status().unwrap().success(), "{script}");
}

fn time(seconds: i64, precision: SecondsFormat) -> String {
    DateTime::from_timestamp(seconds, 0)
        .unwrap()
        .to_rfc3339_opts(precision, true)
}

/// Receipts of about 370 bytes, `gap` seconds apart up to now; one in twenty is a failure.
fn receipts(
    records: i64,
    gap: i64,
    channel: impl Fn(i64) -> String,
) -> impl Iterator<Item = String> {
    let mut prev = "null".to_owned();
    (1..=records).map(move |seq| {
let at = time(NOW - (records - seq) * gap, SecondsFormat::Millis);
let channel = channel(seq);
let status = if seq % 20 == 7 { "failure" } else { "success" };
let rest = format!(
r#""at":"{at}","branch":"main","channel":"{channel}","commit":"{seq:040x}","kind":"receipt","prev":{prev},"run":"r-{seq:016x}","seq":{seq},"status":"{status}","v":1,"worktree":"/srv/site"}}"#
);
prev = format!("\"{}\"", hex::encode(Sha256::digest(format!("{{{rest}"))));
format!("{{\"id\":{prev},{rest}\n")
})
}

fn write_lines(path: &Path, mut lines: impl Iterator<Item = String>) {
    let mut file = BufWriter::new(File::create(path).unwrap());
    lines
        .try_for_each(|line| file.write_all(line.as_bytes()))
        .unwrap();
}

/// A repository whose journal has these lines and no others, and a checkpoint.
fn with_journal(name: &str, config: &str, lines: impl Iterator<Item = String>) -> PathBuf {
    let dir = repository(name, |dir| {
        run(dir, "git commit -q --allow-empty -m Start");
        write_lines(&dir.join(".git/pristine"), lines);
    });
    fs::write(dir.join("kittyclaw.toml"), config).unwrap();
    run(
        &dir,
        &format!(
            "rm -rf .git/kittyclaw/* && cp .git/pristine {JOURNAL} && {BINARY} watchdog check; sync"
        ),
    );
    dir
}

/// A receipt every five minutes.
pub fn journal(records: i64) -> PathBuf {
    with_journal(
        &format!("journal-{records}"),
        "",
        receipts(records, 300, |_| "deploy".into()),
    )
}

/// The same, with a real commit live.
pub fn deployed_journal(records: i64) -> PathBuf {
    let dir = journal(records);
    run(&dir, &format!("$KITTYCLAW {FIRST_DEPLOY}"));
    dir
}

/// A journal that is in step with a remote.
pub fn synced_journal(records: i64) -> PathBuf {
    let lines = receipts(records, 300, |_| "deploy".into());
    let dir = with_journal(&format!("synced-{records}"), "", lines);
    run(
        &dir,
        r#"rm -rf .git/hub && git init -q --bare .git/hub && git config remote.origin.url "$PWD/.git/hub" &&
        echo 'sync = "origin"' >kittyclaw.toml && $KITTYCLAW journal sync --create"#,
    );
    dir
}

/// 100,000 receipts in 30 days, shared among so many daily channels.
pub fn channels(count: i64) -> PathBuf {
    let config: String = (0..count)
        .map(|n| format!("[channel.c{n}]\nschedule = \"@daily\"\n"))
        .collect();
    with_journal(
        &format!("channels-{count}"),
        &config,
        receipts(100_000, 25, |seq| format!("c{}", seq / 3 % count)),
    )
}

/// With so many lines in the file `log`.
pub fn old_log(lines: i64) -> PathBuf {
    repository(&format!("log-{lines}"), |dir| {
        let line = |n| {
            format!(
                "{{\"ts\":\"{}\",\"status\":\"success\",\"commit\":\"{n:040x}\"}}\n",
                time(NOW - (lines - n) * 300, SecondsFormat::Secs)
            )
        };
        write_lines(&dir.join("log"), (0..lines).map(line));
    })
}

/// A folder of 100 repositories, which have 1,000 records each.
pub fn fleet() -> PathBuf {
    let one = journal(1000);
    run(
        one.parent().unwrap(),
        &format!(
            "rm -rf fleet && mkdir fleet && for n in $(seq 100); do cp -r {} fleet/$n; done",
            one.display()
        ),
    );
    one.with_file_name("fleet")
}

/// A remote that has taken so many syncs of one receipt each, and that one clone has then deployed through.
pub fn remote(syncs: i64) -> PathBuf {
    repository(&format!("remote-{syncs}"), |dir| {
        fs::write(dir.join("kittyclaw.toml"), "sync = \"origin\"\n").unwrap();
        let commit = |line: String| {
            format!(
                "commit refs/kittyclaw/journal\ncommitter kittyclaw <kittyclaw@localhost> {NOW} +0000\ndata 4\nAdd\n\nM 644 inline records.jsonl\ndata {}\n{line}\n",
                line.len()
            )
        };
        write_lines(
            &dir.join(".git/stream"),
            receipts(syncs, 300, |_| "deploy".into()).map(commit),
        );
        run(
            dir,
            &format!("git add -A && git commit -qm Start && git fast-import --quiet <.git/stream && git repack -adfq &&
            git clone -q file://$PWD keeper && $KITTYCLAW -q -C keeper journal sync &&
            $KITTYCLAW -C keeper {FIRST_DEPLOY} && rm -rf keeper"),
        );
    })
}

/// A queue that is so many bytes of `{}`.
pub fn empty_rows(bytes: usize) -> PathBuf {
    repository(&format!("empty-rows-{bytes}"), |dir| {
        fs::write(dir.join(STOCK), "{}\n".repeat(bytes / 3)).unwrap()
    })
}

/// A C program that only locks a file, appends a line and syncs it.
pub fn bare_append(dir: &Path) -> String {
    let source = r#"#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>
int main(void) {
    static char line[370];
    int log = open(".git/log", O_WRONLY | O_APPEND | O_CREAT, 0644);
    return flock(log, LOCK_EX) || write(log, line, sizeof line) < 0 || fdatasync(log);
}"#;
    fs::write(dir.join(".git/append.c"), source).unwrap();
    run(dir, "cc -O2 -o .git/append .git/append.c");
    dir.join(".git/append").display().to_string()
}

/// Posts of about 250 characters, of words as frequent as they are in the manual.
struct Posts(Vec<&'static str>);

impl Posts {
    fn new() -> Self {
        let pages = [
            include_str!("../../docs/deploys.md"),
            include_str!("../../docs/queue.md"),
            include_str!("../../docs/journal.md"),
        ];
        let words = pages.into_iter().flat_map(str::split_whitespace);
        Self(
            words
                .filter(|word| {
                    word.chars()
                        .all(|c| c.is_ascii_alphabetic() || c == ',' || c == '.')
                })
                .collect(),
        )
    }

    fn row(&self, number: i64, slot: i64) -> String {
        let mut rng = fastrand::Rng::with_seed(number.cast_unsigned());
        let mut text = String::new();
        while text.len() < 250 {
            text.extend([rng.choice(&self.0).unwrap(), " "]);
        }
        let label = time(slot * SLOT, SecondsFormat::Secs);
        let media = if number % 2 == 0 {
            r#","media":["images/a.png"]"#
        } else {
            ""
        };
        format!(
            "{{\"id\":\"p{number}\",\"plannedFor\":\"{label}\",\"text\":\"{}\"{media}}}\n",
            text.trim_end()
        )
    }
}

/// Committed with all rows but the last, which is staged. The first label is `behind` slots ago.
pub fn queue(rows: i64, behind: i64) -> PathBuf {
    repository(&format!("queue-{rows}"), |dir| {
        let posts = Posts::new();
        let lines: Vec<_> = (0..rows)
            .map(|number| posts.row(number, NOW / SLOT + 1 - behind + number))
            .collect();
        fs::write(dir.join("kittyclaw.toml"), QUEUE).unwrap();
        fs::write(dir.join(STOCK), lines[..lines.len() - 1].concat()).unwrap();
        run(dir, "git add -A && git commit -qm Stock");
        fs::write(dir.join(STOCK), lines.concat()).unwrap();
        run(dir, "git add -A");
    })
}

/// The [`history`] with 20 channels, each of which has `keys` and a folder that has not changed since its deploy.
pub fn monorepo(name: &str, keys: &str) -> PathBuf {
    let source = history();
    repository(name, |dir| {
        let channel =
            |n| format!("[channel.c{n}]\ncommand = ['true']\npaths = ['apps/{n}/']\n{keys}\n");
        run(dir, &format!("git pull -q {} main", source.display()));
        fs::write(
            dir.join("kittyclaw.toml"),
            String::from_iter((0..20).map(channel)),
        )
        .unwrap();
        run(
            dir,
            "for n in $(seq 0 19); do mkdir -p apps/$n; echo $n >apps/$n/file; done; git add -A && git commit -qm Apps",
        );
        run(
            dir,
            "$KITTYCLAW -q run --if-changed && echo >other && git add -A && git commit -qm Other",
        );
    })
}

/// 100,000 commits, of which every fifth sends one of the queue's 40 rows and adds another.
pub fn history() -> PathBuf {
    repository("history", |dir| {
        let mut import = sh(dir, "git fast-import --quiet")
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        let mut stream = BufWriter::new(import.stdin.take().unwrap());
        let posts = Posts::new();
        let first = NOW / SLOT - 20_000;
        let lines: Vec<_> = (0..20_040)
            .map(|number| posts.row(number, first + number))
            .collect();
        for commit in 0..100_000 {
            let (path, content) = match commit % 5 {
                0 => (STOCK.to_owned(), lines[commit / 5..][..40].concat()),
                1 => (
                    format!("content/pages/{}.md", commit % 49),
                    commit.to_string(),
                ),
                _ => (
                    format!("src/{}/{}.rs", commit % 7, commit % 23),
                    commit.to_string(),
                ),
            };
            let at = first * SLOT + commit as i64 * SLOT / 5;
            let subject = format!("Change {commit}");
            writeln!(
                stream,
                "commit refs/heads/main\ncommitter bench <bench@example.com> {at} +0000"
            )
            .unwrap();
            writeln!(
                stream,
                "data {}\n{subject}\nM 644 inline {path}\ndata {}\n{content}",
                subject.len(),
                content.len()
            )
            .unwrap();
        }
        drop(stream);
        assert!(import.wait().unwrap().success());
        fs::write(dir.join("kittyclaw.toml"), QUEUE).unwrap();
        run(
            dir,
            "git repack -adfq && git commit-graph write --reachable",
        );
    })
}
