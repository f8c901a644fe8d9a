//! Registering kittyclaw as git's merge driver for queue files. Like hooks, the settings are local to this clone.

use std::ffi::OsStr;
use std::path::Path;

use super::Repo;
use crate::error::{Context, Result};
use crate::sys::text::shell_word;
use crate::sys::{disk, path};

const ATTRIBUTE: &str = " merge=kittyclaw";

impl Repo {
    /// Makes `program` merge the files at `paths` whenever git's line-based merge would conflict. If `paths` is empty,
    /// the merge driver is removed.
    pub fn set_merge_driver(&self, program: &Path, paths: &[String]) -> Result<()> {
        let file = self.common_dir().join("info/attributes");
        let old = if file.exists() {
            std::fs::read_to_string(&file).context(|| format!("cannot read {}", file.display()))?
        } else {
            String::new()
        };
        let others = old
            .lines()
            .filter(|line| !line.ends_with(ATTRIBUTE))
            .map(|line| format!("{line}\n"));
        let ours = paths.iter().map(|path| {
            format!(
                "{}{ATTRIBUTE}\n",
                crate::sys::json::quote(&format!("/{}", literal_pattern(path)))
            )
        });
        let new = String::from_iter(others.chain(ours));
        if paths.is_empty() {
            self.git
                .command(&["config", "--local", "--remove-section", "merge.kittyclaw"])
                .answer()?;
        } else {
            // If the program is gone, or cannot merge the rows either, git's own conflict markers are left.
            let program = shell_word(&program.to_string_lossy()).replace('%', "%%");
            let driver = format!(
                "if ! git merge-file -q -p %A %O %B >/dev/null && {program} queue --file %P merge %O %A %B; then exit 0; fi; git merge-file -L ours -L base -L theirs %A %O %B"
            );
            self.git
                .command(&["config", "--local", "merge.kittyclaw.driver", &driver])
                .output()?;
        }
        if new.trim_end() != old.trim_end() {
            self.sharing()
                .create_dir(&self.common_dir().join("info"))
                .context(|| format!("cannot write {}", file.display()))?;
            disk::replace(&file, new.as_bytes(), None)?;
        }
        Ok(())
    }
}

/// The gitattributes pattern that matches only `path`.
fn literal_pattern(path: &str) -> String {
    let mut pattern = String::new();
    for c in path.chars() {
        if "*?[\\".contains(c) {
            pattern.push('\\');
        }
        pattern.push(c);
    }
    pattern
}

/// Removes the temporary files that killed merges have left beside the three `versions` that git has given this one.
/// Git runs one merge at a time in a worktree, so no other such file is in use.
pub fn sweep_merge_files(versions: [&Path; 3]) {
    let names = versions.map(|path| path.file_name().unwrap_or_default());
    if !names.iter().all(|name| is_merge_file(name)) {
        return;
    }
    for entry in std::fs::read_dir(path::parent(versions[0]))
        .into_iter()
        .flatten()
        .flatten()
    {
        let name = entry.file_name();
        if is_merge_file(&name) && !names.contains(&&*name) {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

/// Whether `name` is that of a version that git wrote for a merge driver, or of the driver's replacement for one.
fn is_merge_file(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    let is_gits = name
        .strip_prefix(".merge_file_")
        .is_some_and(|random| random.len() == 6);
    is_gits || name.starts_with("..merge_file_") && name.contains(".kittyclaw-tmp-")
}
