//! Queues that are not JSON Lines.

use serde_json::json;

use crate::support::{Repo, assert_has, column};

const FIRST: &str = "Owls nap,\n\nat \"noon\".";

fn holding(path: &str, settings: &str, files: &[(&str, &str)]) -> Repo {
    let repo = Repo::configured(&format!(
        "[queue.posts]\npath = '{path}'\nalternation = false\nslots = ['13:00']\ncommand = ['true']\n{settings}"
    ));
    files.iter().for_each(|(name, text)| repo.write(name, text));
    repo.commit("Stock");
    repo
}

#[test]
fn every_format_reads_sends_and_has_a_history() {
    let table = "a,2026-08-30,\"Owls nap,\n\nat \"\"noon\"\".\"\n,,\n\nb,2026-08-31,Gravel\n";
    let csv = format!("Posts for August\n\nID,PlannedFor,Text\n{table}");
    let semicolons = "\u{feff}sep=;\r\nid;plannedFor;text\r\na;2026-08-30;\"Owls nap,\r\n\r\nat \"\"noon\"\".\"\r\nb;2026-08-31;Gravel\r\n";
    let yaml = "usual: &usual { plannedFor: 2026-08-31 }\nposts:\n- id: a\n  plannedFor: 2026-08-30\n  <<: *usual\n  text: |-\n    Owls nap,\n\n    at \"noon\".\n- { id: b, <<: *usual, text: Gravel }\n";
    let toml = "[[post]]\nid = 'a'\nplannedFor = 2026-08-30\ntext = '''\nOwls nap,\n\nat \"noon\".'''\n[[post]]\nid = 'b'\nplannedFor = 2026-08-31T00:00:00Z\ntext = 'Gravel'\n";
    let keyed = json!({ "2026-08-30": { "id": "a", "text": FIRST }, "2026-08-31": { "id": "b", "text": "Gravel" } }).to_string();
    let markdown = format!("---\nplannedFor: 2026-08-30\n---\n\n{FIRST}\n");
    let folder = [
        ("q/a.md", &*markdown),
        ("q/b.json", r#"{"plannedFor":"2026-08-31","text":"Gravel"}"#),
        ("q/README.md", "Hello"),
        ("q/a.png", ""),
    ];
    for (path, settings, files) in [
        ("q.csv", "", &[("q.csv", &*csv)][..]),
        ("q.csv", "", &[("q.csv", semicolons)]),
        ("q.tsv", "", &[("q.tsv", &semicolons.replace(';', "\t"))]),
        (
            "q.csv",
            "fields = { id = 1, planned_for = 2, text = 3 }",
            &[("q.csv", table)],
        ),
        ("q.yaml", "", &[("q.yaml", yaml)]),
        ("q.toml", "rows = 'post'", &[("q.toml", toml)]),
        (
            "q.json",
            "fields.planned_for = 'key'",
            &[("q.json", &keyed)],
        ),
        ("q", "", &folder),
    ] {
        let repo = holding(path, settings, files);
        assert_has(
            &repo.json("queue next"),
            json!({ "id": "a", "text": FIRST }),
        );
        assert_has(
            &repo.json("queue lag"),
            json!({ "pending": 2, "ready": 1, "badRows": 0 }),
        );
        repo.ok("queue check --rev HEAD");
        let is_table = path.ends_with("sv");
        if !is_table {
            repo.run("queue realign")
                .exits(2)
                .says("cannot be rewritten");
        }
        repo.ok("queue send").says("sent a").never_says("warning");
        repo.run("queue next").exits(1);
        assert_eq!(repo.git("status --porcelain").is_empty(), !is_table);
        repo.commit("Post");
        let later = repo.at("2026-08-31T13:00:00Z");
        assert_eq!(
            column(&later.json("queue history"), "pending"),
            json!([1, 1]),
            "{path}"
        );
        later.ok("queue done b");
        repo.at("2027-08-31T13:00:00Z").run("queue next").exits(1);
    }
}

#[test]
fn a_fault_is_named_by_its_place() {
    let bomb: String = (1..30)
        .map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9)))
        .collect();
    for (path, text, said) in [
        (
            "q.csv",
            "id,plannedFor,text\n\na,2026-08-30,Owls, at noon\n",
            "q.csv:3: it has more cells",
        ),
        (
            "q.csv",
            "id,plannedFor,text\na,2026-08-30,\"Owls\nb,2026-08-31,Gravel\n",
            "q.csv:2: a quote is never closed",
        ),
        (
            "q.yml",
            "# Posts\n- text: a\n  plannedFor: 2026-08-30\n\n- text: b\n",
            "q.yml:5: no label",
        ),
        ("q.yml", "- text: [a\n", "not valid YAML"),
        (
            "q.yml",
            &format!("a0: &a0 xxxxxxxxxx\n{bomb}"),
            "larger than the limit",
        ),
        ("q.yml", &"- ".repeat(100_000), "nested deeper"),
        (
            "q.toml",
            "title = 'x'\n\n[[post]]\ntext = 'a'\n",
            "q.toml:3: no label",
        ),
        (
            "q.toml",
            &format!("a = {}", "[".repeat(100_000)),
            "not valid TOML",
        ),
        (
            "q/a.md",
            "---\nplannedFor: 2026-08-30\nOwls",
            "q/a.md: its front matter is never closed",
        ),
    ] {
        let ran = holding(path.split('/').next().unwrap(), "", &[(path, text)])
            .run("queue lag")
            .says(said);
        assert_ne!(ran.code, 0);
    }
}

#[test]
fn the_gate_reads_a_staged_folder() {
    let repo = holding(
        "q",
        "fields.planned_for = 'fileDate'",
        &[("q/2026-08-31.txt", "Owls")],
    );
    repo.write("q/2026-09-01-long.txt", "a".repeat(301));
    repo.ok("queue check --staged");
    repo.git("add -A");
    repo.run("queue check --staged")
        .exits(2)
        .says("q/2026-09-01-long.txt");
}

#[test]
fn comments_stay() {
    let row = r#"{"id":"a","plannedFor":"2026-08-30","text":"Owls"}"#;
    let repo = holding(
        "q.jsonl",
        "",
        &[("q.jsonl", &format!("# top\n{row}\n  # end\n"))],
    );
    repo.ok("queue send");
    assert_eq!(repo.read("q.jsonl"), "# top\n  # end\n");
    repo.run("queue lag").exits(1).says("nothing is pending");
}

#[test]
fn a_file_with_no_readable_row_is_an_alert() {
    let repo = holding("q.jsonl", "", &[]);
    repo.write("q.jsonl", "id,plannedFor,text\n");
    repo.run("queue lag").exits(2);
}
