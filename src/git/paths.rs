//! The part of a repository that a channel deploys, as its `paths` name it.
//!
//! An entry is a file, a folder or a glob, and one that begins with `!` takes files out again, as in CI's filters.
//! Git's pathspecs are read too. Where the two differ, the reading that leaves more files in is taken, since a file
//! that is wrongly left out is never deployed.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use globset::{GlobBuilder, GlobSet};

const WILDCARDS: [char; 5] = ['*', '?', '[', '{', '\\'];

/// A set of files, by their paths from the root of the repository.
#[derive(Debug, Clone, Default)]
pub struct Paths(Vec<Entry>);

#[derive(Debug, Clone)]
struct Entry {
    written: String,
    effect: Effect,
    /// The entry as the name of a file or a folder. It is empty for the root.
    literal: String,
    glob: Option<GlobSet>,
    /// What every path that matches begins with.
    prefix: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Effect {
    Include,
    /// The entry takes files out, unless a later entry brings them back.
    Negate,
    /// The entry takes files out wherever it stands, as git's `:(exclude)` does.
    Exclude,
}

impl Paths {
    /// Every file.
    pub const ALL: &Self = &Self(Vec::new());

    /// The files that `entries` name, or every file if there are none.
    pub fn new(entries: &[String]) -> Self {
        Self(entries.iter().map(|entry| Entry::new(entry)).collect())
    }

    /// Exactly these files and folders, whatever characters their names have.
    pub fn literal(names: &[String]) -> Self {
        Self(
            names
                .iter()
                .map(|name| Entry::new(&format!(":(literal){name}")))
                .collect(),
        )
    }

    /// The same set, less these files and folders.
    pub fn without(mut self, names: &[String]) -> Self {
        self.0.extend(
            names
                .iter()
                .map(|name| Entry::new(&format!(":(exclude,literal){name}"))),
        );
        self
    }

    pub fn is_all(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, path: &[u8]) -> bool {
        let mut is_in = self.includes().next().is_none();
        for entry in self.0.iter().filter(|entry| entry.matches(path)) {
            match entry.effect {
                Effect::Include => is_in = true,
                Effect::Negate => is_in = false,
                Effect::Exclude => return false,
            }
        }
        is_in
    }

    /// Whether a file under `folder`, which ends in a slash, could be in the set.
    pub(super) fn reaches_into(&self, folder: &[u8]) -> bool {
        let overlaps = |entry: &Entry| {
            folder.starts_with(entry.prefix.as_bytes())
                || entry.prefix.as_bytes().starts_with(folder)
        };
        self.includes().next().is_none() || self.includes().any(overlaps)
    }

    /// Each entry as it was written, with the files that it names.
    pub(super) fn each_entry(&self) -> impl Iterator<Item = (&str, Self)> {
        self.0.iter().map(|entry| {
            let by_itself = Entry {
                effect: Effect::Include,
                ..entry.clone()
            };
            (&*entry.written, Self(vec![by_itself]))
        })
    }

    fn includes(&self) -> impl Iterator<Item = &Entry> {
        self.0
            .iter()
            .filter(|entry| entry.effect == Effect::Include)
    }
}

impl Entry {
    fn new(written: &str) -> Self {
        let (magic, pattern) = split_magic(written);
        let effect = if written.starts_with('!') {
            Effect::Negate
        } else if magic.contains(&"exclude") {
            Effect::Exclude
        } else {
            Effect::Include
        };
        let literal = super::tree_path(pattern).unwrap_or_default();
        let ignores_case = magic.contains(&"icase");
        let is_glob = ignores_case || literal.contains(WILDCARDS) && !magic.contains(&"literal");
        // To git, `*` crosses a slash. To CI's filters, which are the only source of `!`, it does not.
        let star_stays_in_folder = effect == Effect::Negate || magic.contains(&"glob");
        let prefix = if ignores_case {
            ""
        } else if is_glob {
            literal.split(WILDCARDS).next().unwrap_or_default()
        } else {
            &literal
        };
        let last_name = literal.rsplit('/').next().unwrap_or_default();
        // A `*` that stays in its folder would otherwise name the folders in it too, as `!*.md` would `page.md/`.
        let names_only_files = star_stays_in_folder && last_name.ends_with('*')
            || effect == Effect::Negate && last_name.contains('*') && !written.ends_with('/');
        Self {
            written: written.into(),
            effect,
            glob: is_glob
                .then(|| {
                    glob(
                        &literal,
                        star_stays_in_folder,
                        ignores_case,
                        names_only_files,
                    )
                })
                .flatten(),
            prefix: prefix.into(),
            literal,
        }
    }

    fn matches(&self, path: &[u8]) -> bool {
        let is_named = match path.strip_prefix(self.literal.as_bytes()) {
            Some(rest) => self.literal.is_empty() || rest.is_empty() || rest.starts_with(b"/"),
            None => false,
        };
        is_named
            || self
                .glob
                .as_ref()
                .is_some_and(|glob| glob.is_match(OsStr::from_bytes(path)))
    }
}

/// The magic words of a pathspec, and the pattern after them.
fn split_magic(entry: &str) -> (Vec<&str>, &str) {
    if let Some((words, pattern)) = entry
        .strip_prefix(":(")
        .and_then(|rest| rest.split_once(')'))
    {
        (words.split(',').collect(), pattern)
    } else if let Some(rest) = entry.strip_prefix(':') {
        let pattern = rest.trim_start_matches(['/', '!', '^']);
        let is_excluded = rest[..rest.len() - pattern.len()].contains(['!', '^']);
        (
            Vec::from_iter(is_excluded.then_some("exclude")),
            pattern.strip_prefix(':').unwrap_or(pattern),
        )
    } else {
        (Vec::new(), entry.strip_prefix('!').unwrap_or(entry))
    }
}

/// A matcher for what `pattern` names, and for all that lies under that. A pattern that is no glob, as with a lone
/// `[`, has none, and is only a name.
fn glob(
    pattern: &str,
    star_stays_in_folder: bool,
    ignores_case: bool,
    names_only_files: bool,
) -> Option<GlobSet> {
    // CI's filters read `**.js` as `**/*.js`.
    let spell_out = |name: &str| match name.strip_prefix("**") {
        Some(rest) if !rest.is_empty() => format!("**/*{rest}"),
        _ => name.to_owned(),
    };
    let pattern = Vec::from_iter(pattern.split('/').map(spell_out)).join("/");
    let build = |pattern: &str| {
        GlobBuilder::new(pattern)
            .literal_separator(star_stays_in_folder)
            .case_insensitive(ignores_case)
            .empty_alternates(true)
            .build()
            .ok()
    };
    let mut globs = vec![build(&pattern)?];
    if !names_only_files {
        globs.push(build(&format!("{pattern}/**"))?);
    }
    GlobSet::new(globs).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_read_as_ci_and_as_git_read_them() {
        #[rustfmt::skip]
        let table = [
            // Entries                        In the set                        Not in it
            ("web",                           "web web/a/b",                    "webs/a a/web"),
            ("./web/ Cargo.lock",             "web/a Cargo.lock",               "api/Cargo.lock"),
            (".",                             "a a/b",                          ""),
            ("web/**/*.js",                   "web/app.js web/lib/util.js",     "web/app.css api/app.js"),
            ("*.md",                          "a.md docs/a.md",                 "a.txt"),
            ("{api,web}/",                    "api/a web/a/b",                  "docs/a"),
            ("src/*.{js,ts}",                 "src/a.js src/a.ts",              "src/a.rs"),
            ("app/[slug]/",                   "app/[slug]/page.js",             "app/other/page.js"),
            ("web/** !web/docs/**",           "web/a",                          "web/docs/a api/a"),
            ("web/ !**.md web/keep.md",       "web/a web/keep.md",              "web/a.md web/b/c.md"),
            ("!*.md",                         "a docs/a.md",                    "README.md"),
            ("!**/*.md !*.d/",                "web/page.md/route.js",           "web/a.md conf.d/a"),
            ("!docs/*",                       "docs/deep/a",                    "docs/a"),
            (":!*.md web",                    "web/a",                          "web/a.md"),
            (":(exclude)docs :(icase)WEB",    "web/a",                          "docs/a api/a"),
            (":(glob)*.md",                   "a.md",                           "docs/a.md"),
        ];
        for (entries, inside, outside) in table {
            let paths = Paths::new(&Vec::from_iter(entries.split(' ').map(String::from)));
            for path in inside.split_whitespace() {
                assert!(paths.contains(path.as_bytes()), "{entries} | {path}");
                let folder = &path[..path.rfind('/').map_or(0, |slash| slash + 1)];
                assert!(
                    paths.reaches_into(folder.as_bytes()),
                    "{entries} | {folder}"
                );
            }
            for path in outside.split_whitespace() {
                assert!(!paths.contains(path.as_bytes()), "{entries} | {path}");
            }
        }
    }
}
