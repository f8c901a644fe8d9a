//! The places that a month's deploys copy files to, and the machines that they run on.

use std::collections::BTreeMap;
use std::fs;

use crate::support::Repo;

/// The text of each file under `web`.
pub type Files = BTreeMap<String, String>;

/// How a team deploys.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Setup {
    Runners,
    /// As `Runners`, with a channel `staging` that `prod` requires.
    Staged,
    /// One kept clone pulls and deploys.
    Server,
}

/// The deploy script. A file `outage` makes it fail, and a file `kill` makes it kill its caller after the copy.
const SCRIPT: &str = r#"pwd -P >"$HOME/ran-in"
[ ! -e "$HOME/outage" ] || exit 1
for place in ${KITTYCLAW_TARGETS:-staging}; do
    rm -rf "$HOME/$place" && cp -r web "$HOME/$place"
done
[ ! -e "$HOME/kill" ] || { exec >/dev/null 2>&1; kill -9 $PPID; }"#;

pub const TARGETS: [&str; 2] = ["eu", "us"];

impl Setup {
    /// A remote with this setup's config, and one page.
    pub fn hub(self) -> Repo {
        let shared = "command = ['./deploy.sh']\npaths = 'web'\ntimeout = '1m'\nretry = { max_runs = 99, backoff = '1s', max_backoff = '1s', rerun_unknown = true }";
        let prod = format!("[channel.prod]\ntargets = ['eu', 'us']\n{shared}");
        let repo = Repo::configured(&match self {
            Self::Runners => format!("sync = 'origin'\n{prod}"),
            Self::Staged => format!(
                "sync = 'origin'\n[channel.staging]\n{shared}\n{prod}\nrequires = 'staging'"
            ),
            Self::Server => prod,
        });
        repo.script("deploy.sh", SCRIPT);
        repo.write("web/index", "home");
        repo.commit("Configure");
        let hub = repo.clone_to("hub.git", "--bare");
        if self == Self::Server {
            hub
        } else {
            hub.with_journal()
        }
    }
}

/// The files in a folder under the sandbox's home.
pub fn files_in(repo: &Repo, folder: &str) -> Files {
    let entries = fs::read_dir(repo.sibling(folder).dir)
        .into_iter()
        .flatten()
        .flatten();
    entries
        .map(|entry| {
            (
                entry.file_name().into_string().unwrap(),
                fs::read_to_string(entry.path()).unwrap(),
            )
        })
        .collect()
}

/// The files of a commit. Each is one line.
pub fn files_of(repo: &Repo, commit: &str) -> Files {
    let listing = repo.git(&format!("grep -e '' {commit}:web"));
    let file = |line: &str| {
        let mut parts = line.rsplit(':');
        let text = parts.next().unwrap().into();
        (parts.next().unwrap().into(), text)
    };
    listing.lines().map(file).collect()
}

/// The name of a bug among `files`, if they have one.
pub fn bug_in(files: &Files) -> Option<&String> {
    files
        .iter()
        .find(|(_, text)| text.starts_with("broken"))
        .map(|(name, _)| name)
}
