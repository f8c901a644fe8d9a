//! Helpers for file paths.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::error::{Context, Result};

/// The folder that holds `path`; `.` for a bare file name.
pub fn parent(path: &Path) -> &Path {
    path.parent()
        .filter(|dir| !dir.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

/// Canonicalizes as much of `path` as exists, so that every path to the same file leads to the same lock.
pub fn canonical(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|error| {
        let dangling = if error.kind() == std::io::ErrorKind::NotFound {
            fs::read_link(path).ok()
        } else {
            None
        };
        match (path.parent(), path.file_name(), dangling) {
            (Some(parent), _, Some(target)) => canonical(&parent.join(target)),
            (Some(parent), Some(name), None) => canonical(parent).join(name),
            (Some(parent), None, None) => self::parent(&canonical(parent)).to_owned(),
            (None, ..) => path.to_owned(),
        }
    })
}

/// A path that the user typed, made relative to `root`; absolute if it lies outside `root`.
pub fn from_root(root: &Path, typed: &Path) -> Result<String> {
    let folder = fs::canonicalize(parent(typed)).or_else(|_| std::path::absolute(parent(typed)));
    let folder = folder.context(|| format!("cannot find {}", typed.display()))?;
    let path = folder.join(typed.file_name().unwrap_or_default());
    Ok(path
        .strip_prefix(root)
        .unwrap_or(&path)
        .to_string_lossy()
        .into_owned())
}

/// Whether there is a file at `path` that someone may run.
pub fn is_executable(path: &Path) -> bool {
    std::fs::metadata(path)
        .is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}
