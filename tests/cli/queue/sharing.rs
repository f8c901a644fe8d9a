//! What a posting job shares with other clones and other git commands, what it costs, and what it leaves behind.

use serde_json::json;

use crate::queue::keeping::kept;
use crate::queue::pushing::{POST, day, hub, hub_with, posted, stock};
use crate::support::queue::text;
use crate::support::{Repo, race};

/// A clone of `hub` that is one commit behind it, at the first slot.
fn behind(hub: &Repo, flags: &str) -> Repo {
    let runner = hub.clone_to("runner", flags);
    let laptop = hub.clone_to("laptop", "");
    laptop.write("notes/new.txt", "Owls nap");
    laptop.commit("Note");
    laptop.git("push -q");
    day(&runner, 1, "09:01")
}

#[test]
fn next_keeps_its_row_from_other_clones_for_the_timeout() {
    let hub = hub("timeout = '10m'", 1);
    let [one, other] = ["one", "other"].map(|name| hub.clone_to(name, ""));
    day(&one, 1, "09:01").ok("queue next");
    day(&other, 1, "09:02").run("queue next").exits(1);
    day(&other, 1, "09:02").run("queue send").exits(1);
    day(&one, 1, "09:03").ok("queue next");
    day(&other, 1, "09:12").run("queue next").exits(1);
    day(&other, 1, "09:13").ok("queue next").says("p1");
}

#[test]
fn racing_clones_are_each_offered_a_row_of_their_own() {
    let hub = hub("", 9);
    let clones = (0..7).map(|number| day(&hub.clone_to(&format!("clone{number}"), ""), 9, "09:01"));
    let ran = race(Vec::from_iter(
        clones.map(|clone| clone.command("queue next --json")),
    ));
    let mut ids = Vec::from_iter(
        ran.into_iter()
            .map(|ran| ran.exits(0).json()["id"].to_string()),
    );
    ids.sort();
    ids.dedup();
    assert_eq!(ids.len(), 7);
}

#[test]
fn the_job_touches_no_tracking_ref_and_no_fetch_head() {
    let hub = hub("", 2);
    let runner = behind(&hub, "");
    let tracked = runner.git("rev-parse origin/main");
    runner.ok("queue send --push");
    assert_eq!(runner.git("rev-parse HEAD"), hub.git("rev-parse main"));
    assert_eq!(runner.git("rev-parse origin/main"), tracked);
    assert!(!runner.has(".git/FETCH_HEAD"));
    runner.git("fsck --full");
}

#[test]
fn two_queues_that_share_a_slot_and_a_clone_both_post() {
    let second = format!("[queue.toots]\npath = 'toots.jsonl'\nslots = '09:00'\n{POST}");
    let rows = stock(1);
    let source = kept(
        "q.jsonl",
        &format!("slots = '09:00'\n{POST}\n{second}"),
        &[("q.jsonl", &rows), ("toots.jsonl", &rows)],
    );
    let hub = source.clone_to("hub.git", "--bare");
    let runner = behind(&hub, "");
    runner.script("../slow", "sleep 0.3; exec \"$@\"");
    runner.git(&format!(
        "config --global uploadpack.packObjectsHook {}",
        hub.sibling("slow").dir.display()
    ));
    race(
        ["posts", "toots"].map(|name| runner.command(&format!("queue send --push --queue {name}"))),
    );
    assert_eq!(posted(&hub, ""), [text(1), text(1)]);
}

#[test]
fn the_pre_push_hook_still_runs() {
    let runner = behind(&hub("", 1), "");
    runner.script(".git/hooks/pre-push", "echo 'not today' >&2; exit 1");
    runner
        .run("queue send --push")
        .exits(3)
        .says("not today")
        .never_says("nothing was sent");
}

#[test]
fn the_commit_is_signed_if_git_is_set_to_sign() {
    let hub = hub("", 1);
    let runner = behind(&hub, "");
    runner.script(
        "../sign",
        "cat > /dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo made-up signature",
    );
    runner.git("config gpg.program ../sign");
    runner.git("config commit.gpgSign yes");
    runner.ok("queue send --push");
    assert!(
        hub.git("cat-file commit main")
            .contains("gpgsig made-up signature")
    );
}

#[test]
fn a_failed_fetch_gives_its_cause_and_not_its_progress() {
    let hub = hub("", 1);
    let runner = behind(&hub, "");
    runner.script(
        "../broken",
        "\"$@\" > /dev/null; echo 'the disk is on fire' >&2; exit 1",
    );
    runner.git(&format!(
        "config --global uploadpack.packObjectsHook {}",
        hub.sibling("broken").dir.display()
    ));
    runner
        .run("queue send --push")
        .exits(3)
        .says("the disk is on fire")
        .never_says(" objects:");
}

#[test]
fn a_job_that_reached_one_network_says_which_got_nothing() {
    let hub = hub("targets = ['sky', 'toot']", 1);
    let runner = behind(&hub, "");
    hub.script("hooks/pre-receive", "test ! -e ../posted");
    runner
        .run("queue send --push")
        .exits(3)
        .says("sent p1 to sky")
        .says("nothing was sent to toot")
        .never_says("nothing was sent:");
}

#[test]
#[ignore = "needs root; tests/interop.sh runs it"]
fn in_another_users_clone_a_job_leaves_nothing_that_is_roots() {
    let hub = hub("", 2);
    let runner = behind(&hub, "");
    runner.git("config --global safe.directory '*'");
    runner.sh("chmod 755 .. && chown -R 65534:65534 .").exits(0);
    runner.ok("queue send --push");
    assert_eq!(runner.sh("find . -user root").stdout, "");
    assert_eq!(runner.git("rev-parse HEAD"), hub.git("rev-parse main"));
}

#[test]
fn a_post_to_three_networks_takes_nine_connections() {
    let hub = hub("targets = ['a', 'b', 'c']", 2);
    let runner = behind(&hub, "");
    for (key, program) in [
        ("uploadpack", "upload-pack"),
        ("receivepack", "receive-pack"),
    ] {
        let log = hub.sibling("connections").dir;
        runner.script(
            &format!("../{key}"),
            &format!("echo >> '{}'; exec git {program} \"$@\"", log.display()),
        );
        runner.git(&format!(
            "config remote.origin.{key} {}",
            hub.sibling(key).dir.display()
        ));
    }
    runner.ok("queue send --push").says("sent p1 to c");
    assert_eq!(runner.read("../connections").len(), 9);
}

#[test]
fn a_sparse_checkout_downloads_no_file_outside_it() {
    for depth in ["", "--depth 1"] {
        let hub = hub("", 2);
        hub.git("config uploadpack.allowFilter true");
        let author = hub.clone_to("author", "");
        author.write("video/a.bin", "A long film");
        author.commit("Film");
        author.git("push -q");
        let runner = behind(&hub, &format!("--sparse --filter=blob:none {depth}"));
        runner.ok("queue send --push").says("sent p1");
        assert_eq!(runner.git("rev-parse HEAD"), hub.git("rev-parse main"));
        let objects = runner.git("rev-list --objects --missing=print HEAD");
        for path in ["video/a.bin", "notes/new.txt"] {
            let blob = hub.git(&format!("rev-parse main:{path}"));
            assert!(
                objects.contains(&format!("?{blob}")),
                "{path} was downloaded"
            );
        }
    }
}

#[test]
#[ignore = "takes most of a minute; tests/interop.sh runs it"]
fn a_queue_just_under_its_limit_of_rows_is_sent_within_a_gigabyte() {
    let row = |number| {
        format!(
            "{}\n",
            json!({ "id": number, "plannedFor": "2026-09-01", "text": format!("Post {number}") })
        )
    };
    let hub = hub_with(
        &format!("targets = ['sky']\n{POST}"),
        &String::from_iter((0..499_999).map(row)),
    );
    let runner = day(&hub.clone_to("runner", ""), 1, "09:01");
    runner
        .sh("ulimit -v 1000000; kittyclaw queue send --push")
        .exits(0)
        .says("sent 0 to sky");
}

#[test]
fn the_locks_of_killed_jobs_do_not_pile_up() {
    let repo = kept(
        "q.jsonl",
        "command = ['sh', '-c', 'kill -9 $PPID']",
        &[("q.jsonl", &stock(3))],
    );
    let locks = || repo.sh("ls .git/kittyclaw | grep -c send-").stdout;
    for number in 1..=3 {
        day(&repo, number, "09:01").run("queue send");
        assert_eq!(locks(), "1\n");
    }
    day(&repo, 4, "09:01").run("queue send").exits(1);
    assert_eq!(locks(), "0\n");
    day(&repo, 4, "09:02")
        .run("queue lag")
        .says("may have posted (and 2 other rows)");
}

#[test]
fn a_merge_sweeps_up_after_merges_that_were_killed() {
    let repo = kept("q.jsonl", POST, &[("q.jsonl", &stock(2))]);
    repo.ok("hook install");
    let runner = repo.worktree("runner");
    day(&runner, 1, "09:01").ok("queue send");
    runner.commit("Post");
    repo.write("q.jsonl", stock(2).replace(&text(2), "Owls nap"));
    repo.commit("Edit");
    for litter in [
        ".merge_file_aB3dE9",
        "..merge_file_aB3dE9.kittyclaw-tmp-x1Y2z3",
    ] {
        repo.write(litter, "");
    }
    repo.write(".merge_file_notes.txt", "Mine");
    repo.git("merge --no-edit runner");
    assert_eq!(repo.git("status --porcelain"), "?? .merge_file_notes.txt");
}
