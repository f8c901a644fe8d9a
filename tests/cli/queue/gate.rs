use serde_json::{Value, json};

use crate::support::queue::{CONFIG, STOCK, lines, rows};
use crate::support::{Repo, assert_has, column};

const COMING: &str = "2026-09-06T23";

fn guarded(first: &str, kinds: &str) -> Repo {
    let repo = Repo::stocked(&rows(first, kinds));
    repo.ok("hook install");
    repo
}

fn without(rows: &[Value], ids: &[&str]) -> Vec<Value> {
    rows.iter()
        .filter(|row| !ids.contains(&row["id"].as_str().unwrap()))
        .cloned()
        .collect()
}

#[test]
fn every_way_to_commit_is_stopped_in_any_worktree() {
    let main = guarded(COMING, "tmt");
    for repo in [main.worktree("linked"), main] {
        let head = repo.git("rev-parse HEAD");
        repo.stock(&rows(COMING, "tmtt"));
        let below = repo.sibling(&format!(
            "{}/content",
            repo.dir.file_name().unwrap().display()
        ));
        repo.try_git("commit -am Break")
            .exits(1)
            .says("stock.jsonl:3  p3")
            .says("stock.jsonl:4  p4")
            .says("queue realign");
        repo.try_git(&format!("commit -m Break {STOCK}"))
            .exits(1)
            .says("two text-only posts");
        below
            .try_git("commit -m Break posts-drafts")
            .exits(1)
            .says("two text-only posts");
        repo.git("add -A");
        repo.try_git("commit -m Break")
            .exits(1)
            .says("two text-only posts");
        assert_eq!(repo.git("rev-parse HEAD"), head);
    }
}

#[test]
fn what_is_staged_is_judged_and_not_the_working_file() {
    let repo = guarded(COMING, "tmt");
    repo.stock(&rows(COMING, "tt"));
    repo.git("add -A");
    repo.stock(&rows(COMING, "tm"));
    repo.write("kittyclaw.toml", format!("{CONFIG}alternation = false"));
    repo.try_git("commit -qm Break").exits(1);
    repo.git(&format!("add {STOCK}"));
    repo.stock(&rows(COMING, "tt"));
    repo.try_git("commit -qm Mend").exits(0).says_nothing();
    repo.git("commit -qam 'Relax the rule'");
    assert!(!repo.has(".git/kittyclaw"));
}

#[test]
fn a_clean_merge_that_joins_two_text_only_posts_is_stopped() {
    let stock = rows(COMING, "tmmt");
    // Far apart in the file, so that git merges them without a conflict.
    let spread = |ids: &[&str]| {
        lines(&without(
            &[&stock[1], &stock[0], &stock[3], &stock[2]].map(Value::clone),
            ids,
        ))
    };
    let main = guarded(COMING, "");
    main.write(STOCK, spread(&[]));
    main.commit("Stock");
    let linked = main.worktree("linked");
    for (repo, id) in [(&main, "p2"), (&linked, "p3")] {
        repo.write(STOCK, spread(&[id]));
        repo.git("commit -qam Drop");
    }
    for (repo, other) in [(&main, "linked"), (&linked, "main")] {
        repo.try_git(&format!("merge --no-edit {other}"))
            .exits(1)
            .says("two text-only posts")
            .never_says("CONFLICT");
        repo.try_git("commit --no-edit")
            .exits(1)
            .says("two text-only posts");
        repo.git("merge --abort");
    }
}

#[test]
fn a_violation_that_either_parent_has_does_not_stop_a_merge() {
    let main = guarded(COMING, "mtmtm");
    let linked = main.worktree("linked");
    linked.stock(&rows(COMING, "mtmtmtt"));
    linked.commit("Slip past the hook");
    main.stock(&rows(COMING, "mtmtm")[1..]);
    main.git("commit -qam Drop");
    main.try_git("merge --no-edit linked")
        .exits(0)
        .says("warning (alternation)");
    main.ok("queue check --rev HEAD");
    main.run("queue check --rev HEAD --base HEAD^").exits(2);
}

#[test]
fn an_unmerged_queue_is_never_taken_for_ours() {
    let repo = guarded(COMING, "m");
    let linked = repo.worktree("linked");
    for (side, text) in [(&repo, "Gravel"), (&linked, "Pears")] {
        let mut stock = rows(COMING, "mt");
        stock[1]["text"] = text.into();
        side.stock(&stock);
        side.commit("Add");
    }
    repo.try_git("merge linked").exits(1);
    repo.run("queue check --staged")
        .exits(3)
        .says("unresolved merge conflict");
    repo.try_git("commit -am Merge")
        .exits(1)
        .says("a merge conflict marker");
}

#[test]
fn the_posting_jobs_commit_is_never_stopped() {
    let stock = rows("2026-09-06T01", "tmtmtmt");
    let repo = guarded("2026-09-06T01", "tmtmtmt");
    // The job writes the file in its own style, and takes a due row from between two text-only ones.
    repo.write(
        STOCK,
        lines(&without(&stock, &["p2"])).replace("\",\"", "\", \""),
    );
    repo.git("commit -qam Post");
    repo.ok("queue check --rev HEAD");
    repo.stock(&without(&stock, &["p2", "p6"]));
    repo.try_git("commit -qam 'Not due yet'").exits(1);
    repo.commit("Not due yet");
    repo.at("2026-12-01T00:00:00Z")
        .run("queue check --rev HEAD")
        .exits(2);

    repo.write(
        "kittyclaw.toml",
        format!("{CONFIG}posted = {{ sent = [true] }}"),
    );
    let mut flagged = without(&stock, &["p2", "p6"]);
    flagged[2]["sent"] = true.into();
    repo.stock(&flagged);
    repo.git("commit -qam Flag");
}

#[test]
fn an_untidy_queue_can_be_adopted_mended_and_moved() {
    let repo = guarded(COMING, "ttmtt");
    repo.write("README", "unrelated");
    repo.git("add -A");
    repo.try_git("commit -qm Unrelated").exits(0).says_nothing();
    repo.stock(&rows("2026-09-08T23", "mtmtt"));
    repo.try_git("commit -qam 'Mend one'")
        .exits(0)
        .says("warning (alternation)");
    repo.run("queue check").exits(2);
    repo.git(&format!("mv {STOCK} moved.jsonl"));
    repo.write("kittyclaw.toml", CONFIG.replace(STOCK, "moved.jsonl"));
    repo.git("commit -qam Move");
}

#[test]
fn all_findings_come_at_once_with_their_lines() {
    let mut stock = rows(COMING, "tmtmmmmmm");
    stock[1]["text"] = "{{headline}}".into();
    stock[3]["text"] = "今日は新しいリリースの内容を詳しく紹介します。".into();
    stock[4]["text"] = "今日は新しいリリースの内容を詳しく紹介します！".into();
    stock[5] = json!({ "id": "p1", "plannedFor": "2026-09-07T07:00", "text": "x".repeat(301), "image": "a.png" });
    stock[6] = json!({ "id": "p7", "text": "no label" });
    stock[7]["text"] = stock[0]["text"].clone();
    stock[7]["repost"] = true.into();
    let found = Repo::stocked(&stock)
        .run("queue check --json")
        .exits(2)
        .json()["violations"]
        .clone();
    let summary = |rule, lines, blocking| json!({ "queue": "posts", "rule": rule, "lines": lines, "blocking": blocking });
    let expected = [
        summary("same_slot", json!([6, 5]), false),
        summary("off_slot", json!([6]), false),
        summary("placeholder", json!([2]), false),
        summary("drift", json!([5]), false),
        summary("parse", json!([7]), true),
        summary("alternation", json!([1, 3]), true),
        summary("duplicate", json!([4, 5]), true),
        summary("duplicate_id", json!([1, 6]), true),
        summary("length", json!([6]), true),
    ];
    assert_eq!(column(&found, "rule"), column(&json!(expected), "rule"));
    expected
        .into_iter()
        .enumerate()
        .for_each(|(index, expected)| assert_has(&found[index], expected));
}

#[test]
fn media_that_is_null_false_blank_or_empty_is_none() {
    for (media, code) in [
        (json!(null), 2),
        (json!(false), 2),
        (json!(" "), 2),
        (json!([]), 2),
        (json!({}), 2),
        (json!([""]), 2),
        (json!({ "a": 1 }), 0),
    ] {
        let mut stock = rows(COMING, "tt");
        stock[1]["video"] = media;
        Repo::stocked(&stock).run("queue check").exits(code);
    }
}

#[test]
fn a_queue_behind_a_symbolic_link_is_judged() {
    let repo = guarded(COMING, "tm");
    repo.sh(&format!(
        "mv {STOCK} real.jsonl && ln -s ../../real.jsonl {STOCK}"
    ))
    .exits(0);
    repo.commit("Link");
    repo.stock(&rows(COMING, "tt"));
    repo.try_git("commit -qam Break")
        .exits(1)
        .says("two text-only posts");
}

#[test]
fn a_commit_that_breaks_the_config_is_stopped() {
    let repo = guarded(COMING, "tm");
    repo.write("kittyclaw.toml", "bogus = 1");
    repo.try_git("commit -qam Break")
        .exits(1)
        .says("the staged kittyclaw.toml:1");
}

#[test]
fn a_config_that_was_broken_before_stops_no_commit() {
    let repo = guarded(COMING, "tm");
    repo.write("kittyclaw.toml", "bogus = 1");
    repo.commit("Slip past the hook");
    repo.stock(&[]);
    repo.try_git("commit -qam Post")
        .exits(0)
        .says("the queue was not checked");
    repo.run("queue check --rev HEAD").exits(3);
}

#[test]
fn a_queue_that_has_gone_missing_is_not_passed_in_silence() {
    let repo = guarded(COMING, "tm");
    repo.git(&format!("mv {STOCK} elsewhere.jsonl"));
    repo.try_git("commit -qm Move")
        .exits(0)
        .says("nothing guards it");
    repo.run("queue check --rev HEAD --file typo.jsonl")
        .exits(3);
    repo.run("doctor").exits(2).says("there is no queue here");
}

#[test]
fn a_thousand_copies_of_one_text_are_each_reported_but_not_in_every_pair() {
    let mut stock = rows(COMING, &"m".repeat(1000));
    stock
        .iter_mut()
        .for_each(|row| row["text"] = "The same thing, again and again".into());
    let found = Repo::stocked(&stock)
        .run("queue check --json")
        .exits(2)
        .json()["violations"]
        .clone();
    let lines: std::collections::BTreeSet<_> = found
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|v| v["lines"].as_array().unwrap())
        .map(Value::as_u64)
        .collect();
    assert!(lines.len() == 1000 && found.as_array().unwrap().len() < 9000);
}

#[test]
fn a_queue_is_read_through_its_filter() {
    let repo = Repo::configured(crate::support::queue::CONFIG).at(crate::support::queue::MORNING);
    for way in ["clean", "smudge"] {
        repo.git(&format!(
            "config filter.secret.{way} 'tr a-zA-Z n-za-mN-ZA-M'"
        ));
    }
    repo.write(
        ".gitattributes",
        "*.jsonl filter=secret\n*.toml filter=secret\n",
    );
    repo.stock(&rows("2026-09-06T23", "tmt"));
    repo.commit("Stock");
    assert_eq!(
        repo.ok("-C content queue check --rev HEAD --json").json(),
        json!({ "violations": [] })
    );
    repo.ok("queue history").never_says("unreadable");
    repo.stock(&rows("2026-09-06T23", "tmtt"));
    repo.git("add -A");
    repo.run("queue check --staged")
        .exits(2)
        .says("two text-only posts");
}

#[test]
fn a_queue_that_is_still_encrypted_is_named_and_never_passes() {
    let repo = Repo::stocked(&[]);
    for version in ["\0GITCRYPT\0one", "\0GITCRYPT\0two"] {
        repo.write(crate::support::queue::STOCK, version);
        repo.commit("Encrypt");
    }
    repo.run("queue check --rev HEAD")
        .exits(3)
        .says("git-crypt unlock");
    repo.run("queue lag").exits(3).says("git-crypt unlock");
}

#[test]
fn without_its_base_the_whole_queue_is_judged() {
    let check = format!("queue check --rev HEAD --base {}", "1".repeat(40));
    let repo = Repo::stocked(&rows("2026-09-06T23", "tmt"));
    repo.ok(&check).says("the whole queue is judged");
    repo.stock(&rows("2026-09-06T23", "ttm"));
    repo.commit("Break");
    repo.commit("Leave it");
    repo.ok("queue check --rev HEAD");
    repo.run(&check).exits(2).says("two text-only posts");
}

#[test]
fn a_misspelled_base_is_an_error() {
    let repo = Repo::stocked(&rows(COMING, "tmt"));
    repo.run("queue check --rev HEAD --base mian").exits(3);
}

/// The remote of a queue whose first row is about to be sent. Its second row is all that parts two text-only posts.
fn hub_before_a_send() -> Repo {
    let repo = Repo::stocked(&rows("2026-09-06T08", "tmtm"));
    repo.write("kittyclaw.toml", format!("sync = 'origin'\n{CONFIG}"));
    repo.commit("Share");
    repo.clone_to("hub.git", "--bare").with_journal()
}

#[test]
fn a_row_that_any_clone_has_sent_is_passed_over() {
    let hub = hub_before_a_send();
    let owner = hub.clone_to("owner", "");
    owner.stock(&without(&rows("2026-09-06T08", "tmtm"), &["p2"]));
    owner.git("add -A");
    owner.run("queue check --staged").exits(2);
    hub.clone_to("runner", "").ok("queue done p1");
    owner.ok("queue check --staged");
}

/// Under the pre-commit framework, with a broken rule that is committed already.
fn under_pre_commit() -> Repo {
    let repo = Repo::stocked(&rows(COMING, "tm"));
    repo.stock(&rows(COMING, "tmtt"));
    repo.commit("Break");
    repo.commit("Leave it");
    repo.with("PRE_COMMIT", "1")
}

#[test]
fn pre_commit_judges_the_range_that_it_is_run_on() {
    let repo = under_pre_commit().with("PRE_COMMIT_TO_REF", "HEAD");
    repo.with("PRE_COMMIT_FROM_REF", "HEAD~2")
        .run("queue check --staged")
        .exits(2)
        .says("two text-only posts");
    repo.with("PRE_COMMIT_FROM_REF", "HEAD~")
        .ok("queue check --staged");
}

#[test]
fn pre_commit_on_all_files_judges_the_whole_queue() {
    let repo = under_pre_commit();
    repo.write("README", "unrelated");
    repo.git("add -A");
    repo.run("queue check --staged")
        .exits(2)
        .says("two text-only posts");
}

#[test]
fn pre_commit_in_a_commit_judges_only_the_change() {
    let repo = under_pre_commit();
    repo.ok("hook install");
    repo.git("commit -q --allow-empty -m Unrelated");
}
