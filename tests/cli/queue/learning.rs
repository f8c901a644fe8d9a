//! The rule that `init` learns from other people's bots. All their data is made up.

use serde_json::{Value, json};

use crate::support::queue::{lines, text};
use crate::support::{Repo, assert_has};

pub fn bot(files: &[(&str, &str)]) -> Repo {
    let repo = Repo::new();
    files.iter().for_each(|(name, text)| repo.write(name, text));
    repo.commit("Add the bot");
    repo
}

pub fn settings(repo: &Repo) -> Value {
    toml::from_str::<Value>(&repo.read("kittyclaw.toml")).unwrap()["queue"]["posts"].clone()
}

#[test]
fn init_takes_the_slots_of_the_workflow_that_posts() {
    let workflow = |cron, script| {
        format!(
            "on:\n  schedule:\n    - cron: '{cron}'\n    - cron: '5 1 * * 6'\njobs:\n  a:\n    steps:\n      - run: python {script}\n"
        )
    };
    let repo = bot(&[
        (
            ".github/workflows/refill.yml",
            &workflow("0 0 * * 0", "refill.py"),
        ),
        (
            ".github/workflows/bot.yml",
            &workflow("0 22 * * 1-5", "bot.py"),
        ),
        ("refill.py", "open('queue.csv', 'a')"),
        (
            "bot.py",
            "open('queue.csv'); ZoneInfo('Asia/Seoul'); import tweepy  # Twitter",
        ),
        ("queue.csv", "date,text\n2026-09-01,Owls nap\n"),
    ]);
    repo.ok("init");
    assert_has(
        &settings(&repo),
        json!({ "slots": ["0 22 * * 1-5", "5 1 * * 6"], "slots_timezone": "UTC", "timezone": "Asia/Seoul", "count": "x" }),
    );
    assert_eq!(
        repo.json("queue project")[0]["projectedPostAt"],
        "2026-09-01T07:00:00+09:00"
    );
}

#[test]
fn init_says_what_it_cannot_work_out() {
    let cursor = bot(&[
        (
            "posts.csv",
            "title,url,hashtags\nOwls,https://example.com,#a\n",
        ),
        ("state.json", r#"{"last_row_index":0}"#),
    ]);
    cursor
        .ok("init --file posts.csv")
        .says("keeps its place elsewhere")
        .says("several fields")
        .says("the rule is untested");
    let clock = bot(&[(
        "schedule/main.json",
        r#"{"account":"a","posts":[{"time_jst":"09:00","text":"Owls","posted":false}]}"#,
    )]);
    clock.ok("init").says("`time_jst` may say when");
    let rotation = bot(&[
        (
            "tweets/content.json",
            r#"{"genres":{"a":[{"id":"a1","text":"Owls"}]},"tweet_sets":{"A":["a1"]}}"#,
        ),
        ("tweet.txt", "Owls"),
    ]);
    rotation.ok("init").says("no queue");
}

#[test]
fn a_bot_that_marks_nothing_has_no_lag() {
    let repo = bot(&[(
        "schedule.csv",
        "date,text\n2026-08-01,a\n2026-08-02,b\n2026-08-03,c\n",
    )]);
    repo.write(
        "schedule.csv",
        repo.read("schedule.csv") + "2026-08-30,Owls\n",
    );
    repo.commit("Restock");
    repo.ok("init").says("seems to post only today's");
    assert_has(
        &repo.ok("queue lag --json").json(),
        json!({ "pending": 1, "expired": 3 }),
    );
}

/// A bot that is written here from the settings' descriptions alone, and that misses some of its runs.
#[test]
fn init_recovers_a_rule_that_replays_a_generated_history() {
    for seed in 0..16 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let order = rng.u8(..4);
        let per_slot = rng.choice([1, 1, 2, 99]).unwrap();
        let expiry = rng.choice([None, Some(24), Some(12)]).unwrap();
        let removes = rng.bool();
        let ahead = rng.choice([0, 0, 9]).unwrap();
        let time =
            |hour: i64| chrono::DateTime::from_timestamp(1_785_542_400 + hour * 3600, 0).unwrap();
        let mut rows: Vec<_> = (0..40)
            .map(|n| (n, rng.i64(0..40) * 6, rng.u8(..3), false))
            .collect();
        let mut history = String::new();
        for hour in [-48]
            .into_iter()
            .chain((0..44).map(|run| run * 6).filter(|_| rng.u8(..4) > 0))
        {
            let is_ready = |row: &&mut (usize, i64, u8, bool)| {
                !row.3 && row.1 <= hour && expiry.is_none_or(|hours| hour <= row.1 + hours)
            };
            let mut ready: Vec<_> = rows.iter_mut().filter(is_ready).collect();
            ready.sort_by_key(|(_, label, rank, _)| {
                [
                    (0, *label),
                    (0, 0),
                    (i64::from(*rank), *label),
                    (0, -*label),
                ][order as usize]
            });
            ready
                .into_iter()
                .take(per_slot)
                .for_each(|row| row.3 = true);
            let shown = rows.iter().filter(|row| !(removes && row.3)).map(|&(n, label, rank, is_sent)| {
                let label = time(label + ahead).format("%F %R").to_string() + if ahead > 0 { "+09:00" } else { "" };
                json!({ "id": n, "scheduled_at": label, "text": text(n), "priority": rank, "status": if is_sent { "sent" } else { "queued" } })
            });
            let file = lines(&Vec::from_iter(shown));
            let when = time(hour).timestamp() + 40;
            history += &format!(
                "commit refs/heads/main\ncommitter a <a@example.com> {when} +0000\ndata 0\nM 644 inline queue.jsonl\ndata {}\n{file}\n",
                file.len()
            );
        }
        let repo = Repo::nowhere().init("bot", "");
        repo.write("../history", history);
        repo.sh("git fast-import --quiet < ../history && git checkout -qf main")
            .exits(0);
        repo.ok("init");
        let found = repo.json("queue replay");
        let sent = rows.iter().filter(|row| row.3).count();
        assert_eq!(
            [&found["sends"], &found["agreed"]],
            [sent, sent],
            "seed {seed}:\n{}{found:#}",
            repo.read("kittyclaw.toml")
        );
    }
}

#[test]
fn init_finds_a_stamp_column_or_a_table_of_sent_ids() {
    let stamped =
        |column| format!("id,date,text,{column}\n1,2026-08-29,Gravel,41\n2,2026-08-30,Owls nap,\n");
    let by_url = stamped("posted_url");
    let by_time = stamped("sentTime");
    for files in [
        &[("posts.csv", &*by_url)][..],
        &[("posts.csv", &by_time)],
        &[
            ("posts.csv", &stamped("note")),
            ("posted.csv", "id,posted_at\n1,2026-08-29 09:01\n"),
        ],
    ] {
        let repo = bot(files);
        repo.ok("init");
        assert_eq!(repo.json("queue next")["text"], "Owls nap", "{files:?}");
    }
}

/// Commits a version of one file on each morning from 2026-08-20, at 09:05 UTC.
pub fn daily(repo: &Repo, path: &str, versions: impl IntoIterator<Item = String>) {
    for (day, version) in versions.into_iter().enumerate() {
        repo.write(path, version);
        repo.at(&format!("2026-08-2{day}T09:05:00Z")).commit("Post");
    }
}

fn unsure(repo: &Repo) -> Vec<String> {
    let lines = repo.json("init --dry-run")["unsure"].clone();
    let lines: Vec<String> = serde_json::from_value(lines).unwrap();
    lines
        .iter()
        .filter_map(|line| Some(line.split_once(" = ")?.0.into()))
        .collect()
}

pub const DATED: &str = "date,text\n2026-09-01,Owls nap\n";

/// Six rows, one for each morning from 2026-08-21, with the statuses that `status` gives.
fn sheet(status: impl Fn(usize) -> String) -> String {
    let row = |n| format!("2026-08-2{n} 09:00,{},{}\n", text(n), status(n));
    "date,text,status\n".to_owned() + &String::from_iter((1..=6).map(row))
}

#[test]
fn init_never_marks_with_what_belongs_to_one_post() {
    for (sent, mark) in [
        ("published:170000N", "published"),
        ("done 2026-08-2N", "done"),
        ("2026-08-2N", "posted"),
        ("https://example.com/N", "posted"),
    ] {
        let repo = Repo::new();
        let status = |n: usize, day| {
            if n <= day {
                sent.replace('N', &n.to_string())
            } else {
                "pending".into()
            }
        };
        daily(
            &repo,
            "queue.csv",
            (0..3).map(|day| sheet(|n| status(n, day))),
        );
        repo.ok("init").says("4 rows are pending");
        assert_eq!(settings(&repo)["mark"]["status"], mark, "{sent}");
    }
}

#[test]
fn init_takes_no_passing_status_for_pending() {
    for passing in ["publishing", "with the robot"] {
        let repo = Repo::new();
        let commit = |time: &str, done, taken| {
            let status = |n| {
                if n <= done {
                    "done"
                } else if n <= taken {
                    passing
                } else {
                    "pending"
                }
            };
            repo.write("queue.csv", sheet(|n| status(n).into()));
            repo.at(&format!("2026-08-2{taken}T{time}:00Z"))
                .commit("Post");
        };
        commit("09:00", 0, 0);
        for day in 1..=3 {
            commit("09:01", day - 1, day);
            commit("09:02", day, day);
        }
        commit("09:01", 3, 4);
        repo.ok("init").says("agrees with 4 of 4");
        assert_eq!(repo.json("queue next")["text"], text(5), "{passing}");
    }
}

#[test]
fn init_is_unsure_of_slots_and_expiry_that_the_history_leaves_open() {
    let version = |day, missed| {
        sheet(|n| {
            if n <= day && n != missed {
                "posted"
            } else {
                "pending"
            }
            .into()
        })
    };
    let unproven = bot(&[("queue.csv", &version(0, 0))]);
    assert_eq!(unsure(&unproven), ["timezone", "slots"]);

    let steady = Repo::new();
    daily(&steady, "queue.csv", (0..5).map(|day| version(day, 0)));
    assert_eq!(unsure(&steady), ["timezone"]);

    let forgetful = Repo::new();
    daily(&forgetful, "queue.csv", (0..6).map(|day| version(day, 2)));
    assert_eq!(unsure(&forgetful), ["timezone", "expire_after"]);
}

#[test]
fn rows_that_were_deleted_before_their_time_are_no_sends() {
    // The labels are in Tokyo's time, so read as UTC even the rows that were sent seem not to have been due.
    let rows = |range: std::ops::Range<usize>| {
        let row = |n| format!("2026-08-2{n} 18:00,{}\n", text(n));
        "date,text\n".to_owned() + &String::from_iter(range.map(row))
    };
    let repo = Repo::new();
    daily(
        &repo,
        "queue.csv",
        [1..10, 2..10, 3..10, 4..10, 5..7].map(rows),
    );
    repo.ok("init").says("agrees with 4 of 4");
    assert_eq!(settings(&repo)["timezone"], "Asia/Tokyo");
    assert_has(
        &repo.json("queue replay"),
        json!({ "sends": 4, "agreed": 4 }),
    );
}

#[test]
fn the_first_command_after_init_turned_sync_on_says_how_to_begin_the_journal() {
    let job = "on:\n  schedule:\n    - cron: '0 9 * * *'\njobs:\n  a:\n    steps:\n      - run: ./post queue.csv\n";
    let repo = bot(&[("queue.csv", DATED), (".github/workflows/post.yml", job)])
        .clone_to("hub.git", "--bare")
        .clone_to("clone", "");
    repo.ok("init");
    for command in ["queue next", "watchdog check", "doctor"] {
        repo.run(command)
            .says("journal sync --create")
            .never_says("deleted");
    }
}

#[test]
fn init_gives_each_channel_a_rule_and_says_that_nobody_is_told() {
    let repo = bot(&[("queue.csv", DATED)]);
    repo.ok("receipt write --channel rare");
    for day in 25..29 {
        repo.ok(&format!("receipt write --channel site --at 2026-08-{day}"));
    }
    repo.ok("init --dry-run").says("has no notifier");
    repo.ok("init").says("has no notifier");
    let config: Value = toml::from_str(&repo.read("kittyclaw.toml")).unwrap();
    assert_eq!(
        config["channel"],
        json!({ "rare": { "schedule": "@daily", "grace": "8h" }, "site": { "max_age": "26h" } })
    );
}

fn workflow(cron: &str, names: &str) -> String {
    format!(
        "on:\n  schedule:\n    - cron: '{cron}'\njobs:\n  post:\n    steps:\n      - run: ./post {names}\n"
    )
}

#[test]
fn init_tells_polling_from_slots_and_works_out_a_sheets_dates() {
    let repo = Repo::new();
    repo.write(
        ".github/workflows/post.yml",
        workflow("*/15 * * * *", "data/list.csv"),
    );
    repo.write("data/list.csv", "date,text\n9/11/2026 15:00,Gravel is loud\n9/12/2026 15:00,Pears float\n9/13/2026 15:00,Owls nap\n");
    repo.commit("Stock");
    repo.git("remote add origin ../hub.git");
    repo.ok("init")
        .says("journal sync --create")
        .says("post.yml")
        .never_says("crontab");
    let config = repo.read("kittyclaw.toml");
    assert!(
        config.contains("date_order = \"mdy\"")
            && config.contains("\nsync = ")
            && !config.contains("\nslots = \"*/15"),
        "{config}"
    );
}

#[test]
fn init_learns_statuses_from_history_and_takes_no_still_log_for_a_sent_list() {
    let repo = Repo::new();
    repo.write(
        ".github/workflows/post.yml",
        workflow("0 9 * * *", "queue.csv made.txt"),
    );
    repo.write(
        "made.txt",
        String::from_iter((1..=6).map(|day| text(day) + "\n")),
    );
    for sent in 0..=4 {
        let row = |day| {
            format!(
                "2026-08-2{day},{},{}\n",
                text(day),
                if day <= sent { "sky:fine" } else { "" }
            )
        };
        repo.write(
            "queue.csv",
            "date,text,status\n".to_owned() + &String::from_iter((1..=6).map(row)),
        );
        repo.at(&format!("2026-08-2{sent}T09:05:00Z"))
            .commit("Post");
    }
    repo.at("2026-08-24T12:00:00Z")
        .ok("init")
        .says("agrees with 4 of 4")
        .says("2 rows are pending");
}

#[test]
fn init_learns_nothing_from_a_row_that_was_deleted_or_marked_by_hand() {
    for (usual, held) in [
        ("pending", "draft"),
        ("pending", "in review"),
        ("approved", "pending"),
    ] {
        for is_marked in [false, true] {
            let status = |n| if n == 3 || n == 4 { held } else { usual };
            let version = |gone| {
                let marked = sheet(|n| if n <= gone { "posted" } else { status(n) }.into());
                let kept = marked
                    .lines()
                    .filter(|line| is_marked || !line.ends_with("posted"));
                String::from_iter(kept.map(|line| format!("{line}\n")))
            };
            let repo = Repo::new();
            daily(&repo, "queue.csv", (0..=3).map(version));
            let repo = repo.at("2026-08-25T09:01:00Z");
            repo.ok("init");
            assert_eq!(settings(&repo)["new_row"]["status"], usual);
            assert_eq!(repo.json("queue next")["text"], text(5), "{held}");
        }
    }
}

#[test]
fn init_is_unsure_of_a_bot_that_sends_its_drafts() {
    let version = |day| sheet(|n| if n <= day { "posted" } else { "draft" }.into());
    let repo = Repo::new();
    daily(&repo, "queue.csv", (0..=3).map(version));
    repo.ok("init").says("unsure: pending").says("will go out");
    assert_eq!(repo.json("queue next")["text"], text(4));
}
