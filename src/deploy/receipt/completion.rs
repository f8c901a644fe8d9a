//! What a success says beyond its own work: what it took away, which holds it ends, and who is to be told.

use crate::config::{Channel, EventKind};
use crate::deploy::graph::ChannelGraph;
use crate::deploy::rules::releases::holds::{self, HoldStatus};
use crate::deploy::rules::releases::{keeping, listed};
use crate::error::Error;
use crate::ledger::Snapshot;
use crate::ledger::state::{Deployed, Deployment};
use crate::model::{Announcement, Override, Receipt, Subject};
use crate::time::Instant;
use crate::workspace::commits::Commits;

/// Completes a receipt that is dated `at`, if it is the success of a deploy. Returns the warnings for its writer.
pub(crate) fn complete_success(
    commits: Commits<'_>,
    snapshot: &Snapshot,
    channel: &Channel,
    receipt: &mut Receipt,
    at: Instant,
) -> Vec<Error> {
    let is_deploy =
        receipt.origin.within.is_none() && receipt.work.post.is_none() && !channel.is_job();
    if !receipt.is_success() || !is_deploy {
        return Vec::new();
    }
    let all = &snapshot.known_state().channel(&receipt.channel).deployments;
    let names = Vec::from_iter(receipt.target_names().into_iter().map(String::from));
    let targets = Vec::from_iter(all.each(&names).into_iter().map(|(_, deployed)| deployed));
    let live = Vec::from_iter(targets.iter().filter_map(|it| it.current()));
    inherit_base(receipt, &live);

    // A receipt that is dated before what is live now cannot have replaced it.
    let is_superseded = receipt.origin.claim.is_none()
        && targets
            .iter()
            .all(|it| it.current().is_some_and(|live| live.last > at));
    let holds = if channel.guards_releases() && !is_superseded {
        holds::standing(all, &names)
    } else {
        Vec::new()
    };
    // Recording a fact should not wait for the network, so commits are fetched only if they could matter.
    let newest = live
        .iter()
        .map(|it| it.committed_at.unwrap_or(it.first))
        .max();
    let could_matter = receipt.origin.committed_at <= newest || !holds.is_empty();
    let graph = ChannelGraph::new(
        if could_matter {
            commits
        } else {
            commits.offline()
        },
        channel,
    );

    let commit = receipt
        .origin
        .made_on
        .clone()
        .or(receipt.origin.commit.clone());
    let mut loss = keeping::Loss::default();
    if receipt.work.rollback.is_some() {
        let others = targets
            .iter()
            .flat_map(|it| it.exposed())
            .filter(|it| Some(*it) != commit.as_deref());
        receipt.work.undoes = others.map(String::from).collect();
        receipt.work.undoes.dedup();
    } else if channel.guards_releases() && !is_superseded {
        loss = keeping::loss(receipt, &targets, &graph);
        receipt.work.undoes.clone_from(&loss.undone);
    }
    if let Some(commit) = &commit {
        let is_vouched_for = receipt.work.overrides.contains(&Override::RolledBack);
        for hold in &holds {
            // A person's override also ends a hold that git can no longer judge, which would otherwise last for ever.
            if hold.is_ended_by(commit, &graph).unwrap_or(is_vouched_for)
                && !receipt.work.ends_holds.iter().any(|it| it == hold.bad)
            {
                receipt.work.ends_holds.push(hold.bad.into());
            }
            if !is_vouched_for && matches!(hold.judge(commit, &graph), Ok(HoldStatus::Revives(_))) {
                receipt.work.revives = true;
                loss.warnings.push(Error::new(format!(
                    "this deploy brings back {:.10}, which was rolled back",
                    hold.bad
                )));
            }
        }
    }

    receipt.notes.announce = announcement(receipt, targets[0], &loss.leaving, &graph.offline());
    loss.warnings
        .dedup_by(|one, other| one.message == other.message);
    loss.warnings
}

/// Has a receipt count as the commit that an earlier run's command made its own commit on, if it builds on that.
fn inherit_base(receipt: &mut Receipt, live: &[&Deployment]) {
    let own = receipt
        .origin
        .made_on
        .as_ref()
        .or(receipt.origin.commit.as_ref());
    if let Some(earlier) = live
        .iter()
        .find(|it| it.made_on.is_some() && it.commit.as_ref() == own)
    {
        receipt.origin.made_on.clone_from(&earlier.made_on);
    }
}

/// What the notifiers that hear of deploys are to be told, if there are any.
fn announcement(
    receipt: &Receipt,
    before: &Deployed,
    leaving: &[String],
    graph: &ChannelGraph<'_>,
) -> Option<Box<Announcement>> {
    let workspace = graph.commits.workspace;
    let policy = workspace.policy();
    let subject = Subject::Channel(receipt.channel.clone());
    let receivers = policy
        .rules()
        .notice_receivers()
        .filter(|(_, it)| it.hears(EventKind::Deploy, &subject));
    let notifiers = Vec::from_iter(receivers.map(|(name, _)| name.clone()));
    if notifiers.is_empty() {
        return None;
    }
    let mut announcement = Announcement {
        notifiers,
        by: workspace.ledger.writer.author.to_string(),
        ..Announcement::default()
    };
    let live = before.current().and_then(|it| graph.commit_of(it));
    match &receipt.origin.commit {
        Some(commit) if receipt.is_step_back() => {
            announcement.commits = graph.removed(
                commit,
                receipt.work.undoes.last().map(String::as_str).or(live),
            );
        }
        Some(commit) => {
            announcement.commits = graph.added(commit, live);
            announcement.removed = listed(leaving, graph);
        }
        None => {}
    }
    Some(Box::new(announcement))
}
