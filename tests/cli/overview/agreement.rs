//! The commands that read one journal agree with each other, and with what was deployed.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use crate::deploy::releases::{SERVE, at, change, committed, refuses, served, version};
use crate::support::{DAILY, Repo, assert_has};

/// Runs `work` while the remote cannot be reached.
fn during_outage<T>(hub: &Repo, work: impl FnOnce() -> T) -> T {
    let aside = hub.sibling("aside").dir;
    fs::rename(&hub.dir, &aside).unwrap();
    let outcome = work();
    fs::rename(aside, &hub.dir).unwrap();
    outcome
}

/// A remote, and a laptop that has not synced since a server deployed `good` and then `bad`.
fn lagging_laptop() -> (Repo, Repo) {
    let hub = Repo::hub(&format!("sync = 'origin'\n[channel.site]\n{SERVE}"));
    let [laptop, server] = ["laptop", "server"].map(|name| hub.clone_to(name, ""));
    laptop.ok("journal sync");
    for (text, clock) in [("good", "13:00"), ("bad", "14:00")] {
        version(&laptop, text);
        laptop.git("push -q");
        at(&server, clock).ok("run --pull");
    }
    (hub, laptop)
}

#[test]
fn a_deploy_made_offline_takes_its_place_by_its_time() {
    let (hub, laptop) = lagging_laptop();
    let fix = version(&laptop, "fix");
    during_outage(&hub, || at(&laptop, "15:00").ok("run --offline"));
    let laptop = at(&laptop, "16:00");
    assert_eq!(laptop.json("live")[0]["commit"], fix);
    laptop.ok("run --if-changed").says("no change to deploy");
}

#[test]
fn a_rollback_made_offline_keeps_out_what_its_writer_never_saw() {
    let (hub, laptop) = lagging_laptop();
    during_outage(&hub, || {
        at(&laptop, "15:00").ok("rollback --offline --to HEAD~")
    });
    at(&laptop, "16:00").ok("journal sync");
    refuses(&at(&hub.sibling("server"), "17:00"), "run", "rolled_back");
    assert_eq!(served(&hub), "good");
}

#[test]
fn a_bug_that_shipped_in_ignorance_of_an_offline_rollback_is_still_held() {
    let (hub, laptop) = lagging_laptop();
    let server = hub.sibling("server");
    at(&laptop, "14:30").ok("journal sync");
    during_outage(&hub, || at(&laptop, "15:00").ok("rollback --offline"));
    change(&server, "docs");
    at(&server, "16:00").ok("run");
    at(&laptop, "17:00").ok("journal sync");
    at(&server, "17:30")
        .run("watchdog check")
        .exits(1)
        .says("bad_commit");

    change(&server, "docs");
    refuses(&at(&server, "18:00"), "run", "rolled_back");
    at(&server, "19:00").ok("rollback");
    assert_eq!(served(&hub), "good");
}

#[test]
fn an_offline_rollback_does_not_hold_a_fix_that_began_after_it() {
    let (hub, laptop) = lagging_laptop();
    let server = hub.sibling("server");
    at(&laptop, "14:30").ok("journal sync");
    // These records make the rollback sort after the start of the fix.
    during_outage(&hub, || {
        for _ in 0..3 {
            at(&laptop, "14:40").ok("receipt write --channel other");
        }
        at(&laptop, "15:00").ok("rollback --offline")
    });
    server.git("revert --no-edit HEAD");
    version(&server, "fix");
    at(&server, "16:00").run("run --run fix -- sh -c 'exec >&- 2>&-; kill -9 $PPID'");
    at(&laptop, "17:00").ok("journal sync");
    at(&server, "18:00").ok("receipt write --run fix --status failure");
    at(&server, "19:00").ok("run");
    assert_eq!(served(&hub), "fix");
}

#[test]
fn retry_status_is_not_ready_while_the_remote_is_down() {
    let (hub, laptop) = lagging_laptop();
    during_outage(&hub, || {
        assert_eq!(laptop.json("retry status")[0]["state"], "refused");
        laptop.run("run").exits(3);
    });
}

#[test]
fn a_clone_that_knows_only_the_former_name_repeats_a_receipt_and_is_not_ready() {
    let hub = Repo::hub("sync = 'origin'\n[channel.site]\nmax_age = '1d'");
    let [new, old] = ["new", "old"].map(|name| hub.clone_to(name, ""));
    let new = new.at("2026-08-31T00:00:00Z");
    new.write(
        "kittyclaw.toml",
        "sync = 'origin'\n[channel.web]\nmax_age = '1d'\nwas = 'site'",
    );
    new.commit("Rename");
    new.ok("receipt write --run ci-2");
    new.ok("watchdog check");

    let [new, old] = [new, old].map(|clone| clone.at("2026-09-04T00:00:00Z"));
    old.ok("receipt write --run ci-2");
    new.run("watchdog check").exits(2);
    assert_eq!(
        old.json("retry status --channel site")[0]["state"],
        "refused"
    );
}

#[test]
fn a_former_name_lifts_a_freeze_and_routes_a_notice() {
    let repo = committed(
        "[channel.web]\nwas = 'site'\ncommand = ['false']\n[notify.me]\ntype = 'command'\ncommand = ['touch', 'told']\nsubjects = ['channel/site']",
    );
    repo.ok("freeze --channel web --for 1d");
    repo.ok("unfreeze --channel site");
    repo.run("run").exits(1);
    repo.run("watchdog check").exits(1);
    assert!(repo.has("told"));
}

#[test]
fn a_return_that_is_recorded_by_hand_covers_no_slot() {
    let repo = committed(&format!("{DAILY}{SERVE}"));
    for text in ["good", "bad"] {
        version(&repo, text);
        repo.ok("run");
    }
    let repo = repo.at("2026-08-31T09:00:00Z");
    repo.ok("receipt write --commit HEAD~");
    repo.run("watchdog check")
        .exits(2)
        .says("only been a rollback");
}

#[test]
fn a_run_that_a_person_lets_go_back_covers_its_slot() {
    let repo = committed(&format!("{DAILY}{SERVE}"));
    version(&repo, "good");
    repo.git("switch -qc trial");
    version(&repo, "trial");
    repo.sh("kittyclaw run && git switch -q main").exits(0);
    let repo = repo.at("2026-08-31T09:00:00Z");
    repo.ok("run --if-due --override outdated --message 'the trial is over'");
    repo.ok("watchdog check");
}

#[test]
fn a_rollback_covers_no_slot_and_resolves_no_miss() {
    let repo = committed(&format!("{DAILY}{SERVE}"));
    for text in ["good", "bad"] {
        version(&repo, text);
        repo.ok("run");
    }
    let repo = repo.at("2026-08-31T09:00:00Z");
    repo.run("watchdog check").exits(2);
    repo.ok("rollback");
    assert_has(
        &repo.json("watchdog check"),
        json!({ "status": "alert", "resolved": [] }),
    );
    assert_eq!(
        repo.json("status")["channels"][0]["recentSlots"]
            .as_array()
            .unwrap()
            .last()
            .unwrap(),
        "missed"
    );
}

#[test]
fn a_former_name_is_the_present_one() {
    let repo = committed("[channel.site]\nmax_age = '1d'\ncommand = ['echo', 'hello']");
    repo.ok("run --run ci-1");
    repo.write(
        "kittyclaw.toml",
        "[channel.web]\nwas = 'site'\nmax_age = '1d'\ncommand = ['echo', 'hello']",
    );
    let repo = repo.at("2026-09-03T00:00:00Z");
    repo.ok("receipt write --run ci-1");
    repo.run("watchdog check").exits(2).says("missed");
    repo.ok("log ci-1 --channel web").says("hello");
    repo.ok("changes --from ci-1 --channel web");
    repo.ok("receipt consume ci-1 --channel web");
}

#[test]
fn a_former_name_is_no_way_past_a_seal() {
    let repo = committed("[channel.web]\nwas = 'site'\nmax_age = '1d'\ncommand = ['false']");
    crate::workspace::seal::seal_with_new_key(&repo);
    repo.run("receipt write --channel site")
        .exits(2)
        .says("sealed");
}

#[test]
fn a_clone_knows_its_own_killed_run_after_a_push_has_failed() {
    let hub = Repo::hub("sync = 'origin'\n[channel.site]");
    let clone = hub.clone_to("clone", "");
    clone.run("run -- sh -c 'exec >/dev/null 2>&1; kill -9 $PPID'");
    crate::support::wait_until("the run is over", || {
        clone.json("retry status")[0]["state"] != "running"
    });
    clone.ok("retry reset");
    hub.script("hooks/pre-receive", "exit 1");
    clone.run("run -- true").exits(3);
    fs::remove_file(hub.dir.join("hooks/pre-receive")).unwrap();
    clone.ok("run -- true");
}

#[test]
fn one_targets_success_does_not_clear_a_failure_of_the_whole() {
    let repo = committed("[channel.site]\nmax_age = '7d'");
    repo.ok("receipt write");
    at(&repo, "13:00").ok("receipt write --status failure");
    at(&repo, "14:00").ok("receipt write --target docs");
    at(&repo, "15:00")
        .run("watchdog check")
        .exits(1)
        .says("failed");
}

#[test]
fn the_time_to_recover_waits_for_the_target_that_failed() {
    let repo = committed("[channel.site]\ntargets = ['fr', 'en']");
    repo.ok("receipt write --target fr --exit-code 1");
    at(&repo, "12:01").ok("receipt write --target en");
    at(&repo, "14:00").ok("receipt write --target fr");
    assert_eq!(
        at(&repo, "15:00").json("stats")[0]["medianTimeToRecoverSeconds"],
        7200.0
    );
}

/// A channel whose command notes each target's commit, and fails while a file `outage` exists.
const NOTING: &str = r#"sync = 'origin'
[channel.site]
schedule = '@daily'
grace = '8h'
targets = ['eu', 'us']
retry = { max_runs = 2, backoff = '6h', max_backoff = '12h', max_per_day = 4 }
command = ['sh', '-c', '[ ! -e ../outage ] && for it in $KITTYCLAW_TARGETS; do echo $it $KITTYCLAW_COMMIT >>../shipped; done']
"#;

/// A random history of runs, rollbacks, voids, freezes and offline deploys in two clones.
struct History {
    rng: fastrand::Rng,
    hub: Repo,
    hours: i64,
}

impl History {
    fn new(seed: u64) -> Self {
        let hub = Repo::hub(NOTING);
        for name in ["server", "laptop"] {
            hub.clone_to(name, "").ok("journal sync");
        }
        Self {
            rng: fastrand::Rng::with_seed(seed),
            hub,
            hours: 0,
        }
    }

    fn clone_now(&self, name: &str) -> Repo {
        let now = chrono::DateTime::from_timestamp(1_788_100_000 + self.hours * 3600, 0).unwrap();
        self.hub.sibling(name).at(&now.format("%FT%TZ").to_string())
    }

    /// Lets some hours pass, and something happen.
    fn step(&mut self) {
        self.hours += self.rng.i64(1..14);
        let [server, laptop] = ["server", "laptop"].map(|name| self.clone_now(name));
        for clone in [&server, &laptop] {
            clone.sh("git switch -q main && git pull -q").exits(0);
        }
        let target = self
            .rng
            .choice(["", "", "--target eu", "--target us"])
            .unwrap();
        let run = format!("run {target} --override rolled_back --message why");
        match self.rng.u8(..9) {
            0 => _ = server.run(&format!("rollback {target}")),
            1 => {
                server.write("../outage", "");
                server.run(&run);
                fs::remove_file(server.sibling("outage").dir).unwrap();
            }
            2 => {
                let mistake = server.json(&format!(
                    "receipt write {target} --exit-code {}",
                    self.rng.u8(..2)
                ));
                server.ok(&format!("receipt void {}", mistake["id"]));
            }
            3 => {
                change(&laptop, "page");
                during_outage(&self.hub, || laptop.run(&format!("{run} --offline")));
                laptop.git("push -q");
                laptop.ok("journal sync");
            }
            4 => _ = server.ok(self.rng.choice(["freeze --for 3h", "retry reset"]).unwrap()),
            _ => {
                change(&server, "page");
                server.git("push -q");
                server.run(&run);
            }
        }
    }

    fn views(&self) -> BTreeMap<&'static str, Value> {
        let server = self.clone_now("server");
        server.ok("journal sync");
        let views = [
            "watchdog check --dry-run",
            "status",
            "watchdog history",
            "live",
            "stats",
            "timeline",
            "retry status",
        ];
        views.map(|view| (view, server.json(view))).into()
    }
}

#[test]
fn on_random_histories_the_views_agree() {
    for seed in 0..4 {
        let mut history = History::new(seed);
        for step in 0..12 {
            history.step();
            if step % 3 != 2 {
                continue;
            }
            let views = history.views();
            let server = history.clone_now("server");
            let context = format!("seed {seed}, step {step}: {views:#?}");
            let check = &views["watchdog check --dry-run"]["checks"][0];
            assert_eq!(check, &views["status"]["checks"][0], "{context}");
            assert_eq!(views["live"], views["status"]["live"], "{context}");

            let slots = Vec::from_iter(
                views["watchdog history"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|it| it["outcome"].clone()),
            );
            assert!(
                views["status"]["channels"][0]["recentSlots"]
                    .as_array()
                    .unwrap()
                    .ends_with(&slots),
                "{context}"
            );
            let judged = views["watchdog history"]
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it["slot"] == check["slot"]);
            if let Some(slot) = judged {
                let is_missed = check["reasons"]
                    .as_array()
                    .unwrap()
                    .contains(&json!("missed"));
                let is_made_up_for = check["lastSuccessAt"].as_str() > slot["slot"].as_str();
                assert!(
                    is_missed == (slot["outcome"] == "missed") || is_made_up_for && !is_missed,
                    "{context}"
                );
            }

            let shipped = server.read("../shipped");
            for row in views["live"].as_array().unwrap() {
                let truth = shipped
                    .lines()
                    .filter_map(|line| line.strip_prefix(row["target"].as_str().unwrap()))
                    .next_back();
                assert_eq!(row["commit"].as_str(), truth.map(str::trim), "{context}");
            }
            let entries = views["timeline"].as_array().unwrap();
            let successes = Vec::from_iter(
                entries
                    .iter()
                    .filter(|it| it["kind"] == "deploy" || it["kind"] == "rollback"),
            );
            assert_eq!(views["stats"][0]["deploys"], successes.len(), "{context}");
            assert_eq!(
                successes.last().and_then(|it| it["commit"].as_str()),
                shipped.split_whitespace().last(),
                "{context}"
            );

            let last_deploy = successes
                .iter()
                .rfind(|it| it["kind"] == "deploy")
                .map(|it| &it["at"]);
            assert_eq!(
                last_deploy.unwrap_or(&Value::Null),
                &check["lastSuccessAt"],
                "{context}"
            );
            if let Some(at) = check["lastSuccessAt"].as_str() {
                let seconds = chrono::DateTime::parse_from_rfc3339(at)
                    .unwrap()
                    .timestamp();
                server.run("metrics").says(&format!(
                    "last_success_timestamp_seconds{{channel=\"site\"}} {seconds}"
                ));
            }
        }
    }
}

#[test]
fn renaming_a_channel_changes_no_answer() {
    for seed in 10..13 {
        let mut history = History::new(seed);
        (0..10).for_each(|_| history.step());
        let server = history.clone_now("server");
        server.git("switch -q main");
        server.run("watchdog check");
        let before = format!("{:#?}", history.views());
        server.write(
            "kittyclaw.toml",
            NOTING.replace("channel.site]", "channel.shop]\nwas = 'site'"),
        );
        let after = format!("{:#?}", history.views());
        for (before, after) in before.lines().zip(after.lines()) {
            assert_eq!(before, after.replace("shop", "site"), "seed {seed}");
        }
    }
}

#[test]
fn retry_status_predicts_run() {
    for seed in 20..23 {
        let mut history = History::new(seed);
        for step in 0..10 {
            history.step();
            history.hours += 1;
            let server = history.clone_now("server");
            let rows = server.json("retry status");
            let row = rows
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it["target"].is_null() || it["target"] == "eu")
                .unwrap();
            let command = if row["target"].is_null() {
                "run"
            } else {
                "run --target eu"
            };
            let answer = server.json(command);
            assert_eq!(
                row["refused"], answer["refused"],
                "seed {seed}, step {step}: {rows:#}"
            );
            assert_eq!(
                row["state"] == "ready",
                answer["status"] == "success",
                "seed {seed}, step {step}: {rows:#}"
            );
        }
    }
}
