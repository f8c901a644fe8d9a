//! Which commit a run deploys: never an older one by accident, promotion, and monorepos.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Repo, assert_has, column};

/// A channel's command, which notes the commit that is checked out where it runs.
pub const SHIP: &str = "command = ['sh', '-c', 'git rev-parse HEAD >>$HOME/shipped']\n";

pub fn shipped(repo: &Repo) -> Vec<String> {
    repo.sibling("")
        .read("shipped")
        .lines()
        .map(String::from)
        .collect()
}

/// Commits a new line in a file.
pub fn change(repo: &Repo, path: &str) -> String {
    repo.write(path, repo.read(path) + path + "\n");
    repo.commit(&format!("Change {path}"))
}

/// A repository whose config is committed.
pub fn committed(config: &str) -> Repo {
    let repo = Repo::configured(config);
    repo.commit("Configure");
    repo
}

#[track_caller]
pub fn refuses(repo: &Repo, command: &str, refusal: &str) {
    let said = repo
        .run(&format!("--json {command}"))
        .exits(75)
        .never_says("override")
        .json();
    assert_eq!(said["refused"], refusal, "{said}");
}

fn at(repo: &Repo, clock: &str) -> Repo {
    repo.at(&format!("2026-08-30T{clock}:00Z"))
}

#[test]
fn a_stale_clone_of_any_depth_is_refused_and_keeps_its_refs_and_boundary() {
    let hub = Repo::hub(&format!("sync = 'origin'\n[channel.site]\n{SHIP}"));
    let stale = ["", "--depth 1", "--depth 1 --filter blob:none"]
        .into_iter()
        .zip(0..);
    hub.git("config uploadpack.allowFilter true");
    let stale = Vec::from_iter(stale.map(|(flags, n)| hub.clone_to(&format!("stale{n}"), flags)));
    let author = hub.clone_to("author", "");
    author
        .sh("for n in $(seq 120); do git commit -q --allow-empty -m $n; done")
        .exits(0);
    let fix = change(&author, "fix");
    author.git("push -q");
    author.ok("run");
    for clone in stale {
        let own = || (clone.git("for-each-ref"), clone.read(".git/shallow"));
        let before = own();
        clone
            .run("run")
            .exits(75)
            .says("outdated")
            .says("121 commits")
            .says("Change fix")
            .never_says("times");
        assert_eq!(own(), before);
        clone.git("fsck --no-dangling");
        clone.git("pull -q");
        clone.ok("run");
    }
    assert!(shipped(&hub).iter().all(|commit| *commit == fix));
}

#[test]
fn without_the_commit_the_times_decide_and_it_says_so() {
    let hub = Repo::hub(&format!("sync = 'origin'\n[channel.site]\n{SHIP}"));
    let [laptop, server] = ["laptop", "server"].map(|name| hub.clone_to(name, ""));
    change(&at(&laptop, "13:00"), "unpushed");
    at(&laptop, "13:00").ok("run");
    at(&server, "14:00")
        .run("run")
        .exits(75)
        .says("outdated")
        .says("goes by the commits' times");
    change(&at(&server, "14:00"), "later");
    at(&server, "14:00").ok("run").says("taken to be newer");
}

#[test]
fn a_diverged_commit_runs_and_an_old_one_is_recorded_each_with_a_warning() {
    let repo = committed(&format!("[channel.site]\n{SHIP}"));
    change(&repo, "feature");
    repo.ok("run");
    repo.git("checkout -qb hot HEAD~");
    change(&repo, "hotfix");
    repo.ok("run").says("diverged").says("Change feature");
    repo.ok("receipt write --commit HEAD~")
        .says("is older than")
        .says("Change hotfix");
    refuses(&repo, "run", "rolled_back");
}

#[test]
fn branches_wants_a_commit_that_the_remote_has() {
    let hub = Repo::hub(&format!(
        "sync = 'origin'\n[channel.site]\nbranches = ['main']\n{SHIP}"
    ));
    let (clone, pipeline) = (
        hub.clone_to("clone", ""),
        hub.clone_to("pipeline", "--depth 1"),
    );
    change(&clone, "unreviewed");
    refuses(&clone, "run", "wrong_branch");
    refuses(&clone, "run --commit HEAD", "wrong_branch");
    clone
        .sh("git init -q --bare ../fork && git remote add fork ../fork && git push -q fork main")
        .exits(0);
    refuses(&clone, "run", "wrong_branch");
    clone.git("push -q");
    pipeline.sh("git checkout -q --detach && git branch -D main && git update-ref -d refs/remotes/origin/main").exits(0);
    pipeline.ok("run");
    clone.ok("run");
}

#[test]
fn only_the_commands_own_move_of_head_changes_what_was_deployed() {
    let repo = committed("");
    let (start, live) = (repo.git("rev-parse HEAD"), || {
        repo.json("live")[0]["commit"].clone()
    });
    let stranger = "env -u GIT_REFLOG_ACTION git commit -q --allow-empty -m Other";
    repo.ok(&format!(
        "run -- sh -c '{stranger}; kittyclaw receipt write'"
    ));
    assert_eq!(live(), start);
    repo.ok(&format!("run -- sh -c 'git checkout -qb side && git checkout -q - && git commit -q --allow-empty -m Own; {stranger}'"));
    assert_eq!(
        (live(), repo.git("branch --show-current")),
        (json!(repo.git("rev-parse HEAD~")), "main".into())
    );
}

#[test]
fn a_deploy_of_edited_files_says_so_everywhere() {
    let repo = committed("");
    change(&repo, "page");
    for (edit, command) in [
        ("echo >>page", "run -- true"),
        ("git add page", "receipt write"),
    ] {
        repo.sh(edit).exits(0);
        let id = repo.json(command)["id"].clone();
        assert_eq!(repo.json("live")[0]["dirty"], true);
        for view in ["live", "report -o -", &format!("receipt show {id}")] {
            repo.run(view).says("dirty");
        }
    }
    let commit = repo.commit("Edit");
    repo.write("untracked", "");
    repo.ok("receipt write");
    assert_eq!(repo.json("live")[0]["dirty"], false);
    repo.ok("receipt list").says(&commit[..10]);
}

#[test]
fn a_named_commit_runs_in_a_worktree_that_does_not_pile_up() {
    let repo = committed("");
    let old = change(&repo, "lock");
    change(&repo, "lock");
    repo.write(".env", "secret\n");
    repo.write("kittyclaw.toml", "[channel.site]\ntargets = ['en', 'fr']\nretry.rerun_unknown = true\n\
        deps = { check = 'files', files = 'lock', restore = ['cp', 'lock', 'installed'] }\n\
        command = ['sh', '-c', 'cat installed $KITTYCLAW_ROOT/.env; echo $KITTYCLAW_TARGETS; kittyclaw -q receipt write']");
    let before = repo.git("status --short");
    repo.run("run --commit HEAD~ -- sh -c 'kill -9 $PPID'");
    assert_eq!(repo.git("worktree list").lines().count(), 2);
    assert_eq!(
        repo.ok("run --wait 30s --commit HEAD~ --message 'a trial'")
            .stdout,
        "lock\nsecret\nen fr\n"
    );
    assert_has(
        repo.records().last().unwrap(),
        json!({ "commit": old, "message": "a trial" }),
    );
    assert_eq!(
        (
            repo.git("status --short"),
            repo.git("worktree list").lines().count()
        ),
        (before, 1)
    );
}

#[test]
fn a_commit_is_promoted_only_after_it_has_soaked_upstream() {
    let repo = committed(&format!(
        "[channel.staging]\n{SHIP}[channel.prod]\nrequires = 'staging'\nsoak = '1h'\nmax_behind = '2h'\n{SHIP}"
    ));
    repo.run("run --channel prod --from staging")
        .exits(3)
        .says("no commit is known");
    let good = change(&repo, "good");
    refuses(&repo, "run --channel prod", "not_promoted");
    repo.ok("run --channel staging");
    at(&repo, "12:59")
        .run("run --channel prod")
        .exits(75)
        .says("for 59m, and needs 1h");
    change(&repo, "bad");
    at(&repo, "13:59").ok("watchdog check");
    at(&repo, "14:00")
        .run("status")
        .exits(2)
        .says("has waited 2h")
        .says("--from staging");
    at(&repo, "14:00").ok("run --channel prod --from staging");
    assert_eq!(shipped(&repo), [&*good; 2]);
    at(&repo, "14:00").ok("run --channel staging");
    at(&repo, "16:00").ok("rollback --channel staging");
    at(&repo, "17:00")
        .run("run --channel prod")
        .exits(75)
        .says("was rolled back on staging");
    at(&repo, "23:00").ok("watchdog check");
}

#[test]
fn a_commit_that_staging_had_long_ago_can_still_be_promoted() {
    let repo = committed(&format!(
        "[channel.staging]\n[channel.prod]\nrequires = 'staging'\n{SHIP}"
    ));
    repo.sh("for n in $(seq 20); do git commit -q --allow-empty -m $n; kittyclaw receipt write --channel staging; done").exits(0);
    refuses(&repo, "run --channel prod --commit HEAD~20", "not_promoted");
    repo.ok("run --channel prod --commit HEAD~19");
}

#[test]
fn if_changed_runs_each_channel_whose_paths_differ_upstream_first() {
    let channel = |name: &str, keys: &str| {
        format!("[channel.{name}]\n{keys}\ncommand = ['sh', '-c', 'echo $KITTYCLAW_CHANNEL']\n")
    };
    let api = "paths = ['api/', 'Cargo.lock']";
    let repo = committed(
        &(channel("api", &format!("{api}\nrequires = 'stage'"))
            + &channel("stage", api)
            + &channel("web", "paths = ['web', ':!*.md']")),
    );
    let ran = |command: &str| {
        repo.sibling("repo/api")
            .ok(command)
            .stdout
            .replace('\n', " ")
    };
    change(&repo, "api/main");
    change(&repo, "web/page");
    assert_eq!(ran("run --if-changed --channel stage"), "stage ");
    change(&repo, "README");
    assert_eq!(ran("run --if-changed"), "web api ");
    change(&repo, "web/notes.md");
    assert_eq!(ran("run --if-changed"), "");
    change(&repo, "Cargo.lock");
    assert_eq!(column(&repo.json("live"), "behind"), json!([1, 1, 0]));
    assert_eq!(ran("changes --channel web"), "no changes ");
    assert_eq!(ran("run --if-changed"), "stage api ");
    repo.git("revert --no-edit HEAD");
    assert_eq!(ran("run --if-changed"), "stage api ");

    repo.write("kittyclaw.toml", channel("web", "paths = 'wbe/'"));
    repo.ok("run --if-changed")
        .says("`paths` match no file")
        .says("success");
}

#[test]
fn a_change_that_waits_on_the_remotes_branch_is_an_alert() {
    let hub = Repo::hub(&format!(
        "sync = 'origin'\n[channel.api]\nmax_behind = '2h'\npaths = 'api'\n{SHIP}"
    ));
    let author = hub.clone_to("author", "");
    change(&author, "api/main");
    author.git("push -q");
    author.ok("run");
    let watchers = [("full", ""), ("shallow", "--depth 1"), ("bare", "--bare")]
        .map(|(name, flags)| hub.clone_to(name, flags));
    author.git("checkout -qb topic");
    change(&author, "api/old-work");
    author.git("checkout -q main");
    change(&author, "web");
    at(&author, "15:00").git("merge -q --no-ff topic -m 'Merge the work'");
    author.git("push -q");
    for watcher in &watchers {
        at(watcher, "16:59").ok("watchdog check");
    }
    for watcher in &watchers {
        at(watcher, "17:00")
            .run("watchdog check")
            .exits(2)
            .says("behind")
            .says("Merge the work on main has waited 2h");
    }
    author.run("doctor").never_says("nothing says when");
    at(&author, "17:10").ok("run");
    at(&watchers[1], "17:20")
        .ok("watchdog check")
        .says("resolved");
}

#[test]
fn a_cherry_pick_is_live_a_revert_is_not_and_lead_time_is_the_authors() {
    let repo = committed("");
    repo.ok("receipt write");
    change(&repo, "feature");
    let fix = change(&repo, "fix");
    repo.git("checkout -qb hot HEAD~2");
    at(&repo, "15:00").git(&format!("cherry-pick {fix}"));
    let repo = at(&repo, "15:00");
    repo.ok("receipt write");
    assert_eq!(repo.json("stats")[0]["medianLeadTimeSeconds"], 3.0 * 3600.0);
    repo.ok(&format!("live --contains {fix}"))
        .says("first shipped 2026-08-30 15:00");
    repo.git("checkout -q main");
    assert_eq!(
        column(&repo.json("changes"), "subject"),
        json!(["Change feature"])
    );
    for (code, word) in [(2, "reverted"), (0, "live")] {
        repo.git("revert --no-edit HEAD");
        repo.ok("receipt write");
        repo.run(&format!("live --contains {fix}"))
            .exits(code)
            .says(word);
    }
}

#[test]
fn the_revert_of_a_merge_reverts_what_it_brought() {
    let repo = committed("");
    repo.git("checkout -qb topic");
    let work = change(&repo, "work");
    repo.sh("git checkout -q main && git merge -q --no-ff topic && git revert --no-edit -m1 HEAD")
        .exits(0);
    repo.ok("receipt write");
    repo.run(&format!("live --contains {work}"))
        .exits(2)
        .says("reverted");
}

#[test]
fn max_behind_asks_the_remote_even_without_sync() {
    let origin = committed("[channel.site]\nmax_behind = '2h'");
    let server = origin.clone_to("server", "");
    server.ok("receipt write");
    change(&origin, "fix");
    at(&server, "14:00")
        .run("watchdog check")
        .exits(2)
        .says("Change fix");
}

#[test]
fn work_that_is_still_going_is_running() {
    let repo = committed("");
    let said = repo.ok("run -- kittyclaw live").stdout;
    assert!(
        said.contains("running") && !said.contains("failed"),
        "{said}"
    );
    repo.ok("receipt write --run long --status started");
    assert_has(
        &repo.json("live")[0],
        json!({ "running": true, "laterFailure": false }),
    );
    assert_has(
        &at(&repo, "13:01").json("live")[0],
        json!({ "running": false, "laterFailure": true }),
    );
}

#[test]
fn keys_that_cannot_work_are_config_errors() {
    for (keys, cause) in [
        ("requires = 'b'", "no such channel"),
        ("requires = 'b'\n[channel.b]\nrequires = 'a'", "leads back"),
        ("soak = '1h'", "needs `requires`"),
        ("kind = 'job'\npaths = 'x'", "ships no commit"),
        ("paths = '../x'", "start at the root"),
    ] {
        Repo::configured(&format!("[channel.a]\n{keys}"))
            .run("status")
            .exits(3)
            .says(cause);
    }
}

#[test]
fn on_random_histories_full_and_shallow_clones_agree_with_git() {
    for seed in 0..4 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let hub = Repo::hub(&format!(
            "sync = 'origin'\n[channel.site]\nretry.max_runs = 99\n{SHIP}"
        ));
        let (author, mut commits) = (hub.clone_to("author", ""), Vec::<String>::new());
        for n in 0..14 {
            let (file, other) = (
                format!("file{n}"),
                rng.choice(&commits).cloned().unwrap_or("HEAD".into()),
            );
            let attempt = match rng.u8(..6) {
                0 => format!("merge -q --no-edit {other}"),
                1 => format!("revert --no-edit {other}"),
                2 => format!("cherry-pick -x {other}"),
                3 => format!("checkout -q --detach {other}"),
                _ => "status".into(),
            };
            if n > 0 && author.try_git(&attempt).code != 0 {
                author.git("reset -q --hard");
            }
            commits.push(change(&author, &file));
            author.git(&format!("push -q origin HEAD:refs/heads/b{n}"));
        }

        let is_ancestor = |one: &str, other: &str| {
            author
                .try_git(&format!("merge-base --is-ancestor {one} {other}"))
                .code
                == 0
        };
        let (mut live, mut bad) = (None::<String>, BTreeSet::new());
        for step in 0..10 {
            let (n, depth) = (
                rng.usize(step..step + 5),
                rng.choice(["", "--depth 1"]).unwrap(),
            );
            let (clone, commit) = (
                hub.clone_to(&format!("clone{step}"), &format!("--branch b{n} {depth}")),
                &commits[n],
            );
            if let Some(live) = &live {
                let changes = clone.json("changes");
                for (kind, ends) in [("added", [live, commit]), ("removed", [commit, live])] {
                    let ours = changes
                        .as_array()
                        .unwrap()
                        .iter()
                        .filter(|one| one["change"] == kind);
                    let gits = author.git(&format!(
                        "rev-list --cherry-pick --right-only {}...{}",
                        ends[0], ends[1]
                    ));
                    assert_eq!(
                        BTreeSet::from_iter(ours.map(|one| one["commit"].as_str().unwrap())),
                        BTreeSet::from_iter(gits.lines()),
                        "seed {seed}"
                    );
                }
            }
            if let Value::String(previous) = &clone.json("live")[0]["previous"]
                && rng.u8(..4) == 0
            {
                assert!(!bad.contains(previous), "seed {seed}");
                clone.ok("rollback");
                bad.extend(live.replace(previous.clone()));
            } else if bad.contains(commit) {
                refuses(&clone, "run", "rolled_back");
            } else if live
                .as_ref()
                .is_some_and(|live| live != commit && is_ancestor(commit, live))
            {
                refuses(&clone, "run", "outdated");
            } else {
                clone.ok("run");
                live = Some(commit.clone());
            }
            assert_eq!(shipped(&hub).last(), live.as_ref(), "seed {seed}");
        }
    }
}

#[test]
fn the_first_deploy_after_a_rollback_says_that_it_is_taken_for_the_fix() {
    let repo = Repo::configured("[channel.site]\ncommand = ['true']");
    for file in ["good", "bad"] {
        change(&repo, file);
        repo.ok("run").never_says("its fix");
    }
    repo.ok("rollback");
    change(&repo, "other");
    repo.ok("run").says("is taken to be its fix");
}
