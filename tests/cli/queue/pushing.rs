//! The whole posting job: `queue send --push`, several targets, and clones that change the queue at once.

use serde_json::{Value, json};

use crate::queue::keeping::kept;
use crate::support::queue::{lines, text};
use crate::support::{Repo, column};

/// Exits as `../down-TARGET` says if that exists. It posts, and then runs `../after` if that exists.
pub const POST: &str = r#"command = ['sh', '-c', '''
    test -e "../down-$KITTYCLAW_TARGET" && exit 75
    printf '%s\n' "$KITTYCLAW_TARGET $(cat)" >> ../posted
    test ! -e ../after || . ../after
    echo https://example.com/1''']"#;

pub fn stock(count: usize) -> String {
    let row = |day: usize| json!({ "id": format!("p{day}"), "plannedFor": format!("2026-09-{day:02}T09:00:00Z"), "text": text(day) });
    lines(&Vec::from_iter((1..=count).map(row)))
}

pub fn hub(settings: &str, rows: usize) -> Repo {
    hub_with(&format!("{settings}\n{POST}"), &stock(rows))
}

/// A remote with a journal, and a queue of `rows` that has one slot a day.
pub fn hub_with(settings: &str, rows: &str) -> Repo {
    let repo = kept(
        "q.jsonl",
        &format!("slots = '09:00'\n{settings}"),
        &[("q.jsonl", rows)],
    );
    repo.write(
        "kittyclaw.toml",
        format!("sync = 'origin'\n{}", repo.read("kittyclaw.toml")),
    );
    repo.commit("Share");
    repo.clone_to("hub.git", "--bare").with_journal()
}

pub fn day(repo: &Repo, day: usize, time: &str) -> Repo {
    repo.at(&format!("2026-09-{day:02}T{time}:00Z"))
}

/// The texts that a target was given.
pub fn posted(repo: &Repo, target: &str) -> Vec<String> {
    let all = repo.sibling("").read("posted");
    let post = |line: &str| {
        Some(
            serde_json::from_str::<Value>(line.strip_prefix(target)?).ok()?["text"]
                .as_str()?
                .to_owned(),
        )
    };
    all.lines().filter_map(post).collect()
}

#[test]
fn the_job_sends_from_the_tip_and_pushes_only_its_own_change() {
    let hub = hub("", 3);
    let owner = hub.clone_to("owner", "");
    let runner = hub.clone_to("runner", "");
    owner.ok("queue drop p1");
    owner.commit("Withdraw");
    owner.git("push -q");
    runner.write("scratch.txt", "x");
    runner.git("add scratch.txt");
    day(&runner, 1, "09:01").ok("queue send --push");
    assert!(posted(&hub, "").is_empty());

    // The owner pushes while the post is going out.
    day(&owner, 1, "10:00").ok("queue add --text 'Owls nap'");
    owner.commit("Add");
    hub.sibling("").write("after", "git -C ../owner push -q");
    day(&runner, 2, "09:01").ok("queue send --push");
    assert_eq!(posted(&hub, ""), [text(2)]);
    assert_eq!(
        hub.git("show --name-only --format=%s main"),
        "Record a post\n\nq.jsonl"
    );
    let left = hub.git("show main:q.jsonl");
    assert!(
        left.contains("Owls nap") && left.contains("p3") && !left.contains("p2"),
        "{left}"
    );
    assert_eq!(
        runner.records_of("receipt")[0]["url"],
        "https://example.com/1"
    );
}

#[test]
fn a_row_whose_push_failed_is_taken_out_by_the_next_job_and_not_sent_again() {
    let hub = hub("", 2);
    hub.script("hooks/update", "test $1 != refs/heads/main");
    day(&hub.clone_to("one", ""), 1, "09:01")
        .run("queue send --push")
        .exits(3)
        .says("cannot push");
    hub.script("hooks/update", "true");
    day(&hub.clone_to("two", "--depth 1"), 1, "10:00").ok("queue send --push");
    assert_eq!(
        (
            posted(&hub, ""),
            hub.git("show main:q.jsonl").lines().count()
        ),
        (vec![text(1)], 1)
    );
}

#[test]
fn one_networks_outage_neither_repeats_nor_holds_up_anothers_posts() {
    let repo = kept(
        "q.jsonl",
        &format!("slots = '09:00'\nmax_failures = 1\ntargets = ['sky', 'toot']\n{POST}"),
        &[("q.jsonl", &stock(2))],
    );
    repo.sibling("").write("down-toot", "");
    (1..=2).for_each(|number| drop(day(&repo, number, "09:01").run("queue send")));
    assert_eq!(
        (posted(&repo, "sky"), repo.read("q.jsonl")),
        (vec![text(1), text(2)], stock(2))
    );
    day(&repo, 3, "08:00")
        .run("watchdog check")
        .says("lag")
        .never_says("failing");
    std::fs::remove_file(repo.sibling("down-toot").dir).unwrap();
    day(&repo, 3, "09:01").ok("queue send");
    assert_eq!(
        [posted(&repo, "sky"), posted(&repo, "toot")],
        [[text(1), text(2)], [text(1), text(2)]]
    );
    assert_eq!(repo.read("q.jsonl"), "");
}

#[test]
fn a_receipt_follows_its_file_to_a_renamed_queue() {
    let repo = kept("q.jsonl", POST, &[("q.jsonl", &stock(2))]);
    day(&repo, 1, "09:01").ok("queue send");
    repo.git("checkout q.jsonl");
    let new = repo
        .read("kittyclaw.toml")
        .replace("queue.posts", "queue.sky");
    repo.write("kittyclaw.toml", &new);
    day(&repo, 2, "09:01").ok("queue send");
    assert_eq!(posted(&repo, ""), [text(1), text(2)]);
}

#[test]
fn two_queues_cannot_take_each_others_rows() {
    let repo = kept("q.jsonl", POST, &[("q.jsonl", &stock(2))]);
    let old = repo.read("kittyclaw.toml");
    let new = old.replace("queue.posts", "queue.sky");
    repo.write("kittyclaw.toml", old + &new);
    repo.run("queue send --queue sky").exits(3).says("targets");
}

#[test]
fn a_pull_after_a_realign_conflicts_only_on_a_field_that_was_changed_twice() {
    let hub = hub("", 4);
    let owner = day(&hub.clone_to("owner", ""), 3, "12:00");
    let other = day(&hub.clone_to("other", ""), 1, "09:01");
    owner.ok("hook install");
    owner.ok("queue realign");
    owner.commit("Realign");
    other.ok("queue send --push");
    other.write(
        "q.jsonl",
        other.read("q.jsonl").replace(&text(2), "Owls nap"),
    );
    other.commit("Edit");
    other.git("push -q");
    owner.git("pull -q --rebase");
    let rows = owner.rows_of("q.jsonl");
    assert_eq!(
        (
            column(&rows, "id"),
            &rows[0]["text"],
            &rows[0]["plannedFor"]
        ),
        (
            json!(["p2", "p3", "p4"]),
            &json!("Owls nap"),
            &json!("2026-09-05T09:00:00Z")
        )
    );

    for (clone, new) in [(&owner, "Gravel"), (&other, "Pears")] {
        clone.write("q.jsonl", clone.read("q.jsonl").replace(&text(3), new));
        clone.commit("Edit");
    }
    other.git("push -q");
    owner.try_git("pull -q --no-rebase").exits(1);
    assert!(
        ["<<<<<<<", "Gravel", "Pears"]
            .iter()
            .all(|part| owner.read("q.jsonl").contains(part))
    );
}

#[test]
fn under_realigns_swaps_outages_and_kills_each_row_reaches_each_target_once() {
    for seed in 0..3 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let hub = hub("targets = ['sky', 'toot']\ntimely_max_age = '60d'", 5);
        let home = hub.sibling("");
        let owner = hub.clone_to("owner", "");
        let runner = hub.clone_to("runner", "");
        owner.ok("hook install");
        let mut news = Vec::new();
        for number in 1..=16 {
            let is_rough = number <= 6;
            let owner = day(&owner, number, "08:00");
            home.sh("rm -f after down-*").exits(0);
            if is_rough {
                // The owner edits a copy that the runner may have got ahead of.
                let swap = format!(
                    "queue swap @{} --text '{}' --source-published 2026-09-01",
                    rng.usize(1..3),
                    text(100 + number)
                );
                let is_swap = rng.bool();
                let is_changed = owner
                    .run(if is_swap { &swap } else { "queue realign" })
                    .code
                    == 0;
                owner.commit("Plan");
                if owner.try_git("pull -q --rebase").code == 0 {
                    owner.git("push -q");
                    news.extend((is_swap && is_changed).then(|| text(100 + number)));
                } else {
                    owner.git("rebase --abort");
                    owner.git("reset -q --hard origin/main");
                }
                match rng.usize(..4) {
                    0 => home.write("down-sky", ""),
                    1 => home.write("down-toot", ""),
                    2 => home.write("after", "kill -9 $PPID"),
                    _ => {}
                }
            }
            let clone = if rng.bool() { &runner } else { &owner };
            day(clone, number, "09:01").run("queue send --push");
        }

        // A row that is neither posted nor in the queue must have been displaced by news, which the ledger keeps.
        let last = day(&hub.clone_to("last", ""), 17, "08:00");
        let kept = last.read("q.jsonl") + &last.read("q.timely.jsonl");
        for target in ["sky", "toot"] {
            let posted = posted(&hub, target);
            for post in (1..=5).map(text).chain(news.clone()) {
                let times = posted.iter().filter(|it| **it == post).count();
                assert!(
                    times == 1 || times == 0 && kept.contains(&post),
                    "seed {seed}: {target} got {post:?} {times} times"
                );
            }
        }
        last.ok("journal sync");
        last.ok("queue replay").never_says("disagree");
    }
}

#[test]
fn a_row_that_waits_for_a_network_may_be_rewritten_and_one_that_all_had_may_come_back() {
    let repo = kept(
        "q.jsonl",
        &format!("targets = ['sky', 'toot']\n{POST}"),
        &[("q.jsonl", &stock(1))],
    );
    repo.sibling("").write("down-toot", "");
    day(&repo, 1, "09:01").run("queue send");
    let later = |date| {
        stock(1)
            .replace("09-01", date)
            .replace(&text(1), "Owls nap")
    };
    repo.write("q.jsonl", later("09-15"));
    std::fs::remove_file(repo.sibling("down-toot").dir).unwrap();
    day(&repo, 15, "09:01").ok("queue send");
    assert_eq!(
        (
            posted(&repo, "sky").len(),
            posted(&repo, "toot").len(),
            repo.read("q.jsonl")
        ),
        (1, 1, String::new())
    );
    repo.write("q.jsonl", later("09-30"));
    day(&repo, 30, "09:01").ok("queue send");
    assert_eq!(
        (posted(&repo, "sky").len(), posted(&repo, "toot").len()),
        (2, 2)
    );
}

#[test]
fn a_merge_does_not_guess_at_a_post_that_was_sent_on_one_side_and_rewritten_on_the_other() {
    for (rows, new) in [
        (stock(2), "Owls nap".into()),
        (stock(2).replace("\"id\"", "\"n\""), text(1) + "!"),
    ] {
        let repo = kept("q.jsonl", POST, &[("q.jsonl", &rows)]);
        repo.ok("hook install");
        let runner = repo.worktree("runner");
        day(&runner, 1, "09:01").ok("queue send");
        runner.commit("Post");
        repo.write("q.jsonl", rows.replace(&text(1), &new));
        repo.commit("Edit");
        repo.try_git("merge --no-edit runner").exits(1);
    }
}

#[test]
fn the_job_sends_nothing_by_an_old_config() {
    let hub = hub("", 1);
    let owner = hub.clone_to("owner", "");
    let runner = hub.clone_to("runner", "");
    runner.commit("Unpushed");
    owner.write(
        "kittyclaw.toml",
        owner
            .read("kittyclaw.toml")
            .replace("'q.jsonl'", "'typo'\nmove_to = 'posted'"),
    );
    owner.commit("Move");
    owner.git("push -q");
    day(&runner, 1, "09:01")
        .run("queue send --push")
        .exits(3)
        .says("newer config");
}

#[test]
fn the_job_sends_nothing_from_a_misspelled_folder() {
    let owner = hub("", 1).clone_to("owner", "");
    owner.write(
        "kittyclaw.toml",
        owner
            .read("kittyclaw.toml")
            .replace("'q.jsonl'", "'typo'\nmove_to = 'posted'"),
    );
    day(&owner, 1, "09:01")
        .run("queue send --push")
        .exits(3)
        .says("typo");
}

#[test]
fn the_job_sends_nothing_if_the_branch_lacks_the_list_of_sent_ids() {
    let runner = hub("sent = { path = 'sent.txt' }", 1).clone_to("runner", "");
    day(&runner, 1, "09:01")
        .run("queue send --push")
        .exits(3)
        .says("sent.txt, does not exist");
}
