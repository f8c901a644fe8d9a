//! Inputs that are long enough for the caches and for streaming. Speed is for the benchmark.

use serde_json::{Value, json};

use crate::support::queue::{CONFIG, MORNING, STOCK, alternating, lines};
use crate::support::{JOURNAL, Repo, column};

/// With 1,200 receipts, whose dates run against their order in the file.
fn long_journal() -> Repo {
    let repo = Repo::new();
    repo.forge((0..1200).map(|n| json!({
"kind": "receipt", "channel": format!("c{}", n % 3), "run": format!("r{n}"), "status": "success",
"at": format!("2026-08-29T{:02}:{:02}:00.000Z", (1199 - n) / 60, (1199 - n) % 60),
})));
    repo
}

#[test]
fn a_long_listing_is_whole_and_in_order_with_or_without_the_index() {
    let repo = long_journal();
    let runs: Value = (0..1200).rev().map(|n| format!("r{n}")).collect();
    for spoil in [
        "true",
        "true",
        "for f in index/*; do echo x | dd of=$f bs=1 seek=300 conv=notrunc; done",
        "rm -r index && touch index",
    ] {
        repo.sh(&spoil.replace("index", &format!("{JOURNAL}.index")))
            .exits(0);
        assert_eq!(column(&repo.json("receipt list"), "run"), runs);
        assert_eq!(
            column(&repo.json("receipt list --channel c1 --limit 2"), "run"),
            json!(["r4", "r1"])
        );
        assert_eq!(repo.json("receipt show r7")["channel"], "c1");
    }
    let text = repo.ok("receipt list").stdout;
    let starts: Vec<_> = text
        .lines()
        .map(|line| line.find("success").or(line.find("STATUS")))
        .collect();
    assert_eq!(starts, vec![starts[0]; 1201]);
    for format in ["", "--json"] {
        let head = repo.sh(&format!(
            "{{ kittyclaw receipt list {format}; echo $? >&2; }} | head -c 9 >/dev/null"
        ));
        assert_eq!(head.all(), "0\n");
    }
}

#[test]
fn a_run_that_is_long_past_is_not_repeated() {
    let repo = long_journal();
    for _ in 0..2 {
        repo.ok("run --channel c1 --run r7 -- touch deployed");
        repo.ok("receipt write --channel c1 --run r7");
    }
    assert_eq!((repo.has("deployed"), repo.records().len()), (false, 1200));
}

#[test]
fn the_text_counts_the_problems_that_it_does_not_show() {
    let repo = Repo::stocked(&vec![json!({}); 3000]);
    let ran = repo
        .run("queue check")
        .exits(2)
        .says("and 2995 more, which `kittyclaw queue check --json` lists")
        .says("3000 violations");
    assert!(ran.stdout.lines().count() < 200);
    let violations = &repo.json("queue check")["violations"];
    assert_eq!(
        column(violations, "lines"),
        (1..=3000).map(|line| json!([line])).collect::<Value>()
    );
    repo.write(STOCK, lines(&vec![json!({}); 3001]));
    repo.git("add .");
    repo.run("queue check --staged")
        .says("`kittyclaw queue check --staged --json` lists");
}

#[test]
fn the_cache_of_a_queues_history_changes_no_answer() {
    let repo = Repo::configured(CONFIG).at(MORNING);
    let rows = alternating("2026-01-01T01", 250);
    let commit = |n: usize| {
        let at = 1_767_225_600 + n * 86_400;
        let content = lines(&rows[n..n + 4]);
        format!(
            "commit refs/heads/long\ncommitter test <test@example.com> {at} +0000\ndata 4\nPost\nM 644 inline {STOCK}\ndata {}\n{content}\n",
            content.len()
        )
    };
    repo.write("../stream", (0..240).map(commit).collect::<String>());
    repo.sh("git fast-import --quiet < ../stream").exits(0);
    let cache = format!("{JOURNAL}.history");
    let answer = |flags: &str| repo.ok(&format!("queue history --json {flags}")).stdout;
    let agrees = |flags: &str| {
        let with_cache = answer(flags);
        repo.sh(&format!("rm -r {cache}")).exits(0);
        assert_eq!(with_cache, answer(flags), "{flags}");
        with_cache
    };
    answer("--rev long~9");
    agrees("--rev long~9");
    let first = agrees("--rev long");
    agrees("--rev long~20");
    agrees("--rev long --every-commit");
    answer("--rev long");
    repo.sh(&format!("sed -i.old 's/,4,0,0/,5,0,0/' {cache}/days*"))
        .exits(0);
    agrees("--rev long");
    repo.write("kittyclaw.toml", CONFIG.replace("06:00", "07:00"));
    assert_ne!(agrees("--rev long"), first);

    // What a filter or a replacement makes of a commit is neither taken from the cache nor kept in it.
    let plain = answer("--rev long");
    repo.write(".gitattributes", "*.jsonl filter=short\n");
    repo.sh("git config filter.short.smudge 'head -n 2'")
        .exits(0);
    assert_ne!(answer("--rev long"), plain);
    repo.write(".gitattributes", "");
    assert_eq!(agrees("--rev long"), plain);
    repo.git(&format!("replace long~3:{STOCK} long~90:{STOCK}"));
    assert_ne!(agrees("--rev long"), plain);
    repo.git(&format!("replace -d long~3:{STOCK}"));
    answer("--rev long");
    repo.git("replace --graft long~5");
    agrees("--rev long");
}
