//! A command always runs in the same folder, so a run of another commit switches the worktree.

use serde_json::json;

use crate::deploy::releases::{SERVE, at, change, committed, refuses, served, shipped, version};
use crate::support::Repo;

/// A repository that has deployed `good`, and then `bad`.
fn good_then_bad(keys: &str) -> Repo {
    let repo = committed(&format!("[channel.site]\n{SERVE}{keys}"));
    for text in ["good", "bad"] {
        version(&repo, text);
        repo.ok("run --channel site");
    }
    repo
}

/// A server that has deployed `good` from its checkout, and the clone that pushes to its remote.
fn server_and_author() -> (Repo, Repo) {
    let hub = committed(&format!("[channel.site]\n{SERVE}")).clone_to("hub.git", "--bare");
    let [server, author] = ["server", "author"].map(|name| hub.clone_to(name, ""));
    version(&author, "good");
    author.git("push -q");
    server.ok("run --pull");
    (server, author)
}

#[test]
fn a_script_that_goes_to_the_checkout_gets_the_good_files_and_the_worktree_stays() {
    let repo = good_then_bad("");
    let bad = repo.git("rev-parse HEAD");
    let script = format!(
        "cd {}; echo $(cat app) $KITTYCLAW_ROLLBACK $KITTYCLAW_PREVIOUS_COMMIT",
        repo.dir.display()
    );
    let ran = repo
        .ok(&format!("rollback -- sh -c '{script}'"))
        .says("run --pull")
        .says("git switch -");
    assert_eq!(ran.stdout, format!("good 1 {bad}\n"));
    assert_eq!(repo.read("app"), "good\n");
    repo.run("status").says("this worktree is parked");
    repo.git("switch -q -");
    assert_eq!(repo.git("branch --show-current"), "main");
    assert_eq!(repo.json("status")["parkedAt"], json!(null));
}

#[test]
fn switch_back_is_for_a_deploy_that_only_uploads() {
    let repo = good_then_bad("switch_back = true\n");
    repo.ok("rollback").never_says("parked");
    assert_eq!(served(&repo), "good");
    assert_eq!(repo.git("branch --show-current"), "main");
}

#[test]
fn while_parked_the_config_is_that_of_the_branch() {
    let repo = good_then_bad("");
    repo.write(
        "kittyclaw.toml",
        repo.read("kittyclaw.toml") + "[channel.backup]\nkind = 'job'\ncommand = ['cat', 'app']",
    );
    repo.commit("Back up");
    repo.ok("rollback --channel site");
    assert_eq!(repo.ok("run --channel backup").stdout, "good\n");
}

#[test]
fn a_plain_run_comes_back_only_if_it_is_admitted() {
    let repo = good_then_bad("");
    repo.ok("rollback");
    refuses(&repo, "run", "rolled_back");
    assert_eq!(repo.read("app"), "good\n");
    repo.ok("run --override rolled_back --message 'it was sound'");
    assert_eq!(repo.git("branch --show-current"), "main");
    assert_eq!(served(&repo), "bad");
}

#[test]
fn no_other_channel_brings_back_what_the_parking_channel_holds() {
    let repo = good_then_bad("[channel.docs]\ncommand = ['true']");
    repo.ok("rollback --channel site");
    refuses(&repo, "run --channel docs", "rolled_back");
    assert_eq!(repo.read("app"), "good\n");
}

#[test]
fn with_pull_a_refused_commit_never_reaches_the_disk_and_its_revert_ships() {
    let (server, author) = server_and_author();
    let bad = version(&author, "bad");
    author.git("push -q");
    server.ok("run --pull");
    server
        .ok("rollback")
        .says("`kittyclaw run --pull --channel site`");
    change(&author, "docs");
    author.git("push -q");
    refuses(&server, "run --pull --if-changed", "rolled_back");
    assert_eq!(server.read("app"), "good\n");
    author
        .sh(&format!("git revert --no-edit {bad} && git push -q"))
        .exits(0);
    server.ok("run --pull --if-changed");
    assert_eq!(server.git("rev-parse main"), author.git("rev-parse main"));
    assert_eq!(server.git("branch --show-current"), "main");
    assert_eq!(shipped(&server), ["good", "bad", "good", "good"]);
}

#[test]
fn pull_goes_by_the_new_config_and_fast_forwards_when_there_is_nothing_to_do() {
    let (server, author) = server_and_author();
    author.write(
        "kittyclaw.toml",
        author.read("kittyclaw.toml") + "paths = 'app'",
    );
    let tip = author.commit("Narrow the paths");
    author.git("push -q");
    server
        .ok("run --pull --if-changed")
        .says("no change to deploy");
    assert_eq!(server.git("rev-parse HEAD"), tip);
}

#[test]
fn nothing_of_anyones_is_discarded() {
    for (setup, file) in [
        ("echo mine >app", "app"),
        ("echo mine >gone", "gone"),
        ("echo gone >.git/info/exclude; echo mine >gone", "gone"),
    ] {
        let repo = committed(&format!("[channel.site]\n{SERVE}"));
        change(&repo, "gone");
        version(&repo, "good");
        repo.ok("run");
        repo.git("rm -q gone");
        let bad = version(&repo, "bad");
        repo.ok("run");
        repo.sh(setup).exits(0);
        repo.run("rollback --override dirty --message why")
            .exits(75)
            .says("dirty")
            .says(file);
        assert_eq!(repo.read(file), "mine\n");
        assert_eq!(repo.git("rev-parse HEAD"), bad);
    }
}

#[test]
fn what_a_build_left_is_no_edit_and_is_stashed() {
    let repo = committed(
        "[channel.site]\nrequire_clean = true\ncommand = ['sh', '-c', 'cat app >>built']",
    );
    change(&repo, "built");
    for text in ["good", "bad"] {
        repo.write("app", text);
        repo.sh("git add app && git commit -qm Change").exits(0);
        assert_eq!(repo.json("run")["dirty"], json!(null));
    }
    repo.ok("rollback").says("stashed");
    assert!(repo.git("show stash:built").ends_with("goodbad"));
}

#[test]
fn a_deploy_and_a_switch_keep_each_other_out_but_a_job_holds_up_nothing() {
    let repo = good_then_bad("[channel.docs]\n[channel.backup]\nkind = 'job'");
    // Without its environment, the inner command is a stranger to the run.
    let beside = |outer: &str, inner: &str| {
        repo.run(&format!("{outer} -- sh -c 'env -i PATH=$PATH HOME=$HOME KITTYCLAW_NOW=$KITTYCLAW_NOW kittyclaw {inner}'"))
    };
    beside("run --channel docs", "rollback --channel site").says("refused (running)");
    repo.ok("retry reset --channel docs");
    beside(
        "run --channel site --commit HEAD",
        "run --channel docs -- true",
    )
    .says("refused (running)");
    repo.git("switch -q main");
    beside("run --channel backup", "rollback --channel site").exits(0);
    assert_eq!(served(&repo), "good");
}

#[test]
fn a_bare_repository_is_told_to_make_a_worktree() {
    let bare = good_then_bad("").clone_to("bare.git", "--bare");
    bare.run("run --commit HEAD")
        .exits(3)
        .says("git worktree add");
}

/// Adds a submodule `lib` whose file `app` says `text`, and returns its own repository.
fn add_submodule(repo: &Repo, text: &str) -> Repo {
    let library = repo.init("library", "");
    version(&library, text);
    repo.git(&format!("submodule -q add {} lib", library.dir.display()));
    repo.commit("Add the library");
    library
}

#[test]
fn a_rollback_takes_a_new_submodule_away_and_it_comes_back_with_its_commit() {
    let repo = committed(
        "[channel.site]\ncommand = ['sh', '-c', 'cat lib/app >>$HOME/shipped || echo none >>$HOME/shipped']",
    );
    repo.ok("run");
    add_submodule(&repo, "library");
    repo.ok("run");
    repo.write("lib/notes", "mine");
    repo.ok("rollback");
    repo.git("switch -q -");
    repo.ok("run --override rolled_back --message 'it was sound'");
    assert_eq!(shipped(&repo), ["none", "library", "none", "library"]);
    assert_eq!(repo.read("lib/notes"), "mine");
}

#[test]
fn bringing_one_submodule_back_leaves_the_work_in_another() {
    let repo = committed("[channel.site]\ncommand = ['sh', '-c', 'cat lib/app >>$HOME/shipped']");
    let library = add_submodule(&repo, "library");
    repo.ok("run");
    repo.git(&format!("submodule -q add {} extra", library.dir.display()));
    repo.commit("Add another");
    repo.sh("kittyclaw run && kittyclaw rollback && git switch -q -")
        .exits(0);
    repo.sh("cd lib && git switch -q --detach && echo mine >app && git commit -qam Mine")
        .exits(0);
    repo.ok("run --override rolled_back --message 'it was sound'");
    assert_eq!(served(&repo), "mine");
    assert_eq!(repo.read("extra/app"), "library\n");
}

#[test]
fn a_switch_that_git_refuses_leaves_the_submodules_in_place() {
    let repo = committed("[channel.site]\ncommand = ['true']");
    repo.ok("run");
    add_submodule(&repo, "library");
    repo.ok("run");
    repo.write(".git/index.lock", "");
    repo.run("rollback")
        .exits(126)
        .never_says("another command");
    assert_eq!(repo.read("lib/app"), "library\n");
}

#[test]
fn no_hint_switches_to_a_branch_that_another_worktree_is_on() {
    let repo = good_then_bad("");
    repo.sh("kittyclaw rollback && git worktree add -q ../fix main")
        .exits(0);
    repo.run("run")
        .exits(75)
        .says("the worktree that is on main")
        .never_says("git switch");
    repo.run("status")
        .says("go to the worktree")
        .never_says("git switch");
}

#[test]
fn a_pull_whose_submodule_failed_is_finished_by_the_next_run() {
    let author = committed("[channel.site]\ncommand = ['sh', '-c', 'cat lib/app >>$HOME/shipped']");
    let library = add_submodule(&author, "v1");
    let server = author.clone_to("server", "--recurse-submodules");
    server.ok("run --pull");
    version(&library, "v2");
    author
        .sh("git -C lib pull -q && git commit -qam Bump && mv ../library ../away")
        .exits(0);
    server.run("run --pull --if-changed").exits(126);
    at(&server, "13:00")
        .run("run --pull --if-changed")
        .exits(126);
    author.sh("mv ../away ../library").exits(0);
    assert_eq!(
        at(&server, "14:00").json("run --pull --if-changed")["dirty"],
        json!(null)
    );
    assert_eq!(shipped(&server), ["v1", "v2"]);
}

#[test]
fn no_other_channel_undoes_a_rollback_whose_command_failed() {
    let repo = good_then_bad("[channel.docs]\ncommand = ['true']");
    repo.run("rollback --channel site -- false").exits(1);
    refuses(&repo, "run --channel docs", "rolled_back");
    assert_eq!(repo.read("app"), "good\n");
}

#[test]
fn a_revert_ships_while_the_branch_is_checked_out_in_another_worktree() {
    let (server, author) = server_and_author();
    version(&author, "bad");
    author.git("push -q");
    server
        .sh("kittyclaw run --pull && kittyclaw rollback && git worktree add -q ../fix main")
        .exits(0);
    let fix = server.sibling("fix");
    fix.git("revert --no-edit HEAD");
    version(&fix, "better");
    fix.git("push -q");
    server.ok("run --pull --if-changed");
    assert_eq!(served(&server), "better");
}
