//! Queues as people keep them: a send changes only what it must in each format, and nothing is misread.

use serde_json::json;

use crate::support::queue::text;
use crate::support::{Repo, column};

pub const MARKS: &str = "posted = { status = ['posted'] }\nmark = { status = 'posted' }";

pub fn kept(path: &str, settings: &str, files: &[(&str, &str)]) -> Repo {
    let repo = Repo::configured(&format!(
        "[queue.posts]\npath = '{path}'\nalternation = false\n{settings}\n"
    ));
    files
        .iter()
        .for_each(|(name, content)| repo.write(name, content));
    repo.commit("Stock");
    repo
}

/// Each format's head, and how it spells a row from its label, text and status.
type Spelling = (&'static str, &'static str, fn(&str, &str, &str) -> String);
const SPELLINGS: [Spelling; 8] = [
    (
        "q.csv",
        "\u{feff}Our posts\n\nplannedFor;text;status\n",
        |at, text, status| format!("{at};\"{text}; \"\"so\"\"\";{status}\n;;\n"),
    ),
    (
        "q.csv",
        "\"status\",\"text\",\"plannedFor\"\n",
        |at, text, status| format!("\"{status}\",\"{text}\nmore\",\"{at}\"\n"),
    ),
    ("q.tsv", "plannedFor\ttext\tstatus\n", |at, text, status| {
        format!("{at}\t\"Owls\" {text}\t{status}\n")
    }),
    ("q.yml", "# Ours\nposts:\n", |at, text, status| {
        format!(
            "  - plannedFor: {at}\n    status: {status}  # by hand\n    text: |\n      é {text}\n\n"
        )
    }),
    ("q.yml", "", |at, text, status| {
        format!("- {{plannedFor: '{at}', text: {text},  status: \"{status}\"}}\n")
    }),
    ("q.yml", "", |at, text, status| {
        format!(
            "- plannedFor: {at}\n  text: '{text}' # don't\n  status: \"{status}\" # or \"draft\"\n"
        )
    }),
    ("q.toml", "# Ours\n", |at, text, status| {
        format!(
            "[[posts]]\nplannedFor = '{at}'\nstatus   = \"{status}\" # by hand\ntext = '{text}'\n\n"
        )
    }),
    ("q.jsonl", "# Ours\n", |at, text, status| {
        format!(
            "{{ \"plannedFor\": \"{at}\", \"n\": 1.50, \"text\": \"{text}\", \"status\": \"{status}\" }}\n"
        )
    }),
];

#[test]
fn a_send_changes_one_value_and_no_other_byte_in_each_format() {
    for (seed, (path, head, spell)) in (0..).zip(SPELLINGS.iter().cycle().take(3 * SPELLINGS.len()))
    {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut days = Vec::from_iter(1..rng.usize(3..6));
        rng.shuffle(&mut days);
        let end = if rng.bool() { "\r\n" } else { "\n" };
        let file = |sent: usize| {
            let row = |&day: &usize| {
                spell(
                    &format!("2026-08-0{day} 09:00"),
                    &text(day),
                    if day <= sent { "posted" } else { "new" },
                )
            };
            (head.to_string() + &String::from_iter(days.iter().map(row))).replace('\n', end)
        };
        let repo = kept(
            path,
            &format!("command = ['true']\n{MARKS}"),
            &[(path, &file(0))],
        );
        for sent in 1..=days.len() {
            repo.ok("queue send");
            assert_eq!(repo.read(path), file(sent), "seed {seed}");
        }
        repo.run("queue send").exits(1);
    }
}

#[test]
fn a_folders_file_is_marked() {
    let page = "---\nplannedFor: 2026-08-01 # soon\n...\nOwls nap\n";
    let repo = kept(
        "blog",
        &format!("command = ['true']\n{MARKS}"),
        &[("blog/a.mdx", page)],
    );
    repo.ok("queue send");
    assert_eq!(
        repo.read("blog/a.mdx").replace("status: posted\n", ""),
        page
    );
    assert!(repo.read("blog/a.mdx").contains("status: posted\n"));
}

#[test]
fn a_folders_file_is_moved_and_its_name_can_be_used_again() {
    let page = "---\nplannedFor: 2026-08-01\n---\nOwls nap\n";
    let repo = kept(
        "blog",
        "command = ['true']\nmove_to = 'posted/'",
        &[("blog/a.md", page), ("posted/a.md", "An earlier post")],
    );
    repo.ok("queue send");
    assert_eq!(
        [repo.read("posted/a.md"), repo.read("posted/a-2.md")],
        ["An earlier post", page]
    );
    assert!(!repo.has("blog/a.md"));
    repo.write("blog/a.md", page.replace("Owls nap", "Gravel is loud"));
    repo.at("2026-09-20T00:00:00Z")
        .ok("queue send")
        .says("sent a");
}

#[test]
fn a_folder_names_what_it_passes_over_and_an_empty_file_hides_nothing() {
    let files = [
        ("blog/a.md", "---\nplannedFor: 2026-08-01\n---\nOwls nap\n"),
        ("blog/b.json", ""),
        ("blog/c.rst", "Pears"),
    ];
    let repo = kept("blog", "", &files);
    assert_eq!(repo.json("queue next")["id"], "a");
    repo.run("queue check").says("c.rst");
}

#[test]
fn a_files_name_is_one_row_composed_or_decomposed() {
    let page = "---\nplannedFor: 2026-08-01\n---\nOwls nap\n";
    let repo = kept("blog", "command = ['true']", &[("blog/caf\u{e9}.md", page)]);
    repo.ok("queue send");
    std::fs::rename(
        repo.dir.join("blog/caf\u{e9}.md"),
        repo.dir.join("blog/cafe\u{301}.md"),
    )
    .unwrap();
    repo.at("2026-12-01T00:00:00Z").run("queue send").exits(1);
}

#[test]
fn yaml_merges_anchors_and_yes_is_true() {
    let rows = "d: &d {status: draft}\ne: &e {lang: en}\nrows:\n- {<<: [*d, *e], id: a, plannedFor: 2026-08-01, text: Gravel}\n\
        - {id: b, plannedFor: 2026-08-02, text: Pears, used: yes}\n- {id: c, plannedFor: 2026-08-03, text: Owls}\n";
    let repo = kept(
        "q.yml",
        "rows = 'rows'\nposted = { status = ['draft'], used = [true] }",
        &[("q.yml", rows)],
    );
    assert_eq!(repo.json("queue next")["id"], "c");
}

#[test]
fn too_many_rows_are_refused() {
    let repo = kept("q.jsonl", "", &[]);
    repo.write("q.jsonl", "{}\n".repeat(500_001));
    repo.run("watchdog check").exits(2).says("500000 rows");
}

fn daily(rows: &[serde_json::Value]) -> String {
    let row = |(number, extra): (usize, &serde_json::Value)| {
        let mut row = json!({ "id": format!("p{number}"), "plannedFor": format!("2026-09-0{number}T09:00:00Z"), "text": text(number) });
        row.as_object_mut()
            .unwrap()
            .extend(extra.as_object().unwrap().clone());
        format!("{row}\n")
    };
    (1..).zip(rows).map(row).collect()
}

#[test]
fn an_added_picture_goes_with_the_pictures() {
    let rows = daily(&[
        json!({ "image": "a.png", "alt": "A heap", "thread": ["More"], "lang": "en" }),
        json!({ "video": "b.mp4" }),
    ]);
    let repo = kept(
        "q.jsonl",
        "slots = '09:00'\nfields.thread = 'thread'\nfields.media = ['video', 'image']",
        &[("q.jsonl", &rows)],
    );
    repo.ok("queue add --text 'Owls nap' --media c.jpg");
    assert_eq!(
        column(&repo.rows_of("q.jsonl"), "image")
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| *it == "c.jpg")
            .count(),
        1
    );
}

#[test]
fn a_swap_keeps_none_of_the_old_content() {
    let rows =
        daily(&[json!({ "image": "a.png", "alt": "A heap", "thread": ["More"], "lang": "en" })]);
    let repo = kept(
        "q.jsonl",
        "slots = '09:00'\nfields.thread = 'thread'",
        &[("q.jsonl", &rows)],
    );
    repo.at("2026-09-01T08:00:00Z").ok(
        "queue swap p1 --text 'Version two' --media v2.png --source-published '2026-09-01 07:00'",
    );
    let file = repo.read("q.jsonl");
    assert!(
        !file.contains("A heap") && !file.contains("More") && file.contains("\"lang\":\"en\""),
        "{file}"
    );
}

#[test]
fn the_gate_finds_a_picture_that_is_not_in_the_commit() {
    let repo = kept(
        "q.jsonl",
        "",
        &[
            ("q.jsonl", &daily(&[json!({ "media": ["img/a.png"] })])),
            ("img/a.png", "x"),
        ],
    );
    repo.write(
        "q.jsonl",
        daily(&[
            json!({ "media": ["img/a.png"] }),
            json!({ "media": ["img/b.png", "https://example.com/c.png"] }),
        ]),
    );
    repo.write("img/b.png", "x");
    repo.git("add q.jsonl");
    repo.run("queue check --staged")
        .exits(2)
        .says("img/b.png")
        .never_says("c.png");
    repo.git("add img");
    repo.ok("queue check --staged");
}

#[test]
fn a_job_within_its_delay_is_no_drift() {
    let repo = kept(
        "q.jsonl",
        "slots = '09:00'\ndelay = '30m'",
        &[("q.jsonl", &daily(&[json!({}), json!({})]))],
    );
    repo.at("2026-09-01T09:25:00Z").ok("queue lag");
    repo.at("2026-09-01T09:35:00Z").run("queue lag").exits(1);
}

#[test]
fn an_undated_queue_whose_slots_pass_is_stalled_until_it_sends() {
    let rows = "{\"text\":\"Gravel is loud\"}\n{\"text\":\"Pears float\"}\n";
    let repo = kept(
        "q.jsonl",
        "slots = '09:00'\nundated = 'now'\ncommand = ['true']",
        &[("q.jsonl", rows)],
    );
    for (now, code) in [
        ("2026-08-31T10:00:00Z", 0),
        ("2026-09-01T08:00:00Z", 1),
        ("2026-09-02T10:00:00Z", 2),
    ] {
        let check = repo.at(now).run("--json watchdog check").exits(code);
        assert_eq!(check.stdout.contains("stalled"), code > 0);
    }
    let later = repo.at("2026-09-02T10:05:00Z");
    later.ok("queue send");
    later.ok("watchdog check");
}

#[test]
fn links_end_where_the_networks_end_them() {
    let post = format!(
        "https://example.com/a\u{3000}{}#AI",
        "新しい記事を公開しました。".repeat(12)
    );
    let repo = kept(
        "q.jsonl",
        "count = 'x'",
        &[("q.jsonl", &daily(&[json!({ "text": post })]))],
    );
    repo.run("queue check").exits(2).says("340");
}

#[test]
fn a_misspelled_status_is_named_and_another_status_is_not() {
    let rows = "plannedFor,text,status\n2026-09-01,Owls nap,Schedueld\n2026-09-02,Lamps curl,Skipped\n2026-09-03,Moss grows,Scheduled\n";
    let repo = kept(
        "q.csv",
        "pending = { status = ['scheduled'] }\ncommand = ['true']",
        &[("q.csv", rows)],
    );
    repo.ok("queue check")
        .says("is \"Schedueld\" and not \"scheduled\"")
        .says("1 warning");
    repo.run("queue send")
        .exits(1)
        .says("the next is due at 2026-09-03");
}
