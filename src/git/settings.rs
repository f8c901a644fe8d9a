//! The user's git settings that are needed to reach a remote: addresses, credentials and proxies.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use super::program::GitCommand;
use crate::error::Result;
use crate::sys;

const LIST: [&str; 4] = ["config", "--list", "--show-scope", "-z"];
const LIST_LIMIT: Duration = Duration::from_secs(30);
/// The config sections that are not passed on, since they concern the user's own files, branches and objects.
const OWN_SECTIONS: [&str; 13] = [
    "core",
    "extensions",
    "include",
    "includeif",
    "branch",
    "submodule",
    "fetch",
    "push",
    "gc",
    "maintenance",
    "pack",
    "repack",
    "index",
];
const CORE_KEYS: [&str; 4] = ["sshcommand", "askpass", "gitproxy", "sharedrepository"];
/// The keys of a remote that are not passed on, since they select which refs and objects to exchange.
const OWN_REMOTE_KEYS: [&str; 5] = ["fetch", "push", "mirror", "promisor", "partialclonefilter"];

/// The environment variables that give the git command `ours` the settings of `theirs`, which runs in the user's
/// repository. The environment is used because settings may hold secrets, which must not appear in a file or argument.
pub(super) fn as_environment(
    theirs: GitCommand,
    ours: GitCommand,
) -> Result<Vec<(String, OsString)>> {
    let list = |git: GitCommand| git.args(LIST).limit(LIST_LIMIT).output();
    let is_local = |scope: &[u8]| scope == b"local" || scope == b"worktree";
    let theirs = list(theirs)?;
    // Git reads the global config in every repository, but its `includeIf` sections may apply to only some.
    let is_conditional = settings(&theirs)
        .any(|(scope, setting)| !is_local(scope) && setting.starts_with(b"includeif."));
    let ours = is_conditional.then(|| list(ours)).transpose()?;
    let is_missing = |setting: &(&[u8], &[u8])| {
        is_local(setting.0)
            || ours
                .as_ref()
                .is_some_and(|ours| settings(ours).all(|own| own != *setting))
    };

    let pairs = settings(&theirs)
        .filter(is_missing)
        .map(|(_, setting)| key_and_value(setting));
    Ok(environment_of(pairs.filter(|[key, _]| {
        is_about_remotes(&key.to_string_lossy())
    })))
}

/// The environment variables that define the remote `copy` as `remote` is, but with no refs that track it. The list is
/// empty if `remote` is an address and not a name.
pub(super) fn untracked_copy(
    git: GitCommand,
    remote: &str,
    copy: &str,
) -> Result<Vec<(String, OsString)>> {
    let listing = git.args(LIST).limit(LIST_LIMIT).output()?;
    let prefix = format!("remote.{remote}.");
    let mut pairs = Vec::new();
    for [key, value] in settings(&listing).map(|(_, setting)| key_and_value(setting)) {
        if let Some(name) = key.to_string_lossy().strip_prefix(&prefix)
            && !name.contains('.')
            && !OWN_REMOTE_KEYS.contains(&name)
        {
            pairs.push([format!("remote.{copy}.{name}").into(), value]);
        }
    }
    Ok(if pairs.is_empty() {
        Vec::new()
    } else {
        environment_of(pairs.into_iter())
    })
}

fn key_and_value(setting: &[u8]) -> [OsString; 2] {
    let mut parts = setting.splitn(2, |byte| *byte == b'\n');
    [
        parts.next().unwrap_or_default(),
        parts.next().unwrap_or(b"true"),
    ]
    .map(|part| OsStr::from_bytes(part).to_owned())
}

/// The environment variables that give git these keys and values.
fn environment_of(pairs: impl Iterator<Item = [OsString; 2]>) -> Vec<(String, OsString)> {
    // Settings that the caller has put in the environment take precedence, so they go last.
    let given = sys::env_text("GIT_CONFIG_COUNT")
        .and_then(|count| count.parse().ok())
        .unwrap_or(0);
    let given =
        (0..given).map(|n: usize| names(n).map(|name| std::env::var_os(name).unwrap_or_default()));
    let pairs = Vec::from_iter(pairs.chain(given));
    let count = ("GIT_CONFIG_COUNT".into(), pairs.len().to_string().into());
    pairs
        .into_iter()
        .enumerate()
        .flat_map(|(n, pair)| names(n).into_iter().zip(pair))
        .chain([count])
        .collect()
}

fn names(n: usize) -> [String; 2] {
    [
        format!("GIT_CONFIG_KEY_{n}"),
        format!("GIT_CONFIG_VALUE_{n}"),
    ]
}

/// The entries of a config listing, each as its scope and its key with the value.
fn settings(listing: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut fields = listing.split(|byte| *byte == 0);
    std::iter::from_fn(move || fields.next().zip(fields.next()))
}

fn is_about_remotes(key: &str) -> bool {
    match (
        key.split('.').next().unwrap_or_default(),
        key.rsplit('.').next().unwrap_or_default(),
    ) {
        ("core", name) => CORE_KEYS.contains(&name),
        ("remote", name) => !OWN_REMOTE_KEYS.contains(&name),
        (section, _) => !OWN_SECTIONS.contains(&section),
    }
}
