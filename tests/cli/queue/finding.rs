//! Which file `init` takes for the queue, and when it asks. All the data is made up.

use serde_json::{Value, json};

use crate::queue::learning::{DATED, bot, daily, settings};
use crate::support::assert_has;
use crate::support::queue::{lines, text};

#[test]
fn init_reads_each_format_under_its_usual_names() {
    for files in [
        &[(
            "posts.csv",
            "Post ID;Scheduled Date;Post Time;Tweet Text;Posted\n1;2026-08-29;09:00;Gravel;yes\n2;2026-08-30;09:00;Owls nap;\n",
        )][..],
        &[("posts.csv", "2026-08-30 09:00,Owls nap\n")],
        &[(
            "queue.yml",
            "- publishDate: 2026-08-29\n  body: Gravel\n  draft: true\n- publishDate: 2026-08-30\n  body: Owls nap\n",
        )],
        &[(
            "queue.toml",
            "[[post]]\nSEND_AT = 2026-08-30\nmessage = 'Owls nap'\n",
        )],
        &[
            ("queue/2026-08-30-owls.md", "Owls nap\n"),
            ("queue/posted/2026-08-29.md", "Gravel\n"),
        ],
        &[(
            "scheduled_tweets.json",
            r#"{"2026-08-29":{"content":"Gravel","posted":true},"2026-08-30":{"content":"Owls nap"}}"#,
        )],
        &[(
            "queue.jsonl",
            "{\"text\":\"Gravel\",\"status\":\"pending\"}\n{\"text\":\"Owls nap\",\"status\":\"approved\"}",
        )],
        &[
            (
                "queue.json",
                r#"[{"id":1,"text":"Gravel"},{"id":2,"text":"Owls nap"}]"#,
            ),
            ("state.json", r#"{"failed":[2],"posted_ids":[1]}"#),
        ],
    ] {
        let repo = bot(files);
        repo.ok("init").says("1 row is pending").says("Owls nap");
        assert_eq!(
            repo.json("queue next")["text"],
            "Owls nap",
            "{}",
            repo.read("kittyclaw.toml")
        );
    }
}

#[test]
fn init_takes_no_log_for_a_queue_and_says_what_it_looked_for() {
    let log = |extra: fn(u8) -> Value| lines(&[1, 2].map(extra));
    for (path, rows) in [
        (
            "posts.jsonl",
            log(|n| json!({ "time": format!("2026-08-0{n}T09:0{n}:12Z"), "text": "Gravel" })),
        ),
        (
            "posts.jsonl",
            log(|n| json!({ "date": format!("2026-08-0{n}"), "text": "Gravel", "tweet_id": n })),
        ),
        (
            "post_history.jsonl",
            log(|n| json!({ "date": format!("2026-08-0{n}"), "text": "Gravel" })),
        ),
        ("_posts/2026-08-01-blog.md", "Gravel".into()),
    ] {
        let repo = bot(&[(path, &rows)]);
        repo.ok("init --dry-run").never_says("[queue.");
        if path == "posts.jsonl" {
            repo.run("init --file posts.jsonl")
                .exits(3)
                .says("a log of posts");
        }
        repo.ok("init").says("no queue").says("CSV");
    }
}

#[test]
fn init_asks_which_of_two_likely_files_is_the_queue() {
    let repo = bot(&[
        ("queue.csv", DATED),
        ("state/drafts.csv", DATED),
        ("prices.csv", DATED),
    ]);
    repo.run("init")
        .exits(3)
        .says("queue.csv")
        .says("state/drafts.csv")
        .says("--file")
        .never_says("prices.csv");
    assert!(!repo.dir.join("kittyclaw.toml").exists());
    repo.ok("init --no-queue --dry-run").never_says("queue");
    repo.ok("init --file state/drafts.csv");
    assert_eq!(settings(&repo)["path"], "state/drafts.csv");
    repo.run("init").exits(2).says("exists already");
}

#[test]
fn init_takes_the_file_that_drains_whatever_its_name() {
    let repo = bot(&[("queue.csv", DATED)]);
    let texts = |range: std::ops::Range<usize>| json!(Vec::from_iter(range.map(text))).to_string();
    daily(
        &repo,
        "recent_posts.json",
        (0..5).map(|day| texts(day..day + 3)),
    );
    daily(&repo, "facts.json", (0..5).map(|sent| texts(sent..9)));
    repo.ok("init").says("agrees with 4 of 4");
    assert_eq!(settings(&repo)["path"], "facts.json");
}

#[test]
fn a_bare_list_without_a_history_is_a_queue_only_if_its_owner_says_so() {
    let job = "on:\n  schedule:\n    - cron: '0 9 * * *'\njobs:\n  a:\n    steps:\n      - run: ./post account.json\n";
    let repo = bot(&[
        ("account.json", r#"{"banned":["scam","get rich"]}"#),
        (".github/workflows/post.yml", job),
    ]);
    repo.write("account.json", r#"{"banned":["scam"]}"#);
    repo.commit("Allow a word");
    repo.ok("init --dry-run").says("no queue");

    let repo = bot(&[
        ("queue.json", r#"{"tweets":["Gravel","Owls nap"]}"#),
        ("posted.txt", "Gravel\n"),
    ]);
    repo.run("init").exits(3).says("queue.json");
    repo.ok("init --file queue.json");
    assert_eq!(repo.json("queue next")["text"], "Owls nap");
}

#[test]
fn init_reads_a_table_by_what_its_columns_hold() {
    let rows = "2026-08-28 09:00,https://example.com/a-b-c-d-e-f,Gravel is very loud,published\n\
        2026-08-29 09:00,https://example.com/g-h-i-j-k-l,Owls nap at noon,approved\n";
    for header in [
        "",
        "publish_at,Link,Post Copy,status\n",
        "Go live,Title,Wording,Stage\n",
    ] {
        let repo = bot(&[("calendar.csv", &format!("{header}{rows}"))]);
        repo.ok("init")
            .says("1 row is pending")
            .says("unsure: fields.text");
        assert_has(
            &repo.json("queue next"),
            json!({ "text": "Owls nap at noon", "plannedFor": "2026-08-29T09:00:00Z" }),
        );
    }
}

#[test]
fn dates_that_a_spreadsheet_saved_as_numbers_leave_the_queue_in_doubt() {
    let rows = "date,text,status\n46279.375,Pears float badly,pending\n46280.375,Owls nap at noon,pending\n";
    bot(&[("queue.csv", rows)])
        .ok("init")
        .says("unsure: undated")
        .says("`date` may say when");
}
