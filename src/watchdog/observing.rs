//! Recording the deploys of a platform, from the commit that the site itself names.

use std::collections::BTreeMap;

use url::Url;

use super::rules::observation::{self, Response};
use super::rules::watching::Selection;
use crate::config::{Channel, Config};
use crate::deploy::graph::ChannelGraph;
use crate::deploy::live::tip;
use crate::deploy::probe;
use crate::deploy::receipt::complete_success;
use crate::error::{Error, Result};
use crate::git::{Gap, Graph, ObjectId};
use crate::ledger::policy::Purpose;
use crate::ledger::{Consistency, Transaction};
use crate::model::{Body, ChannelName, Observation, Receipt, RunId, Status};
use crate::sys::secrets;
use crate::watchdog::rules::outages::{SiteFailure, SiteResult};
use crate::workspace::Workspace;
use crate::workspace::commits::Commits;

/// For each channel with `observe`, the commit that its page names, or why the site counts as down.
#[derive(Default)]
pub(crate) struct Observed(BTreeMap<ChannelName, Result<ObjectId, String>>);

impl Observed {
    /// Requests all the pages at once. As with probes, only the addresses in the clone's own config are used.
    pub(super) fn look(workspace: &Workspace, selection: Selection<'_>) -> Result<Self> {
        let policy = workspace.policy();
        let own = policy.config(Purpose::Effect)?;
        let mut wanted = Vec::new();
        for (name, channel) in &policy.rules().channels {
            let is_selected = channel
                .was
                .iter()
                .chain([name])
                .any(|name| selection.has(name));
            match &channel.observe {
                Some(_) if !is_selected || policy.breach.is_some() => {}
                Some(url) if own.channel(name).observe.as_ref() == Some(url) => wanted.push((name, channel, url)),
                Some(_) => workspace.ledger.doubt(&Error::new(format!("the remote's config observes another page for {name}, which is not requested until this clone pulls"))),
                None => {}
            }
        }
        let pages = std::thread::scope(|scope| {
            let requests = Vec::from_iter(
                wanted
                    .iter()
                    .map(|(_, _, url)| scope.spawn(|| probe::page(url))),
            );
            Vec::from_iter(
                requests
                    .into_iter()
                    .map(|it| it.join().expect("a request does not panic")),
            )
        });
        let mut observed = Self::default();
        for ((name, channel, url), page) in wanted.into_iter().zip(pages) {
            let find = |page: String| match find_commit(workspace.commits(), channel, &page) {
                Ok(None) => Ok(recorded_commit(workspace, name, &page)),
                found => found,
            };
            let found = match page.map(find) {
                Ok(Ok(Some(commit))) => Ok(commit),
                Ok(Ok(None)) => Err(format!("{} names no commit of this repository", shown(url))),
                Ok(Err(gap)) => {
                    workspace.ledger.doubt(&Error::new(format!(
                        "cannot tell which commit {} names: {gap}",
                        shown(url)
                    )));
                    continue;
                }
                Err(cause) => Err(format!("{} cannot be observed: {cause}", shown(url))),
            };
            observed.0.insert(name.clone(), found);
        }
        Ok(observed)
    }

    /// Adds a success for each page that names a new commit, and a note for each that names an earlier one.
    pub(super) fn record(
        &self,
        transaction: &mut Transaction,
        config: &Config,
        commits: Commits<'_>,
    ) -> Result<()> {
        for (name, found) in &self.0 {
            let channel = config.channel(name);
            let state = transaction.state()?.channel(name);
            let response = match found {
                Ok(commit) => observation::respond(
                    &commit.to_string(),
                    state,
                    &ChannelGraph::new(commits, &channel),
                ),
                Err(_) if state.observed.is_some() => Response::NoteLive,
                Err(_) => Response::Nothing,
            };
            let commit = found.as_ref().ok().copied();
            let note = |commit| {
                Body::Observation(Observation {
                    channel: name.clone(),
                    commit,
                })
            };
            let body = match response {
                Response::Nothing => continue,
                Response::NoteLive => note(None),
                Response::NoteEarlier => note(commit.map(|id| id.to_string())),
                Response::RecordSuccess => {
                    let mut receipt = Receipt {
                        channel: name.clone(),
                        run: RunId::fresh()?,
                        status: Status::Success,
                        origin: commits.workspace.origin_at(commit),
                        ..Receipt::default()
                    };
                    receipt.origin.offline = transaction.is_offline();
                    receipt.notes.message = Some("observed on the site".into());
                    complete_success(
                        commits,
                        transaction,
                        &channel,
                        &mut receipt,
                        transaction.now,
                    );
                    Body::Receipt(receipt)
                }
            };
            transaction.add(body)?;
        }
        Ok(())
    }

    /// Whether the channel's site is up, given what its probes found; `None` if nothing was requested.
    pub(super) fn verdict(
        &self,
        name: &ChannelName,
        probes: Option<SiteResult>,
    ) -> Option<SiteResult> {
        match self.0.get(name) {
            Some(Err(why)) => Some(Err(SiteFailure {
                message: why.clone(),
                probes: Vec::new(),
            })),
            Some(Ok(_)) => probes.or(Some(Ok(()))),
            None => probes,
        }
    }
}

fn shown(url: &Url) -> String {
    secrets::mask_url(url.as_str())
}

/// The live commit, if `page` names it. Its branch may have been squashed and deleted, so that no clone can get it.
fn recorded_commit(workspace: &Workspace, name: &ChannelName, page: &str) -> Option<ObjectId> {
    let snapshot = workspace.read(Consistency::Local).ok()?;
    let live = snapshot
        .known_state()
        .channel(name)
        .deployments
        .of(None)
        .commit()?;
    let words = observation::possible_ids(page);
    words.iter().find(|word| live.starts_with(*word))?;
    live.parse().ok()
}

/// The newest commit of this repository that `page` names. The deployed branch is fetched first, since the platform may
/// have deployed a commit that this clone has not seen.
fn find_commit(
    commits: Commits<'_>,
    channel: &Channel,
    page: &str,
) -> Result<Option<ObjectId>, Gap> {
    let words = observation::possible_ids(page);
    if words.is_empty() {
        return Ok(None);
    }
    let newest = |graph: &mut Graph| {
        let ids = Vec::from_iter(words.iter().filter_map(|word| graph.id(word).ok()));
        let dated = ids
            .into_iter()
            .rev()
            .filter_map(|id| Some((graph.commit(id).ok()?.time, id)));
        dated.max_by_key(|(time, _)| *time).map(|(_, id)| id)
    };
    let searched = tip::watched_branch(commits, channel).and_then(|branch| {
        commits.answer(&[&branch.commit.to_string()], |graph, ids| {
            graph.commit(ids[0])?;
            match newest(graph) {
                Some(found) => Ok(Some(found)),
                // A walk to the root fails for as long as some of the history has not been fetched.
                None => graph.range(&[], ids).map(|_| None),
            }
        })
    });
    // The site may run a hotfix from another branch.
    let searched = match (searched, commits.remote_branches()) {
        (Ok(None), Some(branches)) => {
            let tips = Vec::from_iter(branches.tips.values().map(ObjectId::to_string));
            commits.answer(
                &Vec::from_iter(tips.iter().map(String::as_str)),
                |graph, ids| {
                    ids.iter().try_for_each(|id| graph.commit(*id).map(drop))?;
                    Ok(newest(graph))
                },
            )
        }
        (searched, _) => searched,
    };
    let is_cut_off =
        commits.workspace.repo.default_remote().is_some() && commits.remote_branches().is_none();
    match searched {
        Ok(None) if is_cut_off => Err(Gap::Failed("the remote cannot be reached".into())),
        Err(gap) => commits.with_graph(newest).map(Some).ok_or(gap),
        found => found,
    }
}
