//! A long life of the remote: its volumes, what a sync costs, and what it does with junk.

use serde_json::json;

use crate::support::{DAILY, DEPLOY, JOURNAL, Repo};

const REF: &str = "refs/kittyclaw/journal";

fn hub() -> Repo {
    Repo::hub_without_journal(&format!("sync = 'origin'\n{DAILY}{DEPLOY}"))
}

/// Pushes each of `files` as one commit with no volumes, as releases before them did.
fn push_plain(hub: &Repo, files: impl IntoIterator<Item = String>) {
    let mut from = hub.try_git(&format!("rev-parse -q --verify {REF}")).stdout;
    let commit = |file: String| {
        let from = Some(std::mem::take(&mut from))
            .filter(|tip| !tip.is_empty())
            .map(|tip| format!("from {tip}"));
        let head = format!(
            "commit {REF}\ncommitter k <k@localhost> 1780000000 +0000\ndata 1\nx\n{}",
            from.unwrap_or_default()
        );
        format!(
            "{head}deleteall\nM 100644 inline records.jsonl\ndata {}\n{file}\n",
            file.len()
        )
    };
    hub.write("stream", String::from_iter(files.into_iter().map(commit)));
    hub.sh("git fast-import --quiet < stream").exits(0);
}

/// A remote of 500 syncs. The second is a freeze that no later record follows, so no link would show its loss.
fn long_lived() -> Repo {
    let hub = hub();
    let main = Repo::new();
    let aside = Repo::new();
    main.forge((0..499).map(|n| json!({ "kind": "receipt", "channel": "old", "run": format!("r{n}"), "status": "success" })));
    aside.ok("freeze --for 1d --message the-sale");
    let mut lines = Vec::from_iter(main.read(JOURNAL).split_inclusive('\n').map(String::from));
    lines.insert(1, aside.read(JOURNAL));
    push_plain(&hub, lines);
    hub
}

/// Runs a command, and says how many connections it made and how many commits it then has.
fn cost(clone: &Repo, command: &str, code: i32) -> (usize, usize) {
    for service in ["upload", "receive"] {
        clone.git(&format!(
            "config remote.origin.{service}pack 'echo x >> .git/dialled; git {service}-pack'"
        ));
    }
    clone.write(".git/dialled", "");
    clone.run(command).exits(code);
    let commits = clone
        .sh("git --git-dir .git/kittyclaw/*.objects/* rev-list --count refs/tip")
        .stdout;
    (
        clone.read(".git/dialled").lines().count(),
        commits.trim().parse().unwrap(),
    )
}

#[test]
fn a_fresh_runner_fetches_only_the_newest_commits_and_has_every_record() {
    let hub = long_lived();
    let before = hub.git(&format!("rev-parse {REF}"));
    let keeper = hub.clone_to("keeper", "");
    keeper.ok("journal sync").says("fetched 500 records");
    assert_eq!(hub.git(&format!("rev-parse {REF}~")), before);

    let fresh = hub.clone_to("fresh", "--depth 1");
    assert_eq!(cost(&fresh, "run", 75), (1, 384));
    assert_eq!(fresh.read(JOURNAL), keeper.read(JOURNAL));
    keeper.ok("unfreeze");
    assert_eq!(
        cost(&hub.clone_to("runner", "--depth 1"), "run --if-due", 0).0,
        3
    );
    // A check lists the branches, and fetches only if the journal has moved.
    assert_eq!([0; 2].map(|_| cost(&fresh, "watchdog check", 0).0), [2, 1]);
}

#[test]
fn only_a_runner_that_lacks_the_live_commit_makes_one_more_connection() {
    let hub = hub().with_journal();
    let author = hub.clone_to("author", "");
    author.ok("run");
    // A commit names its parents, so a shallow clone knows those to be its ancestors.
    for (name, flags, commits, connections) in [
        ("child", "--depth 1", 1, 3),
        ("shallow", "--depth 1", 2, 4),
        ("whole", "", 2, 3),
    ] {
        for _ in 0..commits {
            crate::deploy::releases::change(&author, "page");
        }
        author.git("push -q origin HEAD");
        assert_eq!(
            cost(&hub.clone_to(name, flags), "run", 0).0,
            connections,
            "{name}"
        );
    }
}

#[test]
fn volumes_that_hide_a_record_are_noticed_and_written_again() {
    for spoil in [
        "sed -i /the-sale/d volumes/*",
        "sed -i s/the-sale/the-sail/ volumes/*",
        "rm $(ls volumes/* | head -n 1)",
        "git rm -rq volumes; echo > volumes",
    ] {
        let hub = long_lived();
        hub.clone_to("keeper", "").ok("journal sync");
        let vandal = hub.clone_to("vandal", "");
        vandal
            .sh(&format!(
                "git fetch -q origin {REF} && git checkout -q FETCH_HEAD && {{ {spoil}; }}"
            ))
            .exits(0);
        vandal.commit("Spoil");
        vandal.git(&format!("push -q origin HEAD:{REF}"));
        hub.clone_to("first", "")
            .run("run")
            .exits(75)
            .says("the-sale")
            .never_says("warning");
        assert_eq!(
            cost(&hub.clone_to("second", ""), "run", 75),
            (1, 384),
            "{spoil}"
        );
    }
}

#[test]
fn a_remote_in_either_layout_opens_whole() {
    for (layout, bundle) in [
        (
            "plain",
            &include_bytes!("../../fixtures/remote-plain.bundle")[..],
        ),
        (
            "volumes",
            include_bytes!("../../fixtures/remote-volumes.bundle"),
        ),
    ] {
        let hub = hub();
        hub.write("bundle", bundle);
        hub.git(&format!("fetch -q bundle {REF}:{REF}"));
        let clone = hub.clone_to("clone", "");
        let (connections, _) = cost(&clone, "receipt list", 0);
        clone.ok("journal verify").says("400 intact records");
        // The plain one is fetched in two steps, and is then given volumes.
        assert_eq!(connections, if layout == "plain" { 3 } else { 1 });
    }
}

#[test]
fn a_kept_clones_objects_are_packed() {
    let clone = hub().with_journal().clone_to("kept", "");
    (0..45).for_each(|_| drop(clone.ok("receipt write").never_says("warning")));
    let files = clone
        .sh("find .git/kittyclaw/*.objects -type f")
        .stdout
        .lines()
        .count();
    assert!(files < 80, "{files} files");
}

#[test]
fn a_large_journal_is_pushed_in_small_files_and_at_once() {
    let hub = hub();
    let clone = hub.clone_to("clone", "");
    clone.forge((0..170).map(|n| json!({ "kind": "receipt", "channel": "old", "run": format!("r{n}"), "status": "success", "message": "m".repeat(60_000) })));
    assert_eq!(cost(&clone, "journal sync --create", 0), (3, 3));
    let sizes = hub.git("cat-file --batch-all-objects --batch-check=%(objectsize)");
    assert!(
        sizes
            .lines()
            .all(|size| size.parse::<u64>().unwrap() <= 8 << 20)
    );
    hub.clone_to("fresh", "")
        .ok("journal sync")
        .says("fetched 170");
}

#[test]
fn junk_on_the_remote_takes_no_memory_and_one_repair() {
    let hub = hub();
    push_plain(
        &hub,
        [
            String::from_iter((0..1_200_000).map(|n| format!("{n:x}junk\n"))),
            "y".repeat(9 << 20),
        ],
    );
    let clone = hub.clone_to("clone", "");
    clone
        .sh("ulimit -d 150000; kittyclaw receipt write")
        .exits(0)
        .says("damaged records");
    clone.run("run").exits(75).says("damaged");
    clone.ok("journal repair");
    hub.clone_to("fresh", "").ok("run").never_says("warning");
}

#[test]
fn a_fetch_that_makes_progress_outlasts_the_timeout() {
    let hub = Repo::hub("sync = 'origin'\nsync_timeout = '2s'");
    let clone = hub.clone_to("clone", "");
    clone.git("config remote.origin.uploadpack 'for n in 1 2 3 4 5 6 7; do echo working >&2; sleep 0.5; done; git upload-pack'");
    clone.ok("run -- true").never_says("warning");
}

#[test]
fn a_merge_on_the_ref_hides_no_record_before_or_after_it_is_in_a_volume() {
    let hub = hub().with_journal();
    let keeper = hub.clone_to("keeper", "");
    let person = hub.clone_to("person", "");
    person
        .sh(&format!(
            "git fetch -q origin {REF} && git checkout -q FETCH_HEAD"
        ))
        .exits(0);
    person.write("README", "Do not touch");
    person.commit("Explain");
    keeper.ok("freeze --for 1d --message the-sale");
    keeper.ok("receipt write --status failure");
    person.git(&format!("pull -q --no-rebase --no-edit origin {REF}"));
    person.git(&format!("push -q origin HEAD:{REF}"));

    let is_frozen = |clone: Repo| {
        clone
            .run("run")
            .exits(75)
            .says("the-sale")
            .never_says("warning")
    };
    is_frozen(hub.clone_to("early", ""));
    push_plain(&hub, vec![String::new(); 400]);
    keeper.ok("journal sync");
    let tip = hub.git(&format!("rev-parse {REF}"));
    assert!(hub.git(&format!("ls-tree {tip}")).contains("volumes"));
    is_frozen(hub.clone_to("late", ""));
    assert_eq!(hub.git(&format!("rev-parse {REF}")), tip);
}
