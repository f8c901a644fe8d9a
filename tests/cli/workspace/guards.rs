//! Who wrote a record, and when and from where a run may start.

use serde_json::json;

use crate::support::{DAILY, Repo, assert_has, column};

const GITHUB_JOB: &str = "https://github.com/o/r/actions/runs/7";

fn on_github(repo: &Repo) -> Repo {
    repo.with("GITHUB_ACTOR", "octocat")
        .with("GITHUB_REPOSITORY", "o/r")
        .with("GITHUB_RUN_ID", "7")
}

#[test]
fn a_gitlab_job_names_its_user_and_links_to_itself() {
    let repo = Repo::new();
    let gitlab = repo
        .with("GITLAB_USER_LOGIN", "tanuki")
        .with("CI_JOB_URL", "https://gitlab.example/j/1");
    assert_has(
        &gitlab.json("receipt write"),
        json!({ "actor": "tanuki", "jobUrl": "https://gitlab.example/j/1" }),
    );
    repo.ok("receipt list").says("tanuki");
}

#[test]
fn kittyclaw_actor_outranks_whoever_started_the_job() {
    let repo = Repo::new();
    let github = on_github(&repo);
    assert_eq!(
        github
            .with("KITTYCLAW_ACTOR", "agent-1")
            .json("receipt write")["actor"],
        "agent-1"
    );
    repo.ok("receipt list").says("agent-1");
}

#[test]
fn without_a_git_user_the_actor_is_the_login() {
    let repo = Repo::new();
    assert_eq!(
        repo.with("GIT_CONFIG_GLOBAL", "/dev/null")
            .with("LOGNAME", "cron")
            .json("receipt write")["actor"],
        "cron"
    );
}

#[test]
fn each_record_says_who_wrote_it_and_where_and_the_views_show_it() {
    let repo = Repo::configured(&format!(
        "{DAILY}[notify.n]\ntype = 'command'\ncommand = ['sh', '-c', 'echo \"$KITTYCLAW_TEXT\" > told']"
    ));
    let github = on_github(&repo);
    let link = GITHUB_JOB;
    assert_has(
        &github.json("run --run r -- false"),
        json!({ "actor": "octocat", "jobUrl": link }),
    );
    let id = repo.json("watchdog check")["opened"][0].clone();
    repo.with("KITTYCLAW_ACTOR", "on-call")
        .ok(&format!("incident ack {id}"));

    assert!(
        repo.records()
            .iter()
            .all(|record| record["actor"].is_string() && record["host"].is_string())
    );
    assert!(repo.read("told").contains("octocat on ") && repo.read("told").contains(link));
    repo.ok("receipt show r").says(link);
    repo.ok(&format!("incident show {id}"))
        .says("on-call")
        .says("test on ");
    repo.ok("report -o -").says("on-call").says("octocat");
}

/// Two clones that sync, after `daily` has had its deploy of 30 August.
fn two_clones_after_a_deploy() -> [Repo; 2] {
    let hub = Repo::hub(&format!(
        "sync = 'origin'\n{DAILY}command = ['true']\n[channel.other]\ncommand = ['true']"
    ));
    let [ours, theirs] = ["ours", "theirs"].map(|name| hub.clone_to(name, ""));
    ours.ok("run --channel daily");
    [ours, theirs]
}

#[test]
fn a_freeze_of_a_mistyped_channel_is_an_error() {
    let ours = Repo::configured(DAILY);
    ours.run("freeze dialy --for 2d").exits(3);
}

#[test]
fn a_freeze_reaches_every_clone_and_excuses_only_its_own_slots() {
    let [ours, theirs] = two_clones_after_a_deploy();
    ours.ok("freeze daily --for 2d --message 'the sale'");
    ours.ok("freeze daily --for 1s");
    let later = theirs.at("2026-09-01T09:00:00Z");
    later
        .run("run --channel daily")
        .exits(75)
        .says("refused (frozen): daily is frozen until 2026-09-01 12:00 UTC, by test: the sale");
    later.ok("run --channel other");
    later.ok("watchdog check");
    later.ok("status").says("the sale");
    assert_eq!(
        column(&later.json("watchdog history"), "outcome"),
        json!(["late", "paused", "paused"])
    );
    theirs
        .at("2026-09-02T09:00:00Z")
        .run("watchdog check")
        .exits(2);
}

#[test]
fn a_freeze_excuses_no_earlier_miss() {
    let [ours, _] = two_clones_after_a_deploy();
    let after_a_miss = ours.at("2026-09-02T10:00:00Z");
    after_a_miss.ok("freeze --until 2026-09-09");
    after_a_miss.run("watchdog check").exits(2);
}

#[test]
fn a_freeze_of_everything_is_lifted_only_as_a_whole_and_then_whatever_a_clones_clock_says() {
    let [ours, theirs] = two_clones_after_a_deploy();
    let after_a_miss = ours.at("2026-09-02T10:00:00Z");
    after_a_miss.ok("freeze --until 2026-09-09");
    after_a_miss
        .run("unfreeze daily")
        .exits(1)
        .says("still holds it");
    after_a_miss.run("run --channel other").exits(75);
    after_a_miss.ok("unfreeze").says("the freeze is lifted");
    theirs
        .at("2026-09-02T09:59:00Z")
        .ok("run --channel daily --if-due")
        .says("success");
}

#[test]
fn a_run_starts_only_from_a_named_branch_or_its_tip() {
    let origin = Repo::configured(&format!(
        "{DAILY}command = ['true']\nbranches = ['main', 'release/*']"
    ));
    origin.commit("Configure");
    let repo = origin.clone_to("clone", "");
    for (checkout, code) in [
        ("main", 0),
        ("-b feature", 75),
        ("-b release/1.2", 0),
        ("--detach origin/main", 0),
    ] {
        repo.git(&format!("checkout -q {checkout}"));
        repo.run("run").exits(code);
    }
    repo.git("branch -D main release/1.2");
    repo.ok("run");
    repo.commit("Unreviewed");
    repo.run("run")
        .exits(75)
        .says("wrong_branch")
        .says("release/*");
}

#[test]
fn a_dirty_worktree_is_named() {
    let repo = Repo::configured(&format!("{DAILY}command = ['true']\nrequire_clean = true"));
    repo.write("pages/é 1.html", "old");
    repo.commit("Configure");
    repo.write("untracked", "");
    repo.ok("run");
    repo.write("pages/é 1.html", "new");
    repo.run("-C pages run")
        .exits(75)
        .says("refused (dirty)")
        .says("pages/é 1.html");
}

#[test]
fn a_days_budget_counts_every_attempt() {
    let repo = Repo::configured(&format!("{DAILY}command = ['true']\nretry.max_per_day = 3"));
    for n in 0..3 {
        repo.at(&format!("2026-08-30T1{n}:00:00Z"))
            .ok(&format!("run --subject s{n} --version 1"));
    }
    repo.ok("retry reset");
    repo.ok(&format!("receipt void {}", repo.records()[0]["id"]));
    repo.run("run")
        .exits(75)
        .says("over_budget")
        .says("2026-08-31 10:00");
    repo.run("watchdog check").exits(2).says("over_budget");
    let tomorrow = repo.at("2026-08-31T10:00:00Z");
    tomorrow.ok("run");
    tomorrow.run("run").exits(75);
}

const WITH_QUIET_TIMES: &str = "[channel.site]\ncommand = ['true']\ntimezone = 'Asia/Tokyo'\nschedule = ['0 6 * * 1-5', '30 9 * * 6']\n\
        skip_dates = ['2026-12-25', 2026-12-28]\nmaintenance = [{ start = '0 5 * * 4', duration = '4h' }]";

/// The repository at a day and time of December 2026 in Tokyo, such as `23T06:05`.
fn in_december(repo: &Repo, time: &str) -> Repo {
    repo.at(&format!("2026-12-{time}:00+09:00"))
}

#[test]
fn holidays_and_maintenance_are_one_calendar() {
    let repo = Repo::configured(WITH_QUIET_TIMES);
    in_december(&repo, "23T06:05")
        .ok("run --if-due")
        .says("success");
    for time in ["24T06:05", "24T10:00", "25T12:00"] {
        in_december(&repo, time).ok("run --if-due").says("not due");
        in_december(&repo, time).ok("watchdog check");
    }
    assert_eq!(
        in_december(&repo, "23T12:00").json("status")["channels"][0]["nextDeadline"],
        "2026-12-26T01:30:00.000Z"
    );
    assert_eq!(
        column(
            &in_december(&repo, "28T12:00").json("watchdog history"),
            "outcome"
        ),
        json!(["on_time", "paused", "missed"])
    );
    in_december(&repo, "28T12:00")
        .run("watchdog check")
        .exits(2)
        .says("2026-12-26 09:30");
}

#[test]
fn holidays_and_maintenance_hide_no_earlier_miss() {
    let repo = Repo::configured(WITH_QUIET_TIMES);
    in_december(&repo, "22T06:05").ok("run");
    for time in ["24T09:00", "25T12:00"] {
        in_december(&repo, time)
            .run("watchdog check")
            .exits(2)
            .says("2026-12-23 06:00");
    }
    repo.write("kittyclaw.toml", WITH_QUIET_TIMES.replace("'4h'", "'8d'"));
    in_december(&repo, "25T12:00")
        .run("watchdog check")
        .exits(2);
}
