//! GitHub's Deployments. Each deploy and rollback becomes one Deployment with one status.
//!
//! GitHub has no key that makes a request safe to repeat. So a Deployment carries its receipt's id, and a sender looks
//! for what an earlier one left before it creates anything.

use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use super::{Failure, Outgoing, web};
use crate::config::{GitHubProject, Secret};
use crate::git::Repo;
use crate::ledger::state::{AnnouncedDeploy, NoticeKind, Topic};
use crate::sys::http::{self, Headers, HttpGet, Reply};
use crate::sys::text::{clip, visible};
use crate::time::Instant;
use crate::workspace::Workspace;

/// The pause between deploys. GitHub asks for a second between requests that create something, and a deploy makes two.
pub const PACE: Duration = Duration::from_secs(2);
/// The wait that GitHub asks for after a rate limit whose reply names no time.
const USUAL_WAIT: Duration = Duration::from_secs(60);
/// GitHub's limit counts characters, so the same number of bytes is always within it.
const MOST_DESCRIPTION: usize = 140;
/// The most bytes of a page of a list. Each of its items has several kilobytes.
const MOST_OF_A_PAGE: u64 = 4 << 20;

/// The project that the config gives, or else the one that the remote's URL ends in.
pub fn project(given: Option<&GitHubProject>, repo: &Repo) -> Result<GitHubProject, String> {
    given
        .cloned()
        .or_else(|| repo.remote_paths().iter().find_map(|path| project_at(path)))
        .ok_or_else(|| "`project` is not set, and no remote's URL ends in owner/repo".into())
}

fn project_at(path: &str) -> Option<GitHubProject> {
    let path = path.trim_end_matches('/');
    let mut segments = path
        .strip_suffix(".git")
        .unwrap_or(path)
        .trim_end_matches('/')
        .rsplit('/');
    let name = segments.next()?;
    GitHubProject::new(segments.next()?, name)
}

/// The Deployments of one project.
pub struct Deployments {
    api: Url,
    project: GitHubProject,
    headers: Headers,
    limit: Duration,
    now: Instant,
}

#[derive(Deserialize)]
struct Deployment {
    id: u64,
    #[serde(default)]
    payload: Value,
}

#[derive(Deserialize)]
struct Status {
    state: String,
}

impl Deployments {
    pub fn new(
        workspace: &Workspace,
        api: &Secret,
        given: Option<&GitHubProject>,
        token_env: &str,
        limit: Duration,
    ) -> Result<Self, String> {
        Ok(Self {
            api: web::reveal(api)?,
            project: project(given, &workspace.repo)?,
            headers: vec![
                web::bearer(token_env)?,
                ("Accept".into(), "application/vnd.github+json".into()),
                ("X-GitHub-Api-Version".into(), "2022-11-28".into()),
            ],
            limit,
            now: workspace.now(),
        })
    }

    /// Fails unless the token can read the project's Deployments. A trial creates none, since a made-up Deployment
    /// would show on a pull request, and could start a workflow.
    pub fn require_access(&self) -> Result<(), Failure> {
        match self.list::<Deployment>(&[], &[("per_page", "1")]) {
            Err(failure) if failure.status == Some(404) => {
                let GitHubProject { owner, name } = &self.project;
                Err(
                    format!("there is no project {owner}/{name}, or the token cannot see it")
                        .into(),
                )
            }
            listed => listed.map(drop),
        }
    }

    /// Creates whichever of the Deployment and its status is not there yet.
    pub fn send(&self, notice: Outgoing<'_>) -> Result<(), Failure> {
        let Topic::Deploy(deploy) = &notice.topic else {
            return Err("GitHub cannot be told of an incident".to_owned().into());
        };
        // A Deployment is of a commit, so GitHub has no place for a receipt that names none.
        let Some(commit) = &deploy.commit else {
            return Ok(());
        };
        let earlier = match self.find(deploy, commit) {
            // A server that will never list must not stop a first attempt. After a passing failure the sender waits,
            // since a runner that died in a batch may have made the Deployment and left no record.
            Err(failure) if notice.attempts == 0 && failure.permanent => None,
            found => found?,
        };
        let description = description(notice.kind, deploy);
        let id = match earlier {
            Some(id) if self.has_succeeded(id)? => return Ok(()),
            Some(id) => id,
            None => self.create(deploy, commit, &description)?,
        };
        let status = json!({ "state": "success", "environment": deploy.channel, "description": description });
        self.post(&[&id.to_string(), "statuses"], &status).map(drop)
    }

    /// The id of the Deployment that was made for `deploy`. GitHub lists the newest first, and deploys are sent in
    /// order, so the first page is enough.
    fn find(&self, deploy: &AnnouncedDeploy, commit: &str) -> Result<Option<u64>, Failure> {
        let query = [
            ("sha", commit),
            ("environment", &*deploy.channel),
            ("per_page", "100"),
        ];
        let listed: Vec<Deployment> = self.list(&[], &query)?;
        let receipt = json!(deploy.receipt);
        Ok(listed
            .iter()
            .find(|it| it.payload["receipt"] == receipt)
            .map(|it| it.id))
    }

    fn has_succeeded(&self, id: u64) -> Result<bool, Failure> {
        let statuses: Vec<Status> =
            self.list(&[&id.to_string(), "statuses"], &[("per_page", "100")])?;
        Ok(statuses.iter().any(|status| status.state == "success"))
    }

    fn create(
        &self,
        deploy: &AnnouncedDeploy,
        commit: &str,
        description: &str,
    ) -> Result<u64, Failure> {
        // The deploy has happened. By default GitHub would first merge the default branch into the ref, and would
        // refuse while any of the commit's checks is pending.
        let deployment = json!({
            "ref": commit,
            "environment": deploy.channel,
            "description": description,
            "payload": { "receipt": deploy.receipt, "targets": deploy.targets },
            "auto_merge": false,
            "required_contexts": [],
        });
        let created: Deployment = serde_json::from_slice(&self.post(&[], &deployment)?.body)
            .map_err(|_| "the reply names no Deployment".to_owned())?;
        Ok(created.id)
    }

    fn list<T: DeserializeOwned>(
        &self,
        rest: &[&str],
        query: &[(&str, &str)],
    ) -> Result<Vec<T>, Failure> {
        let mut url = self.address(rest);
        url.query_pairs_mut().extend_pairs(query);
        let request = HttpGet {
            url: &url,
            headers: &self.headers,
            wanted: &[],
            most: MOST_OF_A_PAGE,
        };
        let reply = self.accepted(http::get(&request, self.limit)?)?;
        serde_json::from_slice(&reply.body).map_err(|_| Failure {
            // A list that was cut short is no JSON at all, and may arrive whole next time.
            permanent: serde_json::from_slice::<Value>(&reply.body).is_ok(),
            .."the reply is not the list that was asked for"
                .to_owned()
                .into()
        })
    }

    fn post(&self, rest: &[&str], body: &Value) -> Result<Reply, Failure> {
        let mut post = web::json(self.address(rest), body);
        post.headers.extend_from_slice(&self.headers);
        self.accepted(web::post_patiently(&post, self.limit, |reply| {
            requested_wait(reply, self.now)
        })?)
    }

    fn accepted(&self, reply: Reply) -> Result<Reply, Failure> {
        let wait = requested_wait(&reply, self.now);
        web::accepted(
            reply,
            wait,
            &self.api,
            web::secrets_in(&self.api, &self.headers),
        )
    }

    fn address(&self, rest: &[&str]) -> Url {
        let GitHubProject { owner, name } = &self.project;
        web::under(
            &self.api,
            ["repos", owner, name, "deployments"]
                .iter()
                .chain(rest)
                .copied(),
        )
    }
}

fn description(kind: NoticeKind, deploy: &AnnouncedDeploy) -> String {
    let verb = if kind == NoticeKind::RolledBack {
        "Rolled back"
    } else {
        "Deployed"
    };
    let text = match &deploy.message {
        Some(message) => format!("{verb} by {}: {message}", deploy.by),
        None => format!("{verb} by {}", deploy.by),
    };
    // GitHub refuses a description with a character of four bytes, as most emoji are.
    let text = visible(&text).replace(|c: char| c.len_utf8() == 4, "\u{fffd}");
    clip(&text, MOST_DESCRIPTION).into_owned()
}

/// How long to wait, if the reply is a rate limit. GitHub answers those with 429, or with the 403 that also means a
/// missing permission.
fn requested_wait(reply: &Reply, now: Instant) -> Option<Duration> {
    if !matches!(reply.status, 403 | 429) {
        return None;
    }
    let number = |name| reply.header(name)?.trim().parse::<u64>().ok();
    if let Some(seconds) = number("retry-after") {
        return Some(Duration::from_secs(seconds));
    }
    if number("x-ratelimit-remaining") == Some(0) {
        let left = number("x-ratelimit-reset")
            .and_then(|reset| reset.checked_sub(now.unix().try_into().ok()?));
        return Some(left.map_or(USUAL_WAIT, Duration::from_secs));
    }
    // A secondary limit may come with neither header, and then only its message tells it from a refusal.
    let is_limit = reply.status == 429
        || web::field(reply, "message").is_some_and(|said| said.contains("rate limit"));
    is_limit.then_some(USUAL_WAIT)
}
