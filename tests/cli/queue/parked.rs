//! A queue in a worktree that a run has parked at an old commit.

use serde_json::json;

use crate::queue::pushing::{POST, day, hub_with, posted, stock};
use crate::support::queue::text;
use crate::support::{Repo, column};

/// A remote, and a clone of it that is parked at a commit which still has `p1`. The branch has dropped that row.
fn parked() -> (Repo, Repo) {
    let hub = hub_with(&format!("{POST}\n[channel.site]\ncommand = ['true']"), "");
    let server = day(&hub.clone_to("server", ""), 3, "09:01");
    server.write("q.jsonl", stock(3));
    let old = server.commit("Stock");
    server.ok("queue drop p1");
    server.commit("Drop");
    server.git("push -q");
    server.ok(&format!("run --channel site --commit {old}"));
    assert_eq!(server.read("q.jsonl"), stock(3));
    (hub, server)
}

#[test]
fn the_queue_is_read_from_the_branch_that_was_left() {
    let (_, server) = parked();
    assert_eq!(
        column(&server.json("queue project"), "id"),
        json!(["p2", "p3"])
    );
    assert_eq!(server.json("status")["queues"][0]["pending"], 2);
    assert_eq!(
        server
            .json("queue history --every-commit")
            .as_array()
            .unwrap()
            .last()
            .unwrap()["subject"],
        "Drop"
    );
}

#[test]
fn nothing_is_sent_or_planned_from_the_old_files() {
    let (hub, server) = parked();
    for command in ["send", "next", "realign", "add --text Owls"] {
        server
            .run(&format!("queue {command}"))
            .exits(2)
            .says("parked")
            .says("kittyclaw queue send --push");
    }
    assert!(posted(&hub, "").is_empty());
}

#[test]
fn done_records_the_post_and_leaves_the_old_files_alone() {
    let (_, server) = parked();
    server.ok("queue done p2").says("stays in the file");
    assert_eq!(server.git("status --porcelain"), "");
    assert_eq!(column(&server.json("queue project"), "id"), json!(["p3"]));
}

#[test]
fn the_job_sends_and_moves_the_branch_but_not_the_worktree() {
    let (hub, server) = parked();
    let head = server.git("rev-parse HEAD");
    server.ok("queue send --push");
    assert_eq!(posted(&hub, ""), [text(2)]);
    assert_eq!(server.git("rev-parse main"), hub.git("rev-parse main"));
    assert_eq!(server.git("rev-parse HEAD"), head);
    server.run("status").says("parked");
}
