//! Whether `node_modules` holds what npm's lockfile says.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::omitted::Omitted;
use super::platform::Platform;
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
    /// The installed version; `None` if the package is missing.
    pub installed: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Lockfile {
    lockfile_version: Option<u32>,
    packages: Option<BTreeMap<String, Package>>,
}

/// An entry of the lockfile.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Package {
    /// The package's real name, if it differs from the folder's name.
    name: Option<String>,
    version: Option<String>,
    /// The package's source: an archive, a git repository and commit, or the folder that a link points to.
    resolved: Option<String>,
    link: bool,
    dev: bool,
    optional: bool,
    /// Whether the package is needed by a dev dependency and by an optional dependency, and by nothing else.
    dev_optional: bool,
    peer: bool,
    extraneous: bool,
    has_install_script: bool,
    os: Value,
    cpu: Value,
    libc: Value,
    optional_dependencies: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
struct Manifest {
    name: Option<String>,
    version: Option<String>,
}

/// An entry of the lockfile, and what is installed in its place.
struct Locked<'a> {
    path: &'a str,
    package: &'a Package,
    installed: Option<Manifest>,
}

/// What `npm ci` would install on this machine.
struct Expectation<'a> {
    omits_dev: bool,
    omits_optional: bool,
    omits_peer: bool,
    platform: Platform,
    /// The names of the optional dependencies of the project and of the installed packages.
    asked_for: BTreeSet<&'a str>,
}

/// Compares the packages installed in `dir` with the lockfile, by reading each package's own manifest. npm's hidden
/// lockfile only records what npm last did, so it is used only for the commit of a git dependency, which no manifest
/// has. `restore` is the install command, if known, whose flags may omit packages.
pub fn check(dir: &Path, restore: &[String]) -> Result<Comparison> {
    let path = Some(dir.join("npm-shrinkwrap.json"))
        .filter(|path| path.exists())
        .unwrap_or_else(|| dir.join("package-lock.json"));
    let lockfile: Lockfile =
        read(&path)?.ok_or_else(|| Error::new(format!("{} does not exist", path.display())))?;
    let (Some(packages), Some(2 | 3)) = (lockfile.packages, lockfile.lockfile_version) else {
        let message = format!("{} is not of lockfile version 2 or 3", path.display());
        return Err(Error::new(message).hint("run `npm install` with npm 7 or later"));
    };
    let is_dependency =
        |path: &str, package: &Package| path.contains("node_modules/") && !package.link;
    let (wanted, own): (Vec<_>, Vec<_>) = packages
        .iter()
        .partition(|(path, package)| is_dependency(path, package));
    let found: Vec<_> = wanted
        .into_iter()
        .map(|(path, package)| Locked {
            path,
            package,
            // An unreadable manifest means an interrupted install, so the package counts as missing.
            installed: read(&dir.join(path).join("package.json")).ok().flatten(),
        })
        .collect();
    let expectation = Expectation::new(
        &found,
        own.iter().map(|(_, package)| *package),
        Omitted::configured(dir, restore),
    );
    let hidden = read::<Lockfile>(&dir.join("node_modules/.package-lock.json"))
        .ok()
        .flatten()
        .and_then(|it| it.packages)
        .unwrap_or_default();
    let mut stale: Vec<_> = found
        .iter()
        .filter_map(|locked| {
            locked
                .stale(&expectation)
                .or_else(|| locked.other_commit(hidden.get(locked.path)))
        })
        .collect();
    for (path, link) in own.iter().filter(|(_, package)| package.link) {
        let Some(folder) = &link.resolved else {
            continue;
        };
        let [leads_to, wanted] = [*path, folder].map(|path| dir.join(path).canonicalize().ok());
        if (leads_to.is_none() || leads_to != wanted)
            && expectation.requires(name_at(path), packages.get(folder).unwrap_or(link))
        {
            let installed = leads_to.map(|_| "something else".into());
            stale.push(Stale {
                name: name_at(path).into(),
                path: (*path).clone(),
                expected: Some(format!("a link to {folder}")),
                installed,
            });
        }
    }
    Ok(Comparison {
        ok: stale.is_empty(),
        checked: found.len()
            + own
                .iter()
                .filter(|(_, package)| package.link && package.resolved.is_some())
                .count(),
        stale,
    })
}

impl<'a> Expectation<'a> {
    fn new(found: &[Locked<'a>], own: impl Iterator<Item = &'a Package>, omitted: Omitted) -> Self {
        let installed = || {
            found
                .iter()
                .filter(|locked| locked.installed.is_some())
                .map(|locked| locked.package)
        };
        // The only trace of an `--omit` flag to `npm ci` is that a non-empty install lacks a whole class of packages.
        let seems_omitted =
            |class: fn(&Package) -> bool| installed().next().is_some() && !installed().any(class);
        let asked_for = own
            .chain(installed())
            .flat_map(|package| package.optional_dependencies.keys());
        Self {
            omits_dev: omitted
                .dev
                .unwrap_or_else(|| seems_omitted(|package| package.dev)),
            omits_peer: omitted
                .peer
                .unwrap_or_else(|| seems_omitted(|package| package.peer)),
            // Omission is not inferred for optional packages: when all are absent, the missing package is most often a
            // binary that the deploy needs.
            omits_optional: omitted.optional.unwrap_or(false),
            platform: Platform::here(),
            asked_for: asked_for.map(String::as_str).collect(),
        }
    }

    /// Whether `npm ci` is certain to install the package. An optional package may fail to build, which npm tolerates.
    fn requires(&self, name: &str, package: &Package) -> bool {
        if package.extraneous || package.dev && self.omits_dev || package.peer && self.omits_peer {
            return false;
        }
        let platforms = [&package.os, &package.cpu, &package.libc];
        let is_for_anywhere = platforms.iter().all(|list| list.is_null());
        if !package.optional && (!package.dev_optional || is_for_anywhere && !self.omits_dev) {
            return true;
        }
        !self.omits_optional
            && !package.has_install_script
            && self.asked_for.contains(name)
            && self.platform.is_listed_by(name, platforms)
    }
}

impl Package {
    /// The commit of a git dependency.
    fn commit(&self) -> Option<&str> {
        Some(
            self.resolved
                .as_ref()
                .filter(|source| source.starts_with("git"))?
                .rsplit_once('#')?
                .1,
        )
    }
}

/// The name of the package in this folder of `node_modules`.
fn name_at(path: &str) -> &str {
    path.rsplit("node_modules/").next().unwrap_or(path)
}

impl Locked<'_> {
    /// The mismatch, if this is a git dependency that npm did not install at the lockfile's commit. `recorded` is the
    /// package's entry in npm's hidden lockfile.
    fn other_commit(&self, recorded: Option<&Package>) -> Option<Stale> {
        let wanted = self.package.commit()?;
        let installed = recorded.and_then(Package::commit);
        (self.installed.is_some() && installed != Some(wanted)).then(|| Stale {
            name: name_at(self.path).into(),
            path: self.path.into(),
            expected: Some(format!("commit {wanted:.10}")),
            installed: Some(installed.map_or("at an unknown commit".into(), |it| {
                format!("at commit {it:.10}")
            })),
        })
    }

    fn stale(&self, expectation: &Expectation<'_>) -> Option<Stale> {
        let Self { path, package, .. } = *self;
        let name = name_at(path);
        let stale = |expected, installed| {
            Some(Stale {
                name: name.into(),
                path: path.into(),
                expected,
                installed,
            })
        };
        let Some(manifest) = &self.installed else {
            return if expectation.requires(name, package) {
                stale(package.version.clone(), None)
            } else {
                None
            };
        };
        let version = manifest.version.as_deref().unwrap_or_default();
        let wanted_name = package.name.as_deref().unwrap_or(name);
        match (&manifest.name, &package.version) {
            (Some(other), expected) if other != wanted_name => stale(
                Some(format!(
                    "{wanted_name}@{}",
                    expected.as_deref().unwrap_or("*")
                )),
                Some(format!("{other}@{version}")),
            ),
            (_, Some(expected)) if plain(expected) != plain(version) => {
                stale(package.version.clone(), Some(version.into()))
            }
            _ => None,
        }
    }
}

/// A version normalised as in the registry, without a leading `v` or `=` and without build metadata.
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
