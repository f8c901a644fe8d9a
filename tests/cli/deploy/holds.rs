//! What was rolled back stays out until it is mended.

use serde_json::json;

use crate::deploy::releases::{SERVE, change, committed, refuses, served, shipped, version};
use crate::support::Repo;

/// A repository on `main` whose release of `bug` has been rolled back, and that release's commit.
fn rolled_back(keys: &str) -> (Repo, String) {
    let repo = committed(&format!("[channel.site]\n{keys}{SERVE}"));
    version(&repo, "good");
    repo.ok("run");
    let bad = version(&repo, "bug");
    repo.ok("run");
    repo.ok("rollback");
    repo.git("switch -q main");
    (repo, bad)
}

#[test]
fn an_unrelated_merge_is_refused_whoever_asks_and_the_hint_gives_both_ways() {
    let (repo, bad) = rolled_back("");
    change(&repo, "docs");
    for command in [
        "run",
        "run --if-changed",
        "run --run ci-9",
        "run --commit main",
    ] {
        refuses(&repo, command, "rolled_back");
    }
    repo.run("run")
        .says(&format!("git revert {bad:.10}"))
        .says(&format!("Fixes: {bad:.10}"));
    assert_eq!(served(&repo), "good");
}

#[test]
fn each_way_of_mending_ships_unattended() {
    for (mend, result) in [
        ("git revert --no-edit $BAD", "good"),
        ("echo good >app && git commit -qam 'Put it back'", "good"),
        (
            "echo mended >app && git commit -qam Mend --trailer \"Fixes: $(git rev-parse --short $BAD)\"",
            "mended",
        ),
    ] {
        let (repo, bad) = rolled_back("");
        change(&repo, "docs");
        repo.with("BAD", &bad).sh(mend).exits(0);
        repo.ok("run --if-changed");
        assert_eq!(shipped(&repo)[3..], [result], "{mend}");
        assert_eq!(repo.json("live")[0]["rolledBack"], json!(null));
    }
}

#[test]
fn what_only_looks_like_a_mend_is_refused() {
    for attempt in [
        "echo other >app && git commit -qam 'Try something'",
        "git commit -q --allow-empty -m Mend --trailer \"Fixes: $BAD\"",
        "echo >notes && git add notes && git commit -qm Mend --trailer \"Fixes: $BAD\"",
        "git revert --no-edit $BAD && git revert --no-edit HEAD",
        "git switch -qc copy $BAD~ && echo >notes && git add notes && git commit -qm Notes && git cherry-pick $BAD",
    ] {
        let (repo, bad) = rolled_back("paths = 'app'\n");
        repo.with("BAD", &bad).sh(attempt).exits(0);
        refuses(&repo, "run", "rolled_back");
    }
}

#[test]
fn a_hotfix_from_the_good_commit_ships_and_does_not_end_the_hold() {
    let (repo, bad) = rolled_back("");
    repo.git("switch -qc hot main~");
    change(&repo, "hotfix");
    repo.ok("run --if-changed");
    repo.sh("git switch -q main && git merge -q --no-edit hot")
        .exits(0);
    refuses(&repo, "run", "rolled_back");
    assert_eq!(repo.json("live")[0]["rolledBack"], bad);
}

#[test]
fn a_rollback_of_the_canary_keeps_the_change_from_the_rest_and_each_target_ends_its_own_hold() {
    let repo = committed(&format!(
        "[channel.site]\ntargets = ['canary', 'rest']\n{SERVE}"
    ));
    version(&repo, "good");
    repo.ok("run");
    version(&repo, "suspect");
    repo.ok("run --target canary");
    repo.ok("rollback").says("(canary)");
    refuses(&repo, "run --target rest", "rolled_back");
    repo.ok("run --target canary --override rolled_back --message 'it was sound'");
    repo.ok("run --target canary");
    refuses(&repo, "run --target rest", "rolled_back");
}

#[test]
fn a_return_that_is_recorded_by_hand_holds_too() {
    let repo = committed(&format!("[channel.site]\n{SERVE}"));
    for text in ["good", "bug"] {
        version(&repo, text);
        repo.ok("run");
    }
    repo.ok("receipt write --commit HEAD~")
        .says("counts as rolled back");
    change(&repo, "docs");
    refuses(&repo, "run", "rolled_back");
}

/// The journal was written by commit d532021, in a repository that is built as this one is.
#[test]
fn a_rollback_that_an_earlier_release_stored_still_holds() {
    let repo = committed(&format!("[channel.site]\n{SERVE}"));
    version(&repo, "good");
    let bad = version(&repo, "bug");
    repo.write(
        crate::support::JOURNAL,
        include_str!("../../fixtures/rollback-format-3.jsonl"),
    );
    assert_eq!(repo.json("live")[0]["rolledBack"], bad);
    change(&repo, "docs");
    refuses(&repo, "run", "rolled_back");
    repo.git(&format!("revert --no-edit {bad}"));
    repo.ok("run --if-changed");
    assert_eq!(shipped(&repo), ["good"]);
}

/// Deploys the commit that `bug` makes beside a file `page`, rolls it back, and runs `attempt` on the branch.
fn after_rollback(bug: &str, attempt: &str) -> Repo {
    let repo = committed("[channel.site]\ncommand = ['true']");
    repo.sh(
        "seq 20 40 >page && git add page && git commit -qm Page && git tag good && kittyclaw run",
    )
    .exits(0);
    repo.sh(bug).exits(0);
    let bad = repo.commit("Bug");
    repo.sh("kittyclaw run && kittyclaw rollback && git switch -q main")
        .exits(0);
    repo.with("BAD", &bad).sh(attempt).exits(0);
    repo
}

#[track_caller]
fn stays_out(bug: &str, attempt: &str) {
    refuses(&after_rollback(bug, attempt), "run", "rolled_back");
}

const SQUASH: &str =
    "git switch -qc other good && git merge --squash main && git commit -qm Squash";

#[test]
fn moving_a_bad_file_does_not_mend_it() {
    let moved = "git mv promo banner && git commit -qm Move";
    stays_out("seq 9 >promo", moved);
    stays_out(
        "seq 9 >promo",
        &format!("{moved} && seq 100 200 >>banner && git commit -qam Grow"),
    );
}

#[test]
fn a_copy_of_a_bad_edit_is_found_under_the_files_other_name() {
    stays_out(
        "echo bug >>page",
        "git reset -q --hard good && git mv page moved && git commit -qm Move && git cherry-pick $BAD",
    );
    stays_out(
        "git mv page moved && git commit -qm Move && echo bug >>moved",
        "git switch -qc other good && git cherry-pick $BAD",
    );
}

#[test]
fn a_copy_of_a_bad_move_is_found_beside_another_edit() {
    stays_out(
        "git mv page moved && echo bug >>moved",
        "git switch -qc other good && sed -i 1d page && git commit -qam Edit && git cherry-pick $BAD",
    );
}

#[test]
fn a_squash_carries_a_bad_change_that_later_commits_of_its_branch_built_on() {
    stays_out(
        "seq 9 >promo",
        &format!("echo 10 >>promo && git commit -qam More && {SQUASH}"),
    );
    stays_out(
        "seq 9 >promo",
        &format!("git mv promo banner && git commit -qm Move && {SQUASH}"),
    );
    stays_out(
        "sed -i s/25/bug/ page",
        &format!("sed -i s/26/next/ page && git commit -qam Next && {SQUASH}"),
    );
}

#[test]
fn a_squash_carries_a_bad_deletion_beside_a_later_edit() {
    stays_out(
        "sed -i /25/d page",
        &format!("sed -i s/26/next/ page && git commit -qam Next && {SQUASH}"),
    );
}

#[test]
fn a_hotfix_may_reword_the_line_that_a_bad_commit_deleted() {
    for edit in ["s/25/new/", "s/25/25 times/; /26/d"] {
        let hotfix =
            format!("git switch -qc hotfix good && sed -i '{edit}' page && git commit -qam Reword");
        after_rollback("sed -i /25/d page", &hotfix).ok("run");
    }
}

#[test]
fn a_revert_counts_although_a_second_version_shares_its_lines() {
    for second in [
        "sed -i '/25/a guard\\nbug' page",
        "sed -i 's/25/new/; /35/a bug' page",
    ] {
        let attempt = format!("git revert --no-edit $BAD && {second} && git commit -qam Again");
        after_rollback("sed -i '/25/a bug' page", &attempt).ok("run");
    }
}

#[test]
fn a_file_that_says_the_same_does_not_pass_for_one_that_never_shipped() {
    let repo = committed("[channel.site]\ncommand = ['true']");
    repo.sh("git branch release && seq 9 >eu").exits(0);
    let eu = repo.commit("Headers for eu");
    repo.write("us", repo.read("eu"));
    repo.commit("Headers for us");
    repo.sh(
        "git switch -q release && git cherry-pick -x main && kittyclaw run && git switch -q main",
    )
    .exits(0);
    repo.run(&format!("live --contains {eu}")).says("not live");

    repo.sh("kittyclaw run && kittyclaw rollback && git switch -q main")
        .exits(0);
    refuses(&repo, "run", "rolled_back");
    repo.git("switch -q release");
    change(&repo, "hotfix");
    repo.ok("run");
}

#[test]
fn voiding_the_bad_releases_receipt_does_not_end_its_hold() {
    let repo = committed(&format!("[channel.site]\n{SERVE}"));
    version(&repo, "good");
    repo.ok("run");
    version(&repo, "bug");
    let receipt = repo.json("receipt write");
    repo.ok("rollback");
    repo.ok(&format!("receipt void {}", receipt["id"]));
    refuses(&repo, "run --if-changed", "rolled_back");
}

#[test]
fn a_reverted_file_that_came_back_is_not_mended_by_a_move_or_another_line() {
    let again = "git revert --no-edit $BAD && git cherry-pick $BAD";
    stays_out(
        "seq 9 >promo",
        &format!("{again} && git mv promo banner && git commit -qm Move"),
    );
    stays_out(
        "seq 9 >promo",
        &format!("{again} && echo 10 >>promo && git commit -qam More"),
    );
}

#[test]
fn a_mend_that_has_been_undone_in_any_way_is_none() {
    let revert = "git revert --no-edit $BAD";
    let fix = "echo mended >app && git commit -qam Mend --trailer \"Fixes: $BAD\"";
    for (mend, undo) in [
        (revert, "git cherry-pick $BAD"),
        (
            revert,
            "echo bug >app && git commit -qam 'Reverts team/site#12'",
        ),
        (
            fix,
            "echo bug >app && git commit -qam 'Reverts team/site#12'",
        ),
    ] {
        let (repo, bad) = rolled_back("");
        repo.with("BAD", &bad)
            .sh(&format!("{mend} && {undo}"))
            .exits(0);
        refuses(&repo, "run", "rolled_back");
    }
}

#[test]
fn when_a_fix_is_rolled_back_and_reverted_the_first_hold_stands_again() {
    let (repo, bad) = rolled_back("");
    repo.sh(&format!(
        "echo worse >app && git commit -qam Mend --trailer 'Fixes: {bad}' && kittyclaw run"
    ))
    .exits(0);
    repo.sh("kittyclaw rollback && git switch -q main && git revert --no-edit HEAD")
        .exits(0);
    refuses(&repo, "run", "rolled_back");
    repo.git(&format!("revert --no-edit {bad}"));
    repo.ok("run --if-changed");
    assert_eq!(served(&repo), "good");
}
