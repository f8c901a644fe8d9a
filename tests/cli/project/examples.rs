//! The manual's `console` blocks are run, and must show what the commands print.
//!
//! Each page runs as one shell script in a fresh repository, with the hidden `<!-- given: … -->`
//! lines in their places. `UPDATE_DOCS=1 cargo test --test cli examples` writes the output in.

use std::fs;

use crate::project::docs::{ROOT, pages};
use crate::support::Repo;

const SEPARATOR: char = '\u{1e}';

/// The page, with each command followed by what it prints now.
fn replay(page: &str) -> String {
    let repo = Repo::nowhere().init("site", "");
    repo.commit("Start");
    for (n, block) in page.split("```toml\n").enumerate().skip(1) {
        repo.write(&format!("../{n}.toml"), block.split("```").next().unwrap());
    }
    repo.write(
        "../key",
        crate::workspace::seal::key(1)
            .to_openssh(ssh_key::LineEnding::LF)
            .unwrap(),
    );
    let mut script = format!(". {ROOT}/tests/fixtures/manual.sh\n");
    let mut frame = vec![String::new()];
    let mut is_console = false;
    for line in page.lines() {
        is_console = line == "```console" || is_console && line != "```";
        let command = if is_console {
            line.strip_prefix("$ ")
        } else {
            None
        };
        if !is_console || command.is_some() || line == "```console" {
            *frame.last_mut().unwrap() += &format!("{line}\n");
        }
        if let Some(command) = command {
            script += &format!("{{ {command}\n}} 2>&1; printf '{SEPARATOR}'\n");
            frame.push(String::new());
        } else if let Some(given) = line.strip_prefix("<!-- given: ") {
            script += &format!(
                "{{ {}; }} >/dev/null 2>&1\n",
                given.trim_end_matches(" -->")
            );
        }
    }
    let home = repo.dir.parent().unwrap().to_str().unwrap();
    let printed = repo.sh(&script).stdout.replace(home, "/srv");
    let printed = printed.replace(crate::support::BINARY, "/usr/local/bin/kittyclaw");
    let printed = if page.contains("$ KITTYCLAW_NOW") {
        printed
    } else {
        without_remarks_on_the_clock(&printed)
    };
    let pieces = frame.iter().zip(printed.split(SEPARATOR));
    pieces.flat_map(|(text, output)| [text, output]).collect()
}

/// The hidden lines replace the clock, which a reader's commands would have no cause to mention.
fn without_remarks_on_the_clock(printed: &str) -> String {
    let remark = "kittyclaw: KITTYCLAW_NOW is set";
    let mut kept = String::new();
    for line in printed.split_inclusive('\n') {
        match line.split_once(remark) {
            Some((before, _)) => kept += before,
            None => kept += line,
        }
    }
    kept.replace(", as KITTYCLAW_NOW is set", "")
}

/// The words of a text, without the random ids and the measured times.
fn lasting_words(text: &str) -> Vec<&str> {
    let is_id = |word: &str| word.len() >= 7 && word.chars().all(|c| c.is_ascii_hexdigit());
    let is_time = |word: &str| {
        ["ms", "s"].iter().any(|unit| {
            word.strip_suffix(unit)
                .is_some_and(|n| n.parse::<u32>().is_ok())
        })
    };
    let words = text.split(|c: char| !c.is_alphanumeric());
    words
        .filter(|word| !word.is_empty() && !is_id(word) && !is_time(word))
        .collect()
}

#[test]
fn the_manuals_examples_show_real_output() {
    for (name, page) in pages().filter(|(_, page)| page.contains("```console")) {
        let replayed = replay(&page);
        if lasting_words(&replayed) != lasting_words(&page) {
            assert!(
                std::env::var_os("UPDATE_DOCS").is_some(),
                "{name} should read:\n{replayed}"
            );
            fs::write(format!("{ROOT}/{name}"), replayed).unwrap();
        }
    }
}
