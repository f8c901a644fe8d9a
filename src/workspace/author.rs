//! Who is calling, as far as the environment and git's config say. No process is started to find out.

use crate::git::Repo;
use crate::model::Author;
use crate::sys::text::clip;
use crate::sys::{env_text, secrets};

/// The variables in which CI services name whoever started a job.
const CI_ACTORS: [&str; 6] = [
    "GITHUB_TRIGGERING_ACTOR",
    "GITHUB_ACTOR",
    "GITLAB_USER_LOGIN",
    "CIRCLE_USERNAME",
    "BUILDKITE_BUILD_CREATOR",
    "BUILD_REQUESTEDFOR",
];
/// The length limit for each author field, so that a record fits however long the variables are.
const LONGEST: usize = 200;

pub(crate) fn find(repo: &Repo) -> Author {
    let login = || {
        let own = || {
            Some(
                nix::unistd::User::from_uid(nix::unistd::getuid())
                    .ok()??
                    .name,
            )
        };
        env_text("LOGNAME")
            .or_else(|| env_text("USER"))
            .or_else(own)
    };
    let actor = ["KITTYCLAW_ACTOR"]
        .into_iter()
        .chain(CI_ACTORS)
        .find_map(env_text)
        .or_else(|| repo.user())
        .or_else(login);
    let host = nix::unistd::gethostname()
        .ok()
        .map(|name| name.to_string_lossy().into_owned());
    let on_github = || {
        let server = env_text("GITHUB_SERVER_URL").unwrap_or_else(|| "https://github.com".into());
        Some(format!(
            "{server}/{}/actions/runs/{}",
            env_text("GITHUB_REPOSITORY")?,
            env_text("GITHUB_RUN_ID")?
        ))
    };
    let job_url = env_text("CI_JOB_URL")
        .or_else(on_github)
        .map(|url| secrets::mask_url(&url));
    let [actor, host, job_url] =
        [actor, host, job_url].map(|text| Some(clip(&text?, LONGEST).into_owned()));
    Author {
        actor,
        host,
        job_url,
    }
}
