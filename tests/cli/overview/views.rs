use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use crate::queue::history::drifting;
use crate::support::queue::{CONFIG, STOCK, alternating, lines, text};
use crate::support::{JOURNAL, Repo, assert_has, column};

const DAILY: &str = "[channel.daily]\nschedule = \"@daily\"\ngrace = \"8h\"\ncommand = [\"true\"]\nretry = { max_runs = 2 }\n";

#[test]
fn status_says_whether_to_redeploy_and_writes_nothing() {
    let repo = Repo::configured(DAILY);
    repo.run("status")
        .exits(2)
        .says("Redeploy: kittyclaw run --channel daily");
    assert!(!repo.has(".git/kittyclaw"));
    repo.run("run -- sh -c 'kittyclaw status; exit 1'")
        .says("Do not redeploy: a run is going now");
    repo.run("status").says("Redeploy in 1m: ");
    let later = repo.at("2026-08-30T12:30:00Z");
    later.run("run -- false");
    later
        .run("status")
        .exits(2)
        .says("kittyclaw retry reset --channel daily")
        .says("2 of 2");
    later.ok("receipt write");
    let expected = json!({ "name": "daily", "status": "ok", "nextDeadline": "2026-08-31T08:00:00.000Z", "recentSlots": ["late"], "advice": null });
    assert_has(&later.ok("status --json").json()["channels"][0], expected);
}

#[test]
fn status_shows_a_queues_lag_and_runway() {
    let queue = &drifting().run("status --json").exits(2).json()["queues"][0];
    assert_has(
        queue,
        json!({ "name": "posts", "status": "alert", "lagHours": 73.7, "runwayHours": 135.3 }),
    );
}

#[test]
fn columns_line_up_with_japanese_names() {
    let repo = Repo::configured("[channel.\"毎日のデプロイ\"]\n[channel.daily]");
    let screen = repo.ok("status").stdout;
    let starts: Vec<_> = screen
        .lines()
        .filter_map(|line| line.split_once("never"))
        .filter(|(left, _)| left.contains("ok"))
        .map(|(left, _)| left.width())
        .collect();
    assert_eq!(starts, [23, 23]);
}

#[test]
fn markup_and_control_characters_stay_text_in_every_view() {
    let hostile = "<script>\"a\"&\\\u{1b}[2J\nb";
    let mut stock = alternating("2026-09-03T06", 2);
    stock[0]["id"] = hostile.into();
    stock[0]["text"] = hostile.into();
    let repo = Repo::stocked(&stock);
    repo.write(
        "kittyclaw.toml",
        format!("{CONFIG}[channel.{}]\nmax_age = \"1h\"", json!(hostile)),
    );
    repo.run("watchdog check").exits(2);
    for command in [
        "status",
        "incident list",
        "queue project",
        "queue lag",
        "queue next",
        "queue realign --dry-run",
        "metrics",
    ] {
        repo.run(command).says("<script>").never_says("\u{1b}");
    }
    repo.ok("metrics")
        .says(r#"{channel="<script>\"a\"&\\\\u{1b}[2J\nb"} 0"#);
    repo.ok("report --output -")
        .says("&lt;script&gt;&quot;a&quot;&amp;")
        .never_says("<script")
        .never_says("\u{1b}");
}

#[test]
fn the_report_is_one_file_with_its_figures_and_no_network() {
    let repo = drifting();
    repo.write("kittyclaw.toml", format!("{CONFIG}{DAILY}"));
    for (at, status) in [
        ("08-23T00:42", "success"),
        ("09-01T00:00", "failure"),
        ("09-01T01:00", "failure"),
        ("09-01T09:30", "success"),
    ] {
        repo.ok(&format!("receipt write --at 2026-{at} --status {status}"));
    }
    repo.run("watchdog check");
    repo.ok("report --output report.html");
    let page = repo.read("report.html");
    for expected in [
        "<dd>1.0</dd>",
        "<dd>50.0%</dd>",
        "<dd>9h 30m</dd>",
        "2026-09-01: 1 late",
        "2026-08-25: 24.3 h",
        "queue/posts",
        "(+87.0 h)",
    ] {
        assert!(page.contains(expected), "{expected}");
    }
    assert!(
        !["<script", "href", "src=", "url(", "@import", "NaN"]
            .iter()
            .any(|outside| page.contains(outside))
    );
}

#[test]
fn the_report_of_an_empty_repository_says_so() {
    Repo::nowhere()
        .init("empty", "")
        .ok("report --output -")
        .says("No deploy has been recorded");
}

#[test]
fn metrics_are_a_readable_file_of_samples_without_timestamps() {
    let repo = drifting();
    repo.write("kittyclaw.toml", format!("{CONFIG}{DAILY}"));
    repo.ok("receipt write");
    repo.sh("umask 077; kittyclaw metrics --output k.prom")
        .exits(0);
    assert_eq!(repo.mode("k.prom"), 0o644);
    let metrics = repo.read("k.prom");
    assert!(
        metrics
            .lines()
            .all(|line| line.starts_with('#') || line.split(' ').count() == 2)
    );
    for sample in [
        r#"status{subject="queue/posts"} 2"#,
        r#"queue_lag_seconds{queue="posts"} 265320"#,
        r#"success_timestamp_seconds{channel="daily"} 1788655320"#,
    ] {
        assert!(metrics.contains(&format!("{sample}\n")), "{sample}");
    }
}

fn finding(repo: &Repo, name: &str) -> Value {
    repo.json("doctor")["checks"]
        .as_array()
        .unwrap()
        .iter()
        .find(|check| check["name"] == name)
        .unwrap()
        .clone()
}

#[test]
fn doctor_catches_each_fault_and_its_command_mends_it() {
    let origin = Repo::stocked(&alternating("2026-09-06T23", 4));
    let repo = origin.clone_to("clone", "--depth 1");
    let log = r#"{"ts":"2026-08-01","status":"success"}"#;
    for (fault, name) in [
        ("true".into(), "clone"),
        ("true".into(), "hook"),
        ("chmod -x .git/hooks/pre-commit".into(), "hook"),
        ("git config kittyclaw.binary /gone".into(), "hook"),
        ("git config core.hooksPath .githooks".into(), "hook"),
        (
            format!(
                "git worktree add -q ../w; cd .git/worktrees/w; mkdir kittyclaw; echo '{log}' > kittyclaw/daily-deploy-success.jsonl"
            ),
            "import",
        ),
        (format!("echo garbage >> {JOURNAL}"), "journal"),
    ] {
        repo.sh(&fault).exits(0);
        repo.sh(finding(&repo, name)["fix"].as_str().unwrap())
            .exits(0);
        assert_eq!(finding(&repo, name)["status"], "ok", "{fault}");
    }
    // With a watchdog and a notifier as well, nothing is left to mend. The imported log has put a channel on watch.
    repo.ok("receipt write");
    protect(&repo);
    repo.ok("doctor");
}

/// Runs the crontab line that `doctor` advises, from another folder, and adds a notifier.
fn protect(repo: &Repo) {
    let crontab = finding(repo, "watchdog")["fix"]
        .as_str()
        .unwrap()
        .split_once("* * * * ")
        .unwrap()
        .1
        .to_owned();
    repo.sibling("").sh(&crontab).exits(0);
    repo.write(
        "kittyclaw.toml",
        repo.read("kittyclaw.toml") + "[notify.ops]\ntype = 'command'\ncommand = ['true']",
    );
}

fn protected_queue() -> Repo {
    let repo = Repo::stocked(&alternating("2026-09-06T23", 4));
    repo.ok("hook install");
    protect(&repo);
    repo.ok("doctor");
    repo
}

#[test]
fn doctor_notices_that_the_watchdog_has_stopped() {
    let repo = protected_queue();
    repo.at("2026-09-06T11:00:00+09:00")
        .run("doctor")
        .exits(2)
        .says("seems to have stopped")
        .says("crontab -e");
}

#[test]
fn doctor_tells_a_ci_runner_to_sync() {
    let repo = protected_queue();
    repo.with("CI", "true")
        .run("doctor")
        .exits(2)
        .says("sync = \"origin\"");
}

fn guessed(repo: &Repo) -> Value {
    repo.ok("init").says("watchdog check --quiet");
    let config = repo.read("kittyclaw.toml");
    assert!(
        config
            .lines()
            .filter(|line| line.starts_with(char::is_alphabetic))
            .all(|line| line.contains("# guessed"))
    );
    toml::from_str(&config).unwrap()
}

#[test]
fn init_fits_the_journal_and_the_queue_and_never_overwrites() {
    let repo = Repo::new();
    (20..30).for_each(|day| {
        drop(repo.ok(&format!(
            "receipt write --channel 'my \"site\"' --target fr --at 2026-08-{day}"
        )))
    });
    repo.write(STOCK, lines(&alternating("2026-08-31T01", 12)));
    let config = guessed(&repo);
    assert_eq!(
        config["channel"],
        json!({ "my \"site\"": { "max_age": "26h", "targets": ["fr"] } })
    );
    let queue = json!({ "path": STOCK, "timezone": "Asia/Tokyo", "slots": ["01:00", "03:00", "06:00", "08:00", "23:00"], "alternation": true });
    assert_eq!(config["queue"]["posts"], queue);
    repo.ok("queue lag");
    repo.write("kittyclaw.toml", "# mine");
    repo.run("init").exits(2).says("exists already");
    assert_eq!(repo.read("kittyclaw.toml"), "# mine");
}

#[test]
fn init_fits_a_flagged_array_with_other_names() {
    let repo = Repo::new();
    let row = |(n, status): (usize, &str)| {
        let at = format!("2026-08-3{}T1{n}:1{n}:00-04:00", n / 2);
        json!({ "scheduled_at": at, "posted_at": at, "content": text(n).repeat(11), "status": status })
    };
    let posts: Value = ["posted", "failed", "pending"]
        .into_iter()
        .enumerate()
        .map(row)
        .collect();
    repo.write(
        "bot/queue.json",
        json!({ "tags": [], "posts": posts }).to_string(),
    );
    repo.write("postcss.json", "{}");
    repo.commit("Add the bot");
    let queue = json!({ "path": "bot/queue.json", "rows": "posts", "timezone": "America/New_York", "alternation": false, "max_length": 1_000_000,
        "fields": { "planned_for": "scheduled_at", "text": "content" },
        "pending": { "status": ["pending"] }, "mark": { "status": "posted" }, "new_row": { "status": "pending" } });
    assert_eq!(guessed(&repo)["queue"]["posts"], queue);
    assert_eq!(repo.ok("queue lag --json").json()["pending"], 1);
}

#[test]
fn init_in_an_empty_repository_watches_a_daily_deploy() {
    let repo = Repo::new();
    guessed(&repo);
    assert_eq!(
        column(&repo.json("watchdog check")["checks"], "subject"),
        json!(["channel/deploy"])
    );
}

#[test]
fn init_never_leaves_a_sent_row_pending() {
    for (field, sent, pending) in [
        ("posted", json!(1), json!(0)),
        ("isPosted", json!(true), json!(false)),
        ("posted_at", json!("2026-08-01"), Value::Null),
        ("status", json!("success"), json!("approved")),
        ("status", json!("rejected"), json!("approved")),
    ] {
        let repo = Repo::new();
        let rows = [sent, pending]
            .map(|flag| json!({ "date": "2026-08-01", "text": flag.to_string(), field: flag }));
        repo.write("data/schedule.jsonl", lines(&rows));
        repo.write("posted.jsonl", lines(&rows[..1]));
        repo.commit("Add the bot");
        guessed(&repo);
        assert_eq!(repo.json("queue next")["row"], rows[1]);
        repo.worktree("linked").run("init").exits(2);
    }
}

#[test]
fn someone_who_deploys_and_has_no_queue_hears_of_none() {
    let repo = Repo::new();
    repo.ok("init --dry-run")
        .says("folders of pictures are not supported");
    repo.script("deploy.sh", "true");
    repo.ok("init --dry-run").never_says("queue");
    repo.sh("rm deploy.sh").exits(0);
    repo.ok("receipt write");
    for command in [
        "status",
        "doctor",
        "init",
        "doctor",
        "watchdog check --channel typo",
    ] {
        repo.run(command).never_says("queue");
    }
    assert!(!repo.read("kittyclaw.toml").contains("queue"));
}

#[test]
fn a_gate_with_no_queue_to_guard_is_not_called_fine() {
    let repo = Repo::new();
    repo.ok("hook install").says("no queue for the gate");
    repo.run("doctor").says("has no queue to guard");
}
