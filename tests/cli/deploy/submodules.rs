//! Submodules go with the commit that a run deploys, and lose nobody's files on the way.

use crate::deploy::releases::{change, committed, refuses, served, version};
use crate::support::Repo;

/// A live release with a submodule `lib`, whose `app` says `old` and which tracks `.env`. The site is `lib/app` and
/// `lib/plugin/app`.
fn with_library() -> Repo {
    let repo = committed(
        "[channel.site]\ncommand = ['sh', '-c', 'echo $(cat lib/app lib/plugin/app) >>$HOME/shipped']",
    );
    let library = repo.init("library", "");
    library.write(".env", "template");
    version(&library, "old");
    repo.git(&format!("submodule -q add {} lib", library.dir.display()));
    repo.commit("Add the library");
    repo.ok("run");
    repo
}

/// Commits what `script` does inside the submodule, and deploys that.
fn update_library(repo: &Repo, script: &str) {
    repo.sh(&format!(
        "cd lib && {script} && git add -A && git commit -qm Update"
    ))
    .exits(0);
    repo.commit("Update the library");
    repo.ok("run");
}

#[test]
fn an_ignored_or_untracked_file_in_a_submodule_is_in_the_way() {
    for ignored in [".env", "other"] {
        let repo = with_library();
        update_library(
            &repo,
            &format!("git rm -q .env && echo {ignored} >.gitignore"),
        );
        repo.write("lib/.env", "mine");
        refuses(&repo, "rollback", "dirty");
        assert_eq!(repo.read("lib/.env"), "mine");
    }
}

#[test]
fn a_rollback_takes_a_new_nested_submodule_away_and_it_comes_back() {
    let repo = with_library();
    let plugin = repo.init("plugin", "");
    version(&plugin, "bug");
    update_library(
        &repo,
        &format!("git submodule -q add {} plugin", plugin.dir.display()),
    );
    repo.ok("rollback");
    assert_eq!(served(&repo), "old");
    repo.ok("run --override rolled_back --message sound");
    assert_eq!(served(&repo), "old bug");
}

/// A worktree that has been switched back by hand after a rollback, and whose HEAD names the library `new`.
fn switched_back() -> Repo {
    let repo = with_library();
    repo.sh("cd lib && echo new >app && git commit -qam New")
        .exits(0);
    repo.commit("Update the library");
    change(&repo, "bug");
    repo.sh("kittyclaw run && kittyclaw rollback && git switch -q - && git revert --no-edit HEAD")
        .exits(0);
    repo
}

#[test]
fn after_a_switch_back_by_hand_a_run_deploys_the_submodule_that_head_names() {
    let repo = switched_back();
    repo.ok("run --if-changed");
    assert_eq!(served(&repo), "new");
    assert_eq!(repo.json("live")[0]["dirty"], false);
}

#[test]
fn a_submodule_that_someone_has_edited_since_is_left_alone() {
    let repo = switched_back();
    repo.write("lib/app", "mine");
    repo.ok("run");
    assert_eq!(served(&repo), "mine");
    assert_eq!(repo.json("live")[0]["dirty"], true);
}

#[test]
fn a_release_that_turned_a_folder_into_a_submodule_can_be_rolled_back() {
    let repo = committed("[channel.site]\ncommand = ['sh', '-c', 'cat lib/app >>$HOME/shipped']");
    repo.write("lib/app", "vendored\n");
    repo.commit("Vendor the library");
    repo.ok("run");
    let library = repo.init("library", "");
    version(&library, "bug");
    repo.git("rm -rq lib");
    repo.git(&format!("submodule -q add {} lib", library.dir.display()));
    repo.commit("Use a submodule");
    repo.ok("run");
    repo.write("lib/upload", "mine");
    repo.run("rollback").exits(75).says("lib/upload");
    repo.sh("rm lib/upload && kittyclaw rollback").exits(0);
    assert_eq!(served(&repo), "vendored");
}

#[test]
fn a_pull_overwrites_no_ignored_file_in_a_submodule() {
    let author = with_library();
    let server = author.clone_to("server", "--recurse-submodules");
    server
        .sh("echo conf >>.git/modules/lib/info/exclude; echo mine >lib/conf")
        .exits(0);
    change(&author.sibling("library"), "conf");
    author.git("-C lib pull -q");
    author.commit("Update the library");
    server
        .run("run --pull")
        .exits(126)
        .says("lib/conf is in the way");
    assert_eq!(server.read("lib/conf"), "mine\n");
}
