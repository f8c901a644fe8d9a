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
    let [actor, host, job_url] =
        [actor, host, job_url()].map(|text| Some(clip(&text?, LONGEST).into_owned()));
    Author {
        actor,
        host,
        job_url,
    }
}

/// The address of the CI job's page, which also tells this job's records from those of earlier jobs.
fn job_url() -> Option<String> {
    let url = |name| Some(secrets::mask_url(&env_text(name)?));
    let on_github = || {
        let server = url("GITHUB_SERVER_URL").unwrap_or_else(|| "https://github.com".into());
        Some(format!(
            "{server}/{}/actions/runs/{}",
            env_text("GITHUB_REPOSITORY")?,
            env_text("GITHUB_RUN_ID")?
        ))
    };
    // `BUILD_URL` is too common a name to be believed by itself.
    let on_jenkins = || env_text("JENKINS_URL").and(url("BUILD_URL"));
    let on_bitbucket = || {
        Some(format!(
            "{}/pipelines/results/{}",
            url("BITBUCKET_GIT_HTTP_ORIGIN")?,
            env_text("BITBUCKET_BUILD_NUMBER")?
        ))
    };
    // The query is added after the masking, since it is all that tells one build from another.
    let on_azure = || {
        Some(format!(
            "{}/{}/_build/results?buildId={}",
            url("SYSTEM_COLLECTIONURI")?.trim_end_matches('/'),
            env_text("SYSTEM_TEAMPROJECT")?.replace(' ', "%20"),
            env_text("BUILD_BUILDID")?
        ))
    };
    ["CI_JOB_URL", "CIRCLE_BUILD_URL", "BUILDKITE_BUILD_URL"]
        .into_iter()
        .find_map(url)
        .or_else(on_github)
        .or_else(on_jenkins)
        .or_else(on_bitbucket)
        .or_else(on_azure)
}
