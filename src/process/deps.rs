//! Whether `node_modules` holds what `package-lock.json` says.

use std::collections::BTreeMap;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Context, Error, Result};
use crate::sys::limit;

/// How the installed packages compare with the lockfile.
#[derive(Debug, Serialize)]
pub struct Comparison {
    pub ok: bool,
    pub checked: usize,
    pub stale: Vec<Stale>,
}

/// A package that is missing, or is not the version that the lockfile wants.
#[derive(Debug, Serialize)]
pub struct Stale {
    pub name: String,
    pub path: String,
    pub expected: Option<String>,
    /// `None` if it is missing.
    pub installed: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Lockfile {
    lockfile_version: Option<u32>,
    packages: Option<BTreeMap<String, Package>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Package {
    version: Option<String>,
    link: bool,
    dev: bool,
    optional: bool,
    dev_optional: bool,
    extraneous: bool,
}

#[derive(Deserialize)]
struct Manifest {
    version: Option<String>,
}

/// Reads each installed package's own manifest: npm's hidden lockfile only says what npm last did.
pub fn check(dir: &Path) -> Result<Comparison> {
    let path = dir.join("package-lock.json");
    let lockfile: Lockfile =
        read(&path)?.ok_or_else(|| Error::new(format!("{} does not exist", path.display())))?;
    let packages = lockfile
        .packages
        .filter(|_| matches!(lockfile.lockfile_version, Some(2 | 3)))
        .ok_or_else(|| {
            Error::new(format!(
                "{} is not of lockfile version 2 or 3",
                path.display()
            ))
            .hint("run `npm install` with npm 7 or later")
        })?;
    // The other entries are the project's own folders.
    let wanted = packages
        .iter()
        .filter(|(path, package)| path.contains("node_modules/") && !package.link);
    // A manifest that cannot be read is an install that broke off.
    let version = |path| {
        read::<Manifest>(&dir.join(path).join("package.json"))
            .ok()?
            .map(|m| m.version.unwrap_or_default())
    };
    let found: Vec<_> = wanted
        .map(|(path, package)| (path, package, version(path)))
        .collect();
    let dev_omitted = dir.join("node_modules").is_dir()
        && !found
            .iter()
            .any(|(_, package, has)| package.dev && has.is_some());
    let stale = found
        .iter()
        .filter(|(_, package, installed)| match installed {
            None => {
                !(package.optional
                    || package.dev_optional
                    || package.extraneous
                    || package.dev && dev_omitted)
            }
            Some(installed) => package
                .version
                .as_ref()
                .is_some_and(|expected| plain(expected) != plain(installed)),
        });
    let stale: Vec<_> = stale
        .map(|(path, package, installed)| Stale {
            name: path.rsplit("node_modules/").next().unwrap_or(path).into(),
            path: path.to_string(),
            expected: package.version.clone(),
            installed: installed.clone(),
        })
        .collect();
    Ok(Comparison {
        ok: stale.is_empty(),
        checked: found.len(),
        stale,
    })
}

/// A version as the registry spells it.
fn plain(version: &str) -> &str {
    version
        .trim_start_matches(['v', '='])
        .split('+')
        .next()
        .unwrap_or_default()
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let parse = |bytes: Vec<u8>| serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0);
    limit::PACKAGE_FILE
        .read(path)?
        .map(parse)
        .transpose()
        .context(|| format!("cannot read {}", path.display()))
}

impl std::fmt::Display for Stale {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let expected = self.expected.as_deref().unwrap_or("it");
        write!(
            f,
            "{} is {}, and the lockfile wants {expected}",
            self.name,
            self.installed.as_deref().unwrap_or("missing")
        )
    }
}
