//! The shapes that a repository comes in.

use serde_json::json;

use crate::support::queue::{CONFIG, MORNING, STOCK, alternating, rows};
use crate::support::{JOURNAL, Repo, assert_has, column};

fn journal_path(repo: &Repo) -> String {
    repo.ok("journal path").stdout.trim_end().into()
}

/// Receipts, history and the gate all work here.
fn plays_the_main_job(repo: &Repo) {
    let repo = repo.at(MORNING);
    repo.ok("hook install");
    repo.write("kittyclaw.toml", CONFIG);
    repo.stock(&alternating("2026-09-03T06", 28));
    repo.git("add -A");
    repo.git("commit -qm Stock");
    let head = repo.git("rev-parse HEAD");
    assert_has(
        &repo.json("receipt write --commit main"),
        json!({ "commit": head, "branch": "main" }),
    );
    assert_has(
        &repo.json("queue history")[0],
        json!({ "commit": head, "lagHours": 75.7 }),
    );
    repo.stock(&rows("2026-09-07T06", "tt"));
    repo.try_git("commit -qam Break")
        .exits(1)
        .says("alternation");
    repo.commit("Break");
    repo.run("queue check --rev HEAD").exits(2);
}

#[test]
fn the_path_is_the_same_from_every_worktree_and_subdirectory() {
    let repo = Repo::new();
    let expected = repo.dir.join(JOURNAL).display().to_string();
    repo.worktree("linked").write("a/b/file", "");
    std::os::unix::fs::symlink(&repo.dir, repo.sibling("alias").dir).unwrap();
    for place in ["repo", "repo/.git/objects", "linked", "linked/a/b", "alias"] {
        assert_eq!(journal_path(&repo.sibling(place)), expected, "{place}");
    }
    assert_eq!(
        repo.sibling("").json("journal path -C linked/a")["path"],
        expected
    );
}

#[test]
fn git_dir_and_git_common_dir_are_honoured() {
    let repo = Repo::new();
    let other = repo.init("other", "");
    repo.worktree("linked");
    let expected = repo.dir.join(JOURNAL).display().to_string();
    assert_eq!(
        journal_path(&other.with("GIT_DIR", "../repo/.git")),
        expected
    );
    assert_eq!(
        journal_path(
            &repo
                .sibling("")
                .with("GIT_DIR", "repo/.git/worktrees/linked")
        ),
        expected
    );
    assert_eq!(
        journal_path(&other.with("GIT_COMMON_DIR", repo.dir.join(".git").to_str().unwrap())),
        expected
    );
}

#[test]
fn a_bare_repository_and_its_worktrees_share_a_journal() {
    let bare = Repo::stocked(&alternating("2026-09-07T06", 4)).clone_to("bare.git", "--bare");
    assert_eq!(
        journal_path(&bare),
        bare.dir
            .join("kittyclaw/journal.jsonl")
            .display()
            .to_string()
    );
    assert!(bare.json("receipt write").get("worktree").is_none());
    bare.ok("watchdog check");
    bare.ok("queue check --rev HEAD");
    assert_eq!(bare.json("queue history")[0]["pending"], 4);
    bare.run("queue lag").exits(3).says("bare repository");
    let linked = bare.worktree("linked");
    assert_eq!(linked.json("receipt list").as_array().unwrap().len(), 1);
    assert_eq!(
        column(&linked.json("watchdog check")["checks"], "subject"),
        json!(["channel/deploy", "queue/posts"])
    );
}

#[test]
fn a_submodule_has_its_own_journal_config_and_hooks() {
    let outer = Repo::configured("nonsense = 1");
    outer.init("library", "").commit("Start");
    outer.git("submodule add -q ../library inner");
    let inner = outer.sibling("repo/inner");
    assert_eq!(
        journal_path(&inner),
        outer
            .dir
            .join(".git/modules/inner/kittyclaw/journal.jsonl")
            .display()
            .to_string()
    );
    plays_the_main_job(&inner);
    inner.write("kittyclaw.toml", "[channel.only]");
    assert_eq!(
        inner.worktree("linked").json("receipt write")["channel"],
        "only"
    );
}

#[test]
fn no_commit_and_no_index_are_ordinary() {
    let repo = Repo::nowhere().init("repo", "");
    assert!(repo.json("receipt write").get("commit").is_none());
    repo.ok("queue check --staged").says_nothing();
    assert_eq!(repo.json("queue history"), json!([]));
    plays_the_main_job(&repo);
}

#[test]
fn sha256_repositories_work() {
    plays_the_main_job(&Repo::nowhere().init("repo", "--object-format=sha256"));
}

#[test]
#[ignore = "needs git 2.45"]
fn reftable_repositories_work() {
    let repo = Repo::nowhere().init("repo", "--ref-format=reftable");
    plays_the_main_job(&repo);
    assert_eq!(
        repo.worktree("linked").json("receipt write")["branch"],
        "linked"
    );
}

fn three_days() -> Repo {
    let repo = Repo::configured(CONFIG);
    for day in 1..=3 {
        repo.stock(&alternating("2026-09-07T06", day));
        repo.at(&format!("2026-09-0{day}T12:00:00+09:00"))
            .commit("Stock");
    }
    repo.at("2026-09-03T13:00:00+09:00")
}

#[test]
fn a_shallow_clone_leaves_out_its_boundary_and_says_so() {
    let origin = three_days();
    let two = origin
        .clone_to("two", "--depth 2")
        .run("queue history --json")
        .exits(1)
        .says("git fetch --unshallow")
        .json();
    assert_eq!(column(&two, "pending"), json!([3]));
    origin.commit("Unrelated");
    let one = origin.clone_to("one", "--depth 1");
    assert_eq!(one.run("queue history --json").exits(1).json(), json!([]));
    one.run("queue check --rev HEAD").exits(3).says("shallow");
}

#[test]
fn a_partial_clone_fetches_the_objects_that_it_lacks() {
    let origin = three_days();
    origin.git("config uploadpack.allowFilter true");
    for (name, filter) in [("blobless", "blob:none"), ("treeless", "tree:0")] {
        let clone = origin.clone_to(name, &format!("--filter={filter}"));
        assert!(
            clone
                .git("rev-list --objects --missing=print HEAD")
                .contains('?')
        );
        assert_eq!(
            column(&clone.json("queue history"), "pending"),
            json!([1, 2, 3])
        );
    }
}

#[test]
fn replaced_commits_win_over_the_commit_graph() {
    let repo = three_days();
    repo.git("commit-graph write --reachable");
    repo.git("replace --graft HEAD HEAD~2");
    let listed = json!(
        repo.git(&format!("log --reverse --format=%H -- {STOCK}"))
            .lines()
            .collect::<Vec<_>>()
    );
    assert_eq!(listed.as_array().unwrap().len(), 2);
    assert_eq!(
        column(&repo.json("queue history --every-commit"), "commit"),
        listed
    );
}

#[test]
fn a_queue_outside_a_sparse_index_is_still_judged() {
    let repo = Repo::stocked(&rows("2026-09-07T06", "tmt"));
    repo.ok("hook install");
    repo.git("checkout -qb side");
    repo.stock(&rows("2026-09-07T06", "tt"));
    repo.commit("Break");
    repo.git("checkout -q main");
    repo.git("sparse-checkout set --sparse-index elsewhere");
    repo.git("read-tree -m -u side");
    repo.git("sparse-checkout reapply");
    assert_eq!(repo.git("ls-files --sparse"), "content/\nkittyclaw.toml");
    repo.run("queue check --staged")
        .exits(2)
        .says("alternation");
}

#[test]
fn created_files_follow_shared_repository() {
    for (setting, folder, file) in [
        ("group", 0o2770, 0o660),
        ("0640", 0o2750, 0o640),
        ("false", 0o700, 0o600),
    ] {
        let repo = Repo::new();
        repo.git(&format!("config core.sharedRepository {setting}"));
        repo.sh("umask 077; kittyclaw receipt write").exits(0);
        assert_eq!(
            [".git/kittyclaw", JOURNAL, &format!("{JOURNAL}.lock")].map(|path| repo.mode(path)),
            [folder, file, file]
        );
    }
}

#[test]
#[ignore = "only root can give a repository away"]
fn another_users_repository_is_refused_as_git_refuses_it() {
    let repo = Repo::new();
    repo.sh("chown -R 4242:4242 .").exits(0);
    repo.run("receipt write").exits(3).says("safe.directory");
    repo.sibling("")
        .run("watchdog check --fleet .")
        .exits(3)
        .says("unknown");
    assert!(!repo.has(".git/kittyclaw"));
    repo.git(&format!(
        "config --global safe.directory {}",
        repo.dir.display()
    ));
    repo.run("watchdog check").exits(2);
    assert_eq!(repo.sh("find .git/kittyclaw ! -user 4242").stdout, "");
}
