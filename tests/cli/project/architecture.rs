//! The shape of the source, as docs/architecture.md describes it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// From the top to the bottom. A module imports only from those after it.
const LAYERS: [&str; 16] = [
    "cli",
    "simulation",
    "overview",
    "watchdog",
    "deploy",
    "queue",
    "notify",
    "process",
    "workspace",
    "ledger",
    "config",
    "model",
    "git",
    "time",
    "sys",
    "error",
];

/// What a layer may not import, although it lies below.
const OUT_OF_REACH: [(&str, &[&str]); 3] = [
    ("cli", &["git"]),
    ("deploy", &["queue"]),
    ("process", &["workspace", "ledger"]),
];

/// What only the operations of a feature may name. Its rules and its text take values and return values.
const EFFECTS: [&str; 9] = [
    "Workspace",
    "Snapshot",
    "Transaction",
    "Repo,",
    "Repo;",
    "std::fs",
    "std::process",
    "sys::disk",
    "Store<",
];

struct Source {
    /// From `src`.
    path: PathBuf,
    layer: String,
    text: String,
}

fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut found = Vec::new();
    let mut folders = vec![root.clone()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap() {
            let full = entry.unwrap().path();
            let path = full.strip_prefix(&root).unwrap().to_owned();
            let layer = path
                .iter()
                .next()
                .unwrap()
                .to_str()
                .unwrap()
                .replace(".rs", "");
            if full.is_dir() {
                folders.push(full);
            } else if path.extension().is_some_and(|end| end == "rs")
                && !["lib", "main"].contains(&&*layer)
            {
                let text = fs::read_to_string(full).unwrap();
                found.push(Source { path, layer, text });
            }
        }
    }
    assert!(found.len() > 100);
    found
}

fn first_word(text: &str) -> &str {
    text.trim_start()
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .next()
        .unwrap()
}

/// The top-level modules that `text` names after `crate::`, alone or in braces.
fn imports(text: &str) -> Vec<&str> {
    let paths = text.split("crate::").skip(1);
    let names = paths.flat_map(|path| match path.strip_prefix('{') {
        Some(list) => list
            .split(';')
            .next()
            .unwrap()
            .split(',')
            .map(first_word)
            .collect(),
        None => vec![first_word(path)],
    });
    names.filter(|name| LAYERS.contains(name)).collect()
}

fn forbidden<'a>(layer: &str, text: &'a str) -> Vec<&'a str> {
    let rank = |name: &str| {
        LAYERS
            .iter()
            .position(|known| *known == name)
            .expect("every module is in a layer")
    };
    let is_out_of_reach = |name: &str| {
        OUT_OF_REACH
            .iter()
            .any(|(from, to)| *from == layer && to.contains(&name))
    };
    let own = rank(layer);
    imports(text)
        .into_iter()
        .filter(|name| rank(name) < own || is_out_of_reach(name))
        .collect()
}

#[test]
fn no_import_points_up_the_layers() {
    assert_eq!(
        forbidden(
            "queue",
            "use crate::{sys, deploy::x}; crate::watchdog::y(); crate::time"
        ),
        ["deploy", "watchdog"]
    );
    assert_eq!(forbidden("cli", "use crate::git::Repo;"), ["git"]);
    assert_eq!(forbidden("deploy", "use crate::queue::format;"), ["queue"]);
    for Source { path, layer, text } in sources() {
        assert_eq!(forbidden(&layer, &text), [""; 0], "in {}", path.display());
    }
}

#[test]
fn only_the_ledger_appends() {
    for Source { path, layer, text } in sources() {
        assert!(
            layer == "ledger" || !text.contains("Appender"),
            "in {}",
            path.display()
        );
    }
}

/// The kind and the name of the item that `line` declares with a plain `pub`.
fn public_item(line: &str) -> Option<(&str, &str)> {
    let declaration = line.trim_start().strip_prefix("pub ")?;
    let declaration = declaration
        .strip_prefix("const ")
        .filter(|rest| rest.starts_with("fn "))
        .unwrap_or(declaration);
    let (kind, name) = declaration
        .split_once(' ')
        .map(|(kind, rest)| (kind, first_word(rest)))?;
    ["struct", "enum", "trait", "type", "fn", "const"]
        .contains(&kind)
        .then_some((kind, name))
}

#[test]
fn the_name_of_a_public_type_means_one_thing() {
    let mut homes = BTreeMap::<String, Vec<PathBuf>>::new();
    for Source { path, text, .. } in sources() {
        let items = text.lines().filter_map(public_item);
        for (_, name) in
            items.filter(|(kind, name)| !["fn", "const"].contains(kind) && !name.is_empty())
        {
            homes.entry(name.into()).or_default().push(path.clone());
        }
    }
    homes.retain(|_, paths| paths.len() > 1);
    assert_eq!(homes, BTreeMap::new());
}

#[test]
fn rules_and_text_do_no_io() {
    let is_pure = |path: &Path| {
        path.iter()
            .skip(1)
            .any(|folder| folder == "rules" || folder == "text")
    };
    let pure = Vec::from_iter(sources().into_iter().filter(|it| is_pure(&it.path)));
    assert!(pure.len() > 50);
    for Source { path, text, .. } in pure {
        for name in EFFECTS {
            assert!(!text.contains(name), "{name} in {}", path.display());
        }
    }
}

#[test]
fn a_command_leaves_the_journal_and_git_to_its_operation() {
    for Source { path, text, .. } in sources().iter().filter(|it| it.layer == "cli") {
        for name in [
            "transact(",
            "Consistency",
            "workspace.ledger",
            "workspace.repo",
        ] {
            assert!(!text.contains(name), "{name} in {}", path.display());
        }
    }
}

#[test]
fn a_command_leaves_its_tables_and_colours_to_its_feature() {
    // These two print what the others give them.
    let printers = [Path::new("cli/ui.rs"), Path::new("cli/stream.rs")];
    for Source { path, layer, text } in sources() {
        if layer == "cli" && !printers.contains(&&*path) {
            for name in ["Cell::", "Tone::", " table(", ".tagged("] {
                assert!(!text.contains(name), "{name} in {}", path.display());
            }
        }
    }
}

#[test]
fn the_formats_know_nothing_of_the_rest_of_the_queue() {
    let mut formats = sources();
    formats.retain(|source| source.path.starts_with("queue/format"));
    assert!(!formats.is_empty());
    for Source { path, text, .. } in formats {
        assert!(!imports(&text).contains(&"queue"), "in {}", path.display());
    }
}
