//! The repositories that are measured. They are built once, under `target/tmp`.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use chrono::{DateTime, SecondsFormat};
use sha2::{Digest, Sha256};

use crate::{NOW, sh};

pub const JOURNAL: &str = ".git/kittyclaw/journal.jsonl";
pub const STOCK: &str = "content/posts-drafts/stock.jsonl";
const QUEUE: &str = "[queue.posts]\nslots = \"0 */4 * * *\"\n";
const SLOT: i64 = 4 * 3600;

fn repository(name: &str, fill: impl FnOnce(&Path)) -> PathBuf {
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

/// A receipt every five minutes up to now, of about 370 bytes; one in twenty is a failure.
pub fn journal(records: i64) -> PathBuf {
    let dir = repository(&format!("journal-{records}"), |dir| {
        run(dir, "git commit -q --allow-empty -m Start");
        let mut file = BufWriter::new(File::create(dir.join(".git/pristine")).unwrap());
        let mut prev = "null".to_owned();
        for seq in 1..=records {
            let at = time(NOW - (records - seq) * 300, SecondsFormat::Millis);
            let status = if seq % 20 == 7 { "failure" } else { "success" };
            let rest = format!(
                r#""at":"{at}","branch":"main","channel":"deploy","commit":"{seq:040x}","kind":"receipt","prev":{prev},"run":"r-{seq:016x}","seq":{seq},"status":"{status}","v":1,"worktree":"/srv/site"}}"#
            );
            prev = format!("\"{}\"", hex::encode(Sha256::digest(format!("{{{rest}"))));
            writeln!(file, "{{\"id\":{prev},{rest}").unwrap();
        }
    });
    run(
        &dir,
        &format!("rm -f .git/kittyclaw/* && cp .git/pristine {JOURNAL} && sync"),
    );
    dir
}

/// Posts of about 250 characters, of words as frequent as they are in the manual.
struct Posts(Vec<&'static str>);

impl Posts {
    fn new() -> Self {
        let pages = [
            include_str!("../../docs/run.md"),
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
        let (label, media) = (
            time(slot * SLOT, SecondsFormat::Secs),
            if number % 2 == 0 {
                r#","media":["images/a.png"]"#
            } else {
                ""
            },
        );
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

/// 100,000 commits, of which every fifth sends one of the queue's 40 rows and adds another.
pub fn history() -> PathBuf {
    repository("history", |dir| {
        let mut import = sh(dir, "git fast-import --quiet")
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        let mut stream = BufWriter::new(import.stdin.take().unwrap());
        let (posts, first) = (Posts::new(), NOW / SLOT - 20_000);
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
            let (at, subject) = (
                first * SLOT + commit as i64 * SLOT / 5,
                format!("Change {commit}"),
            );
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
