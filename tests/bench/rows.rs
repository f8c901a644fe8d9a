//! What is measured, and the goal of each row.

use std::path::Path;

use crate::inputs::{self, JOURNAL, STOCK};
use crate::{Case, Side, number, ours, program, releases, script};

/// A view of 50 channels, and the loop that lists what is waiting on each.
fn against_loop(view: &str) -> [Side; 2] {
    let dir = releases::channels(50);
    [
        ours(&dir, view),
        script(
            &dir,
            "for n in $(seq 0 49); do git log --oneline HEAD~500..HEAD -- apps/$n/; done",
        ),
    ]
}

/// The tables of 50 channels that have these keys.
fn fifty(keys: &str) -> String {
    String::from_iter((0..50).map(|n| format!("[channel.c{n}]\ncommand = ['true']\n{keys}\n")))
}

fn small_and_large(arguments: &str) -> [Side; 2] {
    [1_000_000, 1000].map(|records| ours(&inputs::journal(records), arguments))
}

fn against_log(arguments: &str, graph: bool, is_cached: bool, then: &str) -> [Side; 2] {
    let dir = inputs::history();
    inputs::run(&dir, &format!("git config core.commitGraph {graph}"));
    [
        ours(&dir, arguments).after(if is_cached {
            "true"
        } else {
            "rm -rf .git/kittyclaw/*"
        }),
        script(
            &dir,
            &format!("git log --format=%H:{STOCK} -- {STOCK} {then}"),
        ),
    ]
}

fn many_and_few(arguments: &str) -> [Side; 2] {
    [10_000, 1000].map(|rows| {
        ours(&inputs::queue(rows, 3), arguments).after(&format!("git checkout -q -- {STOCK}"))
    })
}

fn empty_rows(arguments: &str) -> [Side; 2] {
    [1 << 20, (1 << 20) / 10].map(|bytes| ours(&inputs::empty_rows(bytes), arguments).exiting(2))
}

fn against_jq(arguments: &str) -> [Side; 2] {
    let dir = inputs::journal(1_000_000);
    [
        ours(&dir, arguments),
        program(&dir, "jq", &format!("-c . {JOURNAL}")),
    ]
}

/// A check that follows `change`, and one that follows none.
fn check_after(dir: &Path, change: &str) -> [Side; 2] {
    [
        ours(dir, "watchdog check").after(change),
        ours(dir, "watchdog check"),
    ]
}

/// A check in a clone that is kept, and git there.
fn in_clone(git_arguments: &str) -> [Side; 2] {
    let dir = inputs::remote(1000);
    inputs::run(&dir, "rm -rf clone && git clone -q file://$PWD clone");
    [
        ours(&dir, "-C clone watchdog check"),
        program(&dir, "git", &format!("-C clone {git_arguments}")),
    ]
}

/// A fresh runner's `run`, and a fetch of the whole ref.
fn fresh_run(syncs: i64) -> [Side; 2] {
    let dir = inputs::remote(syncs);
    // The remote's git is detached, so that its memory does not count as the runner's.
    let clone =
        "rm -rf clone && git clone -q --depth 1 file://$PWD clone && for it in upload receive; do
        git -C clone config remote.origin.${it}pack \"setsid -f git $it-pack\"; done";
    [
        ours(&dir, "-C clone run -q -- true"),
        program(
            &dir,
            "git",
            "-C clone fetch -q origin refs/kittyclaw/journal",
        ),
    ]
    .map(|side| side.after(clone))
}

/// How often a command connects to the remote, in a fresh clone of depth 1 that has run `before`.
fn connections(before: &str, arguments: &str) -> f64 {
    let count =
        "rm -rf clone && git clone -q --depth 1 file://$PWD clone && cd clone && for it in upload receive; do
        git config remote.origin.${it}pack \"echo >>.git/dialled; git $it-pack\"; done";
    number(
        &inputs::remote(1000),
        &format!(
            "{count} && {before} && : >.git/dialled && $KITTYCLAW -q {arguments} >/dev/null && wc -l <.git/dialled"
        ),
    )
}

/// The size of a clone's objects after so many runs, as a multiple of its journal's.
fn kept_disk(runs: u32) -> f64 {
    let work = format!("rm -rf hub.git clone && git clone -q --bare . hub.git && git clone -q hub.git clone && cd clone && $KITTYCLAW -q journal sync --create &&
        for n in $(seq {runs}); do $KITTYCLAW -q run -- true; done");
    let dir = inputs::remote(1);
    let size = |path| format!("du -sk clone/{path} | cut -f1");
    inputs::run(&dir, &work);
    number(&dir, &size(format!("{JOURNAL}.objects"))) / number(&dir, &size(JOURNAL.into()))
}

/// What is measured in something other than time: its name, its goal, and how.
type Count = (&'static str, &'static str, fn() -> f64);

#[rustfmt::skip]
pub const COUNTS: &[Count] = &[
    ("Connections to the remote for a fresh runner's `run`", "3", || connections("true", "run -- true")),
    ("Connections to the remote for the same two commits later, at depth 1", "", || {
        inputs::run(&inputs::remote(1000), "for n in 1 2; do git commit -q --allow-empty -m Next; done");
        connections("true", "run -- true")
    }),
    ("Connections to the remote for a check that has nothing to tell", "1", || connections("$KITTYCLAW -q journal sync", "watchdog check")),
    ("Connections to the remote for the same in a fresh clone", "", || connections("true", "watchdog check")),
    ("Connections for `run --if-due` with nothing to do, 50 channels", "1", || {
        releases::connections("idle", &fifty("schedule = '@daily'"), "", "$KITTYCLAW -q run --if-due", "run --if-due")
    }),
    ("Connections for `run --if-changed` with nothing to do, 50 channels", "1", || {
        releases::connections("idle", &fifty("schedule = '@daily'"), "", "$KITTYCLAW -q run --if-due", "run --if-changed")
    }),
    ("Connections for a runner of depth 1 on a tag, 50 release branches", "5", || {
        releases::connections("tagged", "[channel.site]\nbranches = ['release/*']", "--depth 1 --branch v49", "true", "run -- true")
    }),
    ("Connections for a check that sends 50 notices to a webhook", "10", || {
        let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
        let webhook = format!("export HOOK=http://{}/hook", server.server_addr());
        std::thread::spawn(move || server.incoming_requests().try_for_each(|it| it.respond(tiny_http::Response::empty(200))));
        releases::connections("notices", &(fifty("max_age = '1d'") + "[notify.ops]\ntype = 'webhook'\nurl_env = 'HOOK'"), "", &webhook, "watchdog check")
    }),
    ("Connections for a post to three networks", "9", || {
        let queue = "[queue.posts]\npath = 'posts.jsonl'\ncommand = ['true']\ntargets = ['a', 'b', 'c']";
        releases::connections("networks", queue, "", "true", "queue send --push")
    }),
    ("Download for `run` in a sparse checkout beside files of 1 MiB, in KiB", "no such file", || releases::download("run")),
    ("Download for `rollback` there", "no such file", || releases::download("rollback")),
    ("Download for `queue send --push` there", "no such file", || releases::download("queue send --push")),
    ("A kept clone's objects after 300 runs through a remote, against its journal", "", || kept_disk(300)),
    ("A kept clone's objects after 1,200 runs through a remote, against its journal", "no more", || kept_disk(1200)),
    ("The largest file on the remote once 1,000,000 records are restored, in MiB", "8", || {
        let sizes = "git -C .git/hub cat-file --batch-all-objects --batch-check='%(objectsize)' | sort -n | tail -n 1";
        number(&inputs::synced_journal(1_000_000), sizes) / f64::from(1 << 20)
    }),
];

/// So many clones, which each deploy a channel of their own, 64 times in all.
fn racing(clones: usize) -> Side {
    let each = format!(
        "for n in $(seq {}); do $KITTYCLAW -C $dir run -q --channel $dir -- true; done",
        64 / clones
    );
    let fresh = format!(
        "rm -rf hub.git clone-* && git clone -q --bare . hub.git && $KITTYCLAW -q -C hub.git journal sync --create . && for n in $(seq {clones}); do git clone -q hub.git clone-$n; done"
    );
    script(
        &inputs::remote(1),
        &format!("for dir in clone-*; do {each} 2>>errors & done; wait"),
    )
    .after(&fresh)
}

/// `status` reads the receipts of the last fourteen slots. With these slots, both journals have as many.
const HOURLY: &str =
    r#"printf '[channel.deploy]\nschedule = "@hourly"\ngrace = "30m"' >.git/hourly.toml"#;
/// Voids the receipt that is 500 from the end.
const VOID: &str = r#"$KITTYCLAW receipt void "$($KITTYCLAW receipt list --limit 500 --status success --json | jq -r '.[0].id')""#;
/// Gives the remote the record of a clone that is 500 records behind.
const LATE: &str = r#"tail -n 500 .git/kittyclaw/journal.jsonl | head -n 1 >.git/behind
KITTYCLAW_JOURNAL=behind $KITTYCLAW receipt write --config /dev/null
export GIT_DIR=.git/hub ref=refs/kittyclaw/journal
tree=$(printf '100644 blob %s\trecords.jsonl\n' $(tail -n 1 .git/behind | git hash-object -w --stdin) | git mktree)
git update-ref $ref $(git commit-tree -m Add -p $ref $tree)"#;
const SHELL_RECEIPT: &str = r#"d=$(git rev-parse --git-common-dir); h=$(git rev-parse HEAD)
    exec 9>>"$d/log"; flock 9; echo "{\"commit\":\"$h\",\"status\":\"success\"}" >&9; sync -d "$d/log""#;
const LAST_SUCCESS: &str = r#"select(.channel == "deploy" and .status == "success") | .at"#;
const CAT_FILE: &str = "| git cat-file --batch";

#[rustfmt::skip]
pub const CASES: &[Case] = &[
    Case { name: "`receipt write`", peer: "sh with two `git rev-parse`, `flock`, `echo`, `sync -d`", goal: 0.6, runs: 201, sides: || {
        let dir = inputs::journal(1000);
        [ours(&dir, "receipt write"), script(&dir, SHELL_RECEIPT)]
    } },
    Case { name: "`receipt write`", peer: "a C program that locks, appends and syncs", goal: 4.0, runs: 501, sides: || {
        let dir = inputs::journal(1000);
        [ours(&dir, "receipt write"), program(&dir, &inputs::bare_append(&dir), "")]
    } },
    Case { name: "`receipt write`, 1,000,000 records", peer: "itself at 1,000", goal: 1.3, runs: 201, sides: || small_and_large("receipt write") },
    Case { name: "`receipt list --limit 10`, 1,000,000 records", peer: "itself at 1,000", goal: 1.5, runs: 101, sides: || small_and_large("receipt list --limit 10") },
    Case { name: "`receipt show`, 1,000,000 records", peer: "itself at 1,000", goal: 1.5, runs: 101, sides: || small_and_large("receipt show r-0000000000000100") },
    Case { name: "`status`, 1,000,000 records", peer: "itself at 1,000", goal: 1.5, runs: 101, sides: || {
        [1_000_000, 1000].map(inputs::journal).map(|dir| ours(&dir, "status --config .git/hourly.toml").after(HOURLY))
    } },
    Case { name: "`live`, 1,000,000 records", peer: "itself at 1,000", goal: 1.5, runs: 101, sides: || small_and_large("live") },
    Case { name: "`timeline --since 1d`, 1,000,000 records", peer: "itself at 1,000", goal: 1.5, runs: 51, sides: || small_and_large("timeline --since 1d") },
    Case { name: "`receipt write --run`, 1,000,000 records", peer: "itself at 1,000", goal: 1.5, runs: 101, sides: || {
        [1_000_000, 1000].map(|records| script(&inputs::journal(records), "exec $KITTYCLAW receipt write --run new-$$"))
    } },
    Case { name: "`run`, 1,000,000 records", peer: "itself at 1,000", goal: 1.5, runs: 101, sides: || {
        [1_000_000, 1000].map(|records| ours(&inputs::deployed_journal(records), "run --quiet -- true"))
    } },
    Case { name: "`receipt list` of 1,000,000", peer: "`jq -c .`", goal: 1.0, runs: 3, sides: || against_jq("receipt list") },
    Case { name: "`receipt list --json` of 1,000,000", peer: "the same", goal: 1.0, runs: 3, sides: || against_jq("receipt list --json") },
    Case { name: "`receipt import` of 1,000,000 lines", peer: "itself at 100,000", goal: 12.0, runs: 3, sides: || {
        [1_000_000, 100_000].map(|lines| ours(&inputs::old_log(lines), "receipt import log").after("rm -rf .git/kittyclaw/*"))
    } },
    Case { name: "`report`, 100 channels and 100,000 records", peer: "itself with 5 channels", goal: 2.5, runs: 7, sides: || {
        [100, 5].map(|count| ours(&inputs::channels(count), "report --output report.html"))
    } },
    Case { name: "`watchdog check`, 1,000,000 records", peer: "itself at 1,000", goal: 1.5, runs: 201, sides: || small_and_large("watchdog check") },
    Case { name: "`watchdog check`, the same after a `void` 500 records back", peer: "an ordinary check", goal: 10.0, runs: 21, sides: || check_after(&inputs::journal(1_000_000), VOID) },
    Case { name: "`watchdog check`, the same as it syncs a record that sorts 500 back", peer: "a check that syncs nothing", goal: 10.0, runs: 21, sides: || check_after(&inputs::synced_journal(1_000_000), LATE) },
    Case { name: "`watchdog check`, the same with no checkpoint", peer: "`jq` selecting the successes' times", goal: 0.2, runs: 5, sides: || {
        let dir = inputs::journal(1_000_000);
        [ours(&dir, "watchdog check").after(&format!("rm -f {JOURNAL}.checkpoint")), program(&dir, "jq", &format!("-r '{LAST_SUCCESS}' {JOURNAL}"))]
    } },
    Case { name: "`watchdog check` with `sync` and nothing new", peer: "`git fetch` with nothing new", goal: 2.0, runs: 101, sides: || in_clone("fetch -q origin refs/kittyclaw/journal:refs/journal") },
    Case { name: "A fresh runner's `run` after 100,000 syncs with a remote", peer: "`git fetch` of the whole ref", goal: 0.35, runs: 5, sides: || fresh_run(100_000) },
    Case { name: "A fresh runner's `run` after 420,000 syncs with a remote", peer: "the same", goal: 0.35, runs: 3, sides: || fresh_run(420_000) },
    Case { name: "`run` 64 times through one remote, from 16 clones at once", peer: "from one clone", goal: 3.0, runs: 3, sides: || [16, 1].map(racing) },
    Case { name: "`run --if-changed` with nothing to do, 100,000 commits and 20 channels", peer: "a shell loop of `git diff --quiet`", goal: 2.0, runs: 31, sides: || {
        let dir = inputs::monorepo("monorepo", "max_age = '9d'");
        [ours(&dir, "run -q --if-changed"), script(&dir, "for n in $(seq 0 19); do git diff --quiet HEAD~ HEAD -- apps/$n/; done")]
    } },
    Case { name: "`watchdog check` there with `max_behind`, and nothing behind", peer: "a check without it", goal: 3.0, runs: 51, sides: || {
        [("monorepo-behind", "max_behind = '2h'"), ("monorepo", "max_age = '9d'")].map(|(name, keys)| ours(&inputs::monorepo(name, keys), "watchdog check"))
    } },
    Case { name: "`timeline` of 500 deploys", peer: "`git log --oneline` of their 2,000 commits", goal: 10.0, runs: 21, sides: || {
        let dir = releases::deploys();
        [ours(&dir, "timeline"), program(&dir, "git", "log --oneline")]
    } },
    Case { name: "`status`, 50 channels with `paths`", peer: "a shell loop of `git log -- PATH`", goal: 0.5, runs: 7, sides: || against_loop("status") },
    Case { name: "`live`, 50 channels with `paths`", peer: "a shell loop of `git log -- PATH`", goal: 0.5, runs: 7, sides: || against_loop("live") },
    Case { name: "`changes`, 50 channels with `paths`", peer: "a shell loop of `git log -- PATH`", goal: 0.5, runs: 7, sides: || against_loop("changes") },
    Case { name: "`stats`, 50 channels with `paths`", peer: "a shell loop of `git log -- PATH`", goal: 0.5, runs: 7, sides: || against_loop("stats") },
    Case { name: "`metrics`, 50 channels with `paths`", peer: "a shell loop of `git log -- PATH`", goal: 0.5, runs: 7, sides: || against_loop("metrics") },
    Case { name: "`status`, 500 channels", peer: "itself at 50", goal: 12.0, runs: 7, sides: || [500, 50].map(|count| ours(&releases::channels(count), "status")) },
    Case { name: "`live`, 500 channels", peer: "itself at 50", goal: 12.0, runs: 7, sides: || [500, 50].map(|count| ours(&releases::channels(count), "live")) },
    Case { name: "`changes`, 500 channels", peer: "itself at 50", goal: 12.0, runs: 7, sides: || [500, 50].map(|count| ours(&releases::channels(count), "changes")) },
    Case { name: "`stats`, 500 channels", peer: "itself at 50", goal: 12.0, runs: 7, sides: || [500, 50].map(|count| ours(&releases::channels(count), "stats")) },
    Case { name: "`metrics`, 500 channels", peer: "itself at 50", goal: 12.0, runs: 7, sides: || [500, 50].map(|count| ours(&releases::channels(count), "metrics")) },
    Case { name: "`report`, 500 channels", peer: "itself at 50", goal: 12.0, runs: 7, sides: || [500, 50].map(|count| ours(&releases::channels(count), "report -o -")) },
    Case { name: "`run --if-due`, 500 channels", peer: "itself at 50", goal: 12.0, runs: 7, sides: || [500, 50].map(|count| ours(&releases::channels(count), "run -q --if-due")) },
    Case { name: "`status`, 500 targets", peer: "itself at 50", goal: 12.0, runs: 7, sides: || [500, 50].map(|count| ours(&releases::targets(count), "status")) },
    Case { name: "`live`, 500 targets", peer: "itself at 50", goal: 12.0, runs: 7, sides: || [500, 50].map(|count| ours(&releases::targets(count), "live")) },
    Case { name: "`changes`, 500 targets", peer: "itself at 50", goal: 12.0, runs: 7, sides: || [500, 50].map(|count| ours(&releases::targets(count), "changes")) },
    Case { name: "`stats`, 500 targets", peer: "itself at 50", goal: 12.0, runs: 7, sides: || [500, 50].map(|count| ours(&releases::targets(count), "stats")) },
    Case { name: "`metrics`, 500 targets", peer: "itself at 50", goal: 12.0, runs: 7, sides: || [500, 50].map(|count| ours(&releases::targets(count), "metrics")) },
    Case { name: "`report`, 500 targets", peer: "itself at 50", goal: 12.0, runs: 7, sides: || [500, 50].map(|count| ours(&releases::targets(count), "report -o -")) },
    Case { name: "`run --if-due`, 500 targets", peer: "itself at 50", goal: 12.0, runs: 7, sides: || [500, 50].map(|count| ours(&releases::targets(count), "run -q --if-due")) },
    Case { name: "`run` against 1,000 branches that match `release/*`", peer: "itself against one", goal: 3.0, runs: 21, sides: || {
        [1000, 1].map(|count| ours(&releases::release_branches(count), "run -q"))
    } },
    Case { name: "`run` over a live branch that was squashed, 10,000 commits after the fork", peer: "`git cherry`", goal: 2.0, runs: 7, sides: || {
        let dir = releases::squashed();
        [ours(&dir, "run -q -- true").after("rm -rf .git/kittyclaw && cp -r .git/pristine .git/kittyclaw"), program(&dir, "git", "cherry main topic")]
    } },
    Case { name: "`watchdog check --fleet`, 100 repositories", peer: "a shell loop of checks", goal: 0.5, runs: 11, sides: || {
        let dir = inputs::fleet();
        [ours(&dir, "watchdog check --fleet ."), script(&dir, "for dir in *; do $KITTYCLAW -C $dir watchdog check; done")]
    } },
    Case { name: "`journal verify`, 1,000,000 records", peer: "`sha256sum`", goal: 1.0, runs: 5, sides: || {
        let dir = inputs::journal(1_000_000);
        [ours(&dir, "journal verify"), program(&dir, "sha256sum", JOURNAL)]
    } },
    Case { name: "`queue history`", peer: "`git log -- PATH`", goal: 0.7, runs: 7, sides: || against_log("queue history", true, false, "") },
    Case { name: "`queue history`, a second run", peer: "the same", goal: 0.1, runs: 7, sides: || against_log("queue history", true, true, "") },
    Case { name: "`queue history`, no commit-graph", peer: "the same", goal: 1.0, runs: 7, sides: || against_log("queue history", false, false, "") },
    Case { name: "`queue history --every-commit`", peer: "that, piped to `git cat-file --batch`", goal: 1.0, runs: 7, sides: || against_log("queue history --every-commit", true, false, CAT_FILE) },
    Case { name: "`queue history --every-commit`, no commit-graph", peer: "the same", goal: 1.0, runs: 7, sides: || against_log("queue history --every-commit", false, false, CAT_FILE) },
    Case { name: "`queue check --staged`, 50 rows", peer: "`git show :PATH`", goal: 3.0, runs: 201, sides: || {
        let dir = inputs::queue(50, 0);
        [ours(&dir, "queue check --staged"), program(&dir, "git", &format!("show :{STOCK}"))]
    } },
    Case { name: "`queue check`, 10,000 rows", peer: "itself at 1,000", goal: 15.0, runs: 11, sides: || many_and_few("queue check") },
    Case { name: "`queue check`, 1 MiB of `{}`", peer: "itself at a tenth", goal: 15.0, runs: 5, sides: || empty_rows("queue check") },
    Case { name: "`queue check --json`, the same", peer: "itself at a tenth", goal: 15.0, runs: 5, sides: || empty_rows("queue check --json") },
    Case { name: "`queue realign`, 10,000 rows", peer: "itself at 1,000", goal: 15.0, runs: 11, sides: || many_and_few("queue realign") },
];
