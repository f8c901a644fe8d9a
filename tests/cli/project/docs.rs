//! The manual's commands are run, and its reference is compared with the binary.

use serde_json::json;

use crate::support::queue::{alternating, lines, text};
use crate::support::{BINARY, Ran, Repo};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn page(name: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/{name}")).unwrap()
}

/// The name and text of the README and of each page of the manual.
pub fn pages() -> impl Iterator<Item = (String, String)> {
    let files = std::fs::read_dir(format!("{ROOT}/docs")).unwrap();
    let names = files.map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    let names = names
        .filter(|name| name.ends_with(".md"))
        .chain(["README.md".into()]);
    names.map(|name| (name.clone(), page(&name)))
}

#[test]
fn the_tour_plays() {
    let nowhere = Repo::nowhere().with("KITTYCLAW", BINARY);
    let mut tour = nowhere.program("/bin/sh", "");
    Ran::of(tour.arg(format!("{ROOT}/docs/tour.sh")))
        .exits(0)
        .says("That was the tour.");
}

#[test]
fn the_planners_recipes_work() {
    let page = page("docs/queue.md") + &page("docs/posting.md");
    let recipes: Vec<_> = page
        .split("```sh\n")
        .skip(1)
        .map(|rest| format!("set -e\n{}", rest.split("```").next().unwrap()))
        .collect();
    let [restock, swap, restore, job, ..] = &recipes[..] else {
        panic!("four recipes")
    };
    let repo = Repo::stocked(&alternating("2026-09-03T06", 28))
        .clone_to("hub.git", "--bare")
        .clone_to("clone", "");
    repo.ok("hook install");
    repo.write(
        "kittyclaw.toml",
        repo.read("kittyclaw.toml") + "command = ['./post']",
    );
    let week: Vec<_> = (100..108)
        .map(|n| json!({ "text": text(n), "media": vec!["a.png"; n % 2] }))
        .collect();
    repo.write("week.jsonl", lines(&week));
    repo.script("post", "cat >> posted");

    repo.sh(restock).exits(0).says("every slot is filled");
    let restocked = repo.rows();
    repo.sh(swap).exits(0);
    assert_eq!(repo.rows()[0]["text"], "Version 2 is out");
    repo.sh(restore).exits(0);
    assert_eq!(repo.rows(), restocked);
    repo.git("push -q");
    for now in ["22:00", "23:00", "23:01"] {
        repo.at(&format!("2026-09-06T{now}:00+09:00"))
            .sh(job)
            .exits(0);
    }
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&repo.read("posted")).unwrap()["text"],
        text(1)
    );
    assert_eq!(
        repo.sibling("hub.git").git("log -1 --format=%s"),
        "Record a post"
    );
}

#[test]
fn every_config_in_the_manual_loads_and_every_link_leads_somewhere() {
    let repo = Repo::new();
    for (name, text) in pages() {
        for block in text.split("```toml\n").skip(1) {
            repo.write("kittyclaw.toml", block.split("```").next().unwrap());
            // A success would ask the example's probes.
            repo.ok("receipt write --status failure --quiet")
                .never_says("kittyclaw.toml:");
        }
        for link in text
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap())
            .filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let own = std::path::Path::new(ROOT).join(&name);
            let target = if file.is_empty() {
                own
            } else {
                own.with_file_name(file)
            };
            let slug = |line: &str| {
                let heading = line
                    .strip_prefix("##")?
                    .trim_start_matches(['#', ' '])
                    .to_lowercase();
                Some(
                    heading
                        .replace(' ', "-")
                        .replace(|c: char| c != '-' && !c.is_alphanumeric(), ""),
                )
            };
            let has_anchor = || {
                std::fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .filter_map(slug)
                    .any(|it| it == anchor)
            };
            assert!(
                target.exists() && (anchor.is_empty() || has_anchor()),
                "{name}: {link}"
            );
        }
    }
}

#[test]
fn the_config_reference_lists_exactly_the_keys_that_are_read() {
    let repo = Repo::new();
    // The error for an unknown key lists the known ones.
    let keys = |table: &str, prefix: &str| {
        repo.write("kittyclaw.toml", format!("{table}\n{prefix}unknown = 1"));
        let error = repo.run("status").exits(3).stderr;
        let listed = error
            .lines()
            .next()
            .unwrap()
            .split('`')
            .skip(3)
            .step_by(2)
            .map(|key| format!("{prefix}{key}"));
        listed.collect::<Vec<_>>()
    };
    let page = page("docs/config.md");
    let sections = [
        ("", &[][..]),
        ("[channel.a]", &["retry", "deps"]),
        ("[notify.a]", &[]),
        ("[queue.a]", &["fields"]),
    ];
    for ((table, nested), section) in sections.into_iter().zip(page.split("\n## ").skip(1)) {
        let mut read = keys(table, "");
        read.retain(|key| !nested.contains(&key.as_str()));
        read.extend(
            nested
                .iter()
                .flat_map(|name| keys(table, &format!("{name}."))),
        );
        let first_cells = section
            .lines()
            .filter_map(|line| line.strip_prefix("| ")?.split('|').next());
        let mut documented: Vec<_> = first_cells
            .flat_map(|cell| cell.split('`').skip(1).step_by(2))
            .collect();
        read.sort();
        documented.sort_unstable();
        assert_eq!(read, documented);
    }
}

#[test]
fn completions_and_man_pages_need_no_repository() {
    let nowhere = Repo::nowhere();
    for shell in ["bash", "zsh", "fish"] {
        nowhere.ok(&format!("completions {shell}")).says("realign");
    }
    nowhere.ok("man pages");
    assert!(
        nowhere
            .read("pages/kittyclaw-queue-swap.1")
            .contains("Version 2 is out")
    );
}
