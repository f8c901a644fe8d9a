use serde_json::{Value, json};

use crate::support::queue::{CONFIG, MORNING, STOCK, alternating};
use crate::support::{Repo, assert_has, column};

/// The real incident: each day's last commit, its oldest label, lag, ready and pending.
const DRIFT: [(&str, &str, f64, usize, usize); 5] = [
    ("2026-08-25T08:18", "2026-08-24T08", 24.3, 6, 42),
    ("2026-08-29T12:06", "2026-08-27T08", 52.1, 11, 42),
    ("2026-09-01T09:30", "2026-08-30T06", 51.5, 12, 48),
    ("2026-09-04T09:48", "2026-09-01T08", 73.8, 16, 37),
    ("2026-09-06T09:36", "2026-09-03T08", 73.6, 16, 27),
];

pub fn drifting() -> Repo {
    let repo = Repo::configured(CONFIG);
    for (time, oldest, _, _, pending) in DRIFT {
        repo.stock(&alternating(oldest, 50));
        repo.at(&format!("{}T00:30:00+09:00", &time[..10]))
            .commit("Earlier that day");
        repo.stock(&alternating(oldest, pending));
        repo.at(&format!("{time}:00+09:00")).commit("Post");
    }
    repo.at(MORNING)
}

#[test]
fn the_published_table_is_reproduced() {
    let history = drifting().json("queue history");
    let committed: Vec<_> = history
        .as_array()
        .unwrap()
        .iter()
        .filter(|day| day["state"] == "ok")
        .collect();
    assert_eq!(
        (history.as_array().unwrap().len(), committed.len()),
        (13, 5)
    );
    for (day, (time, _, lag, ready, pending)) in committed.into_iter().zip(DRIFT) {
        let at = format!("{time}:00+09:00");
        assert_has(
            day,
            json!({ "date": &time[..10], "committedAt": at, "lagHours": lag, "ready": ready, "pending": pending, "badRows": 0 }),
        );
    }
}

#[test]
fn a_day_without_a_commit_is_measured_at_its_end_or_now() {
    let days = drifting()
        .at("2026-09-08T12:00:00+09:00")
        .json("queue history --since 2026-09-07");
    assert_eq!(column(&days, "state"), json!(["carried", "carried"]));
    assert_eq!(column(&days, "lagHours"), json!([112.0, 124.0]));
}

#[test]
fn a_deleted_or_broken_file_does_not_stop_the_walk() {
    let repo = Repo::stocked(&alternating("2026-09-07T06", 2));
    repo.write(STOCK, "garbage");
    repo.at("2026-09-07T12:00:00+09:00").commit("Break");
    repo.git(&format!("rm -q {STOCK}"));
    repo.at("2026-09-08T12:00:00+09:00").commit("Delete");
    repo.stock(&[alternating("2026-09-07T06", 1), vec![json!([])]].concat());
    repo.at("2026-09-09T12:00:00+09:00").commit("Restore");
    let days = repo.json("queue history");
    assert_eq!(
        column(&days, "state"),
        json!(["ok", "unreadable", "missing", "ok"])
    );
    assert_eq!(column(&days, "badRows"), json!([0, null, null, 1]));
    assert_eq!(
        repo.json("queue history --rev HEAD~2 --until 2026-09-06")
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn renames_that_keep_the_content_or_the_file_name_are_followed() {
    let repo = Repo::configured(CONFIG);
    let step = |from: &str, to: &str, count| {
        repo.write(
            to,
            crate::support::queue::lines(&alternating("2026-09-07T06", count)),
        );
        let _ = std::fs::remove_file(repo.dir.join(from));
        repo.commit(to);
    };
    step("nothing", "first.jsonl", 1);
    step("first.jsonl", "old/stock.jsonl", 1);
    step("old/stock.jsonl", STOCK, 2);
    let commits = repo.json("queue history --every-commit");
    assert_eq!(
        column(&commits, "subject"),
        json!(["first.jsonl", "old/stock.jsonl", STOCK])
    );
    assert_eq!(column(&commits, "pending"), json!([1, 1, 2]));
}

#[test]
fn a_subject_stays_text_in_a_spreadsheet() {
    let repo = Repo::stocked(&[]);
    repo.stock(&alternating("2026-09-05T06", 1));
    let id = repo.commit("=HYPERLINK(\"x\",1)");
    let csv = repo.ok("queue history --every-commit --csv").stdout;
    assert!(csv.starts_with(
        "date,commit,committedAt,state,lagHours,driftHours,ready,pending,badRows,subject\n"
    ));
    assert!(
        csv.ends_with(&format!(
            "2026-09-06,{id},{MORNING},ok,27.7,41.0,1,1,0,\"'=HYPERLINK(\"\"x\"\",1)\"\n"
        )),
        "{csv}"
    );
}

/// Branches, merges of up to three parents, reverts, deletions, mode changes and skewed clocks.
fn random_history(rng: &mut fastrand::Rng, commits: usize) -> String {
    let mut stream = String::new();
    for mark in 1..=commits {
        let time = 1_788_000_000 + mark * 600 + rng.usize(..4) * 600;
        stream += &format!(
            "reset refs/heads/random\ncommit refs/heads/random\nmark :{mark}\ncommitter t <t@example.com> {time} +0000\ndata <<.\n{mark}\n.\n"
        );
        let wanted = if mark == 1 || rng.u8(..40) == 0 {
            0
        } else {
            [1, 1, 1, 2, 2, 3][rng.usize(..6)]
        };
        let parents = rng.choose_multiple(mark.saturating_sub(6).max(1)..mark, wanted);
        for (index, parent) in parents.iter().enumerate() {
            stream += &format!("{} :{parent}\n", if index == 0 { "from" } else { "merge" });
        }
        stream += &match rng.u8(..12) {
            0..4 => format!("M 644 inline {STOCK}\ndata <<.\n{}\n.\n", rng.u8(..4)),
            4 => format!("M 755 inline {STOCK}\ndata <<.\n0\n.\n"),
            5 => format!("D {STOCK}\n"),
            6..9 => format!("M 644 inline content/posts-drafts/other\ndata <<.\nother {mark}\n.\n"),
            _ => format!("M 644 inline top\ndata <<.\ntop {mark}\n.\n"),
        };
    }
    stream
}

#[test]
fn it_lists_the_same_commits_as_git_log_on_random_merge_histories() {
    let mut total = 0;
    for seed in 0..24 {
        let repo = Repo::nowhere().init("repo", "");
        repo.write(
            ".git/stream",
            random_history(&mut fastrand::Rng::with_seed(seed), 120),
        );
        repo.sh("git fast-import --quiet < .git/stream").exits(0);
        if seed % 2 == 0 {
            repo.git("commit-graph write --reachable");
        }
        let log = repo.git(&format!(
            "log --reverse --format='%ct %H' random -- {STOCK}"
        ));
        let mut expected: Vec<_> = log
            .lines()
            .map(|line| line.split_once(' ').unwrap())
            .collect();
        expected.sort_by_key(|(time, _)| *time);
        total += expected.len();
        let ours = column(
            &repo.json("queue history --every-commit --rev random"),
            "commit",
        );
        assert_eq!(
            ours,
            expected.into_iter().map(|(_, id)| id).collect::<Value>(),
            "seed {seed}"
        );
    }
    assert!(total > 200);
}
