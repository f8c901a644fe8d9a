//! Which classes of package npm is configured to leave out.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::sys::{self, limit};

/// What npm's configuration says of each class: `Some(true)` to omit it, `Some(false)` to include it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Omitted {
    pub dev: Option<bool>,
    pub optional: Option<bool>,
    pub peer: Option<bool>,
}

/// The values that one source of configuration gives each key.
type Layer = BTreeMap<String, Vec<String>>;

const KEYS: [&str; 4] = ["omit", "include", "production", "only"];

impl Omitted {
    /// Reads npm's configuration for the project in `dir`. `command` is the install command, if known.
    pub fn configured(dir: &Path, command: &[String]) -> Self {
        let user_file = variable("userconfig")
            .map(PathBuf::from)
            .or_else(|| Some(Path::new(&sys::env("HOME")?).join(".npmrc")));
        let files = [dir.join(".npmrc")]
            .into_iter()
            .chain(user_file)
            .map(|file| {
                let bytes = limit::CONFIG.read(&file).ok().flatten().unwrap_or_default();
                of_file(&encoding_rs::UTF_8.decode(&bytes).0)
            });
        let environment = KEYS
            .into_iter()
            .filter_map(|key| Some((key.into(), words(&variable(key)?))))
            .collect();
        let layers: Vec<_> = [of_flags(command), environment]
            .into_iter()
            .chain(files)
            .collect();
        Self::of(
            &layers,
            sys::env("NODE_ENV").is_some_and(|name| name == "production"),
        )
    }

    /// Combines the layers. The first layer that has a key decides its value, and `include` overrides `omit`.
    fn of(layers: &[Layer], is_production: bool) -> Self {
        let values = |key: &str| layers.iter().find_map(|layer| layer.get(key));
        let has =
            |key, value: &str| values(key).is_some_and(|all| all.iter().any(|one| one == value));
        let is_production = is_production && values("omit").is_none()
            || has("production", "true")
            || has("only", "prod")
            || has("only", "production");
        let class = |name| {
            if has("include", name) || name == "dev" && has("production", "false") {
                Some(false)
            } else if has("omit", name) || name == "dev" && is_production {
                Some(true)
            } else {
                None
            }
        };
        Self {
            dev: class("dev"),
            optional: class("optional"),
            peer: class("peer"),
        }
    }
}

fn variable(key: &str) -> Option<String> {
    let name = format!("npm_config_{key}");
    sys::env_text(&name).or_else(|| sys::env_text(&name.to_uppercase()))
}

fn words(value: &str) -> Vec<String> {
    value
        .split(|c: char| !c.is_alphabetic())
        .filter(|word| !word.is_empty())
        .map(Into::into)
        .collect()
}

fn of_file(text: &str) -> Layer {
    let mut layer = Layer::new();
    for line in text
        .split(['\r', '\n'])
        .filter_map(|line| line.split([';', '#']).next())
    {
        let (key, value) = line.split_once('=').unwrap_or((line, "true"));
        let key = key.trim();
        match key.strip_suffix("[]") {
            Some(list) => layer.entry(list.into()).or_default().extend(words(value)),
            None => _ = layer.insert(key.into(), words(value)),
        }
    }
    layer
}

/// The settings in a command's flags. The command may be a line for `sh -c`, so each argument is split into words.
fn of_flags(command: &[String]) -> Layer {
    let mut layer = Layer::new();
    let mut arguments = command
        .iter()
        .flat_map(|argument| argument.split_whitespace());
    while let Some(argument) = arguments.next() {
        let (key, value) = match argument.strip_prefix("--") {
            Some(key @ ("omit" | "include" | "only")) => {
                (key, arguments.next().unwrap_or_default())
            }
            Some("no-optional") => ("omit", "optional"),
            Some(flag) => flag.split_once('=').unwrap_or((flag, "true")),
            None => continue,
        };
        layer.entry(key.into()).or_default().extend(words(value));
    }
    layer
}
