//! Which commit a run deploys: live work never leaves by accident, and a monorepo deploys in parts.

use serde_json::json;

use crate::support::{JOURNAL, Repo, column};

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

/// A channel's command, which notes what the file `app` holds where it runs.
pub const SERVE: &str = "command = ['sh', '-c', 'cat app >>$HOME/shipped']\n";

/// What the last deploy noted.
pub fn served(repo: &Repo) -> String {
    shipped(repo).pop().unwrap_or_default()
}

/// Commits `app` with this text.
pub fn version(repo: &Repo, text: &str) -> String {
    repo.write("app", format!("{text}\n"));
    repo.commit(&format!("Make it {text}"))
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

pub fn at(repo: &Repo, clock: &str) -> Repo {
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
fn a_run_is_refused_while_the_live_commit_cannot_be_had_and_a_person_may_override_that() {
    let hub = Repo::hub(&format!("sync = 'origin'\n[channel.site]\n{SHIP}"));
    let [laptop, server] = ["laptop", "server"].map(|name| hub.clone_to(name, ""));
    change(&laptop, "unpushed");
    laptop.ok("run");
    let later = change(&at(&server, "14:00"), "later");
    at(&server, "14:00")
        .run("run")
        .exits(75)
        .says("outdated")
        .says("push it from the clone that deployed it");
    at(&server, "14:00").ok("run --override outdated --message 'the laptop is lost'");
    assert_eq!(served(&hub), later);
}

/// A repository on `main` whose live commit is a hotfix of two commits, on the branch `hot`.
fn hotfixed(keys: &str) -> Repo {
    let repo = committed(&format!("[channel.site]\n{keys}{SHIP}"));
    change(&repo, "web/page");
    repo.git("switch -qc hot");
    change(&repo, "web/fix");
    change(&repo, "web/fix");
    repo.ok("run");
    repo.git("switch -q main");
    change(&repo, "web/feature");
    repo
}

#[test]
fn a_live_hotfix_stays_until_the_branch_has_it_in_any_way() {
    for way in [
        "git merge -q --no-edit hot",
        "git cherry-pick main..hot",
        "git merge -q --squash hot && git commit -qm Squash",
        "git merge -q --squash hot && git commit -qm Squash && echo other >web/fix && git commit -qam Rewrite",
        "git merge -q --no-edit -s ours hot",
    ] {
        let repo = hotfixed("");
        let hotfix = repo.git("rev-parse hot");
        repo.run("run --if-changed")
            .exits(75)
            .says("outdated")
            .says(&format!("git merge {hotfix:.10}"));
        assert_eq!(served(&repo), hotfix);
        repo.sh(way).exits(0);
        repo.ok("run --if-changed");
        assert_eq!(served(&repo), repo.git("rev-parse HEAD"), "{way}");
    }
}

#[test]
fn half_of_a_hotfix_is_not_enough() {
    let repo = hotfixed("");
    repo.git("cherry-pick hot~");
    repo.run("run").exits(75).says("would undo 1 commit");
}

#[test]
fn work_outside_the_paths_need_not_be_kept() {
    let repo = hotfixed("paths = ['web/feature', 'web/page']\n");
    repo.ok("run");
    assert_eq!(served(&repo), repo.git("rev-parse HEAD"));
}

#[test]
fn an_amend_or_a_rebase_of_the_live_commit_is_no_accident() {
    for rewrite in [
        "echo better >web/fix && git commit -qa --amend --no-edit",
        "git rebase -q main --exec 'echo more >>web/more; git add -A; git commit -q --amend --no-edit'",
    ] {
        let repo = hotfixed("");
        repo.git("switch -q hot");
        repo.sh(rewrite).exits(0);
        refuses(
            &repo.clone_to("other", "").with(
                "KITTYCLAW_JOURNAL",
                repo.dir.join(JOURNAL).to_str().unwrap(),
            ),
            "run",
            "outdated",
        );
        repo.ok("run");
    }
}

#[test]
fn a_commit_that_the_command_made_need_never_be_pushed() {
    let repo = committed("");
    repo.ok("run -- sh -c 'echo 1 >stamp && git add stamp && git commit -qm Stamp'");
    repo.git("reset -q --hard HEAD~");
    change(&repo, "next");
    repo.ok("run -- true");
}

#[test]
fn work_that_leaves_is_named_in_the_timeline() {
    for command in ["receipt write", "run --override outdated --message why"] {
        let repo = hotfixed("");
        repo.ok(command);
        let entries = repo.json("timeline");
        let removed = &entries.as_array().unwrap().last().unwrap()["removed"];
        assert_eq!(removed.as_array().unwrap().len(), 2, "{entries:#}");
        repo.ok("timeline").says(&format!(
            "- {:.10} Change web/fix",
            repo.git("rev-parse hot")
        ));
    }
}

#[test]
fn on_a_preview_any_commit_may_replace_any_other() {
    let repo = hotfixed("kind = 'preview'\nmax_behind = '1h'\n");
    at(&repo, "20:00").ok("watchdog check");
    repo.ok("run");
    repo.ok("rollback");
    repo.ok("run");
    assert_eq!(served(&repo), repo.git("rev-parse main"));
}

#[test]
fn with_sync_branches_goes_by_the_remote_as_it_is_now() {
    let hub = Repo::hub(&format!(
        "sync = 'origin'\n[channel.site]\nbranches = ['main']\n{SHIP}"
    ));
    let author = hub.clone_to("author", "");
    change(&author, "withdrawn");
    author.git("push -q");
    let server = hub.clone_to("server", "");
    author.git("push -qf origin HEAD~:main");
    refuses(&server, "run", "wrong_branch");
}

#[test]
fn paths_are_read_as_the_filters_of_ci_are_and_an_idle_entry_is_named() {
    let repo = committed(&format!(
        "[channel.web]\npaths = ['web/**/*.{{js,css}}', '!web/test/**', 'wbe/']\n{SHIP}"
    ));
    change(&repo, "web/lib/util.js");
    change(&repo, "web/test/util.js");
    repo.ok("run")
        .says("\"wbe/\", in `paths` of web, matches no file");
    repo.run("doctor")
        .says("\"wbe/\", in `paths` of web, matches no file");
    for (path, deploys) in [
        ("web/app.js", 2),
        ("web/notes.md", 2),
        ("web/test/app.js", 2),
        ("web/a/b.css", 3),
    ] {
        change(&repo, path);
        repo.ok("run --if-changed");
        assert_eq!(shipped(&repo).len(), deploys, "{path}");
    }
}

#[test]
fn branches_wants_a_commit_that_the_remote_has() {
    let hub = Repo::hub(&format!(
        "sync = 'origin'\n[channel.site]\nbranches = ['main']\n{SHIP}"
    ));
    let clone = hub.clone_to("clone", "");
    let pipeline = hub.clone_to("pipeline", "--depth 1");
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
    let start = repo.git("rev-parse HEAD");
    let live = || repo.json("live")[0]["commit"].clone();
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
        .says("matches no file")
        .says("success");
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
fn a_hotfix_is_followed_through_a_move_of_its_file() {
    let narrow = "git mv www web && sed -i s/www/web/ kittyclaw.toml";
    for (fix, on_main) in [
        ("git rm -q www/page", "git mv www/page www/moved"),
        ("echo fix >>www/page", "git mv www/page www/moved"),
        ("echo fix >>www/page", narrow),
    ] {
        let repo = committed(&format!("[channel.site]\npaths = 'www'\n{SHIP}"));
        change(&repo, "www/index");
        repo.sh("seq 20 >www/page && git add www && git commit -qm Page && git switch -qc hot")
            .exits(0);
        repo.sh(&format!("{fix} && git commit -qam Fix && kittyclaw run"))
            .exits(0);
        repo.sh(&format!(
            "git switch -q main && {on_main} && git commit -qam Move"
        ))
        .exits(0);
        refuses(&repo, "run --if-changed", "outdated");
        if repo.try_git("merge --squash hot").code == 0 {
            repo.commit("Squash");
            repo.ok("run --if-changed");
        }
    }
}

#[test]
fn a_copy_of_a_live_move_has_it_even_beside_another_edit() {
    let repo = committed(&format!("[channel.site]\n{SHIP}"));
    repo.sh("seq 20 >page && git add page && git commit -qm Page && git switch -qc hotfix")
        .exits(0);
    repo.sh("git mv page moved && git commit -qm Move && kittyclaw run")
        .exits(0);
    repo.sh("git switch -q main && echo more >>page && git commit -qam Edit")
        .exits(0);
    refuses(&repo, "run", "outdated");
    repo.git("cherry-pick hotfix");
    repo.ok("run");
    assert_eq!(shipped(&repo).len(), 2);
}

#[test]
fn an_edit_to_a_moved_post_is_an_edit() {
    let repo = committed(
        "[channel.site]\nrequire_clean = true\ncommand = ['true']\n[queue.notes]\npath = 'notes'\nmove_to = 'done'",
    );
    change(&repo, "done/a.md");
    repo.write("done/a.md", "Owls nap");
    repo.run("run --channel site").exits(75).says("done/a.md");
}
