//! Running the probes of channels that have `watch_probes`, between deploys.

use std::collections::BTreeMap;

use crate::config::{ProbeSpec, ProbeUrl};
use crate::deploy::{probe, retry};
use crate::error::Result;
use crate::ledger::policy::Purpose;
use crate::ledger::state::ChannelState;
use crate::ledger::{Consistency, Snapshot};
use crate::model::{ChannelName, Probe, Subject};
use crate::sys::text::join;
use crate::watchdog::rules::outages::{SiteFailure, SiteResult};
use crate::watchdog::rules::watching::{self, Selection};
use crate::workspace::Workspace;

/// Each channel's probe result, with its counts of attempts and successes when it was probed.
#[derive(Default)]
pub(super) struct Probed(BTreeMap<ChannelName, (Counts, SiteResult)>);

/// How many attempts and successes a channel has had.
type Counts = (u64, u64);

fn progress(state: &ChannelState) -> Counts {
    (state.all_starts, state.success_count)
}

impl Probed {
    /// Probes all the channels at once. The probes are those of the clone's own file, since they may carry its secrets.
    pub fn run(workspace: &Workspace, selection: Selection<'_>) -> Result<Self> {
        let policy = workspace.policy();
        let rules = policy.rules();
        let own = policy.config(Purpose::Effect)?;
        let is_watched = |name: &ChannelName| {
            let former = rules.channels.get(name).into_iter().flat_map(|it| &it.was);
            former.chain([name]).any(|name| selection.has(name))
                && policy.breach.is_none()
                && rules
                    .channels
                    .get(name)
                    .is_some_and(|it| it.watch_probes && !it.probes.is_empty())
        };
        let (watched, changed): (Vec<_>, Vec<_>) = rules
            .channels
            .iter()
            .filter(|(name, _)| is_watched(name))
            .partition(|(name, channel)| {
                own.channels
                    .get(*name)
                    .is_some_and(|own| own.probes == channel.probes)
            });
        for (name, _) in changed {
            workspace.ledger.doubt(&crate::error::Error::new(format!("the remote's config has other probes for {name}, which are not run until this clone pulls")));
        }
        if watched.is_empty() {
            return Ok(Self::default());
        }
        let snapshot = workspace.read(Consistency::Local)?;
        let _shown = workspace.busy("probing");
        let state = snapshot.state()?;
        let results = std::thread::scope(|scope| {
            let mut running = Vec::new();
            for (name, channel) in watched {
                let deployed = state.channel(name).deployments.each(&channel.targets);
                let mut periods =
                    Vec::from_iter(deployed.iter().filter_map(|(_, it)| it.current()));
                periods.dedup_by_key(|period| &period.commit);
                let is_quiet = watching::why_quiet(
                    rules,
                    state,
                    &Subject::Channel(name.clone()),
                    snapshot.now,
                )
                .is_some();
                if !periods.is_empty()
                    && !is_quiet
                    && !retry::is_running(workspace, &snapshot, name, channel)
                {
                    let commits =
                        Vec::from_iter(periods.iter().map(|period| period.commit.as_deref()));
                    let mut known = state.channel(name).target_urls.iter().collect::<Vec<_>>();
                    // A target that the config no longer lists has been taken down.
                    known.retain(|(target, _)| {
                        channel.targets.is_empty() || channel.targets.contains(target)
                    });
                    let urls = Vec::from_iter(known.into_iter().map(|(_, url)| url.as_str()));
                    let (specs, unusable) = fixed(&channel.probes, &urls);
                    for why in unusable {
                        workspace.ledger.doubt(&crate::error::Error::new(format!(
                            "a probe of {name} is not run: {why}"
                        )));
                    }
                    running.push((name, scope.spawn(move || probe_all(&specs, &commits))));
                }
            }
            Vec::from_iter(
                running
                    .into_iter()
                    .map(|(name, probes)| (name, probes.join().expect("a probe does not panic"))),
            )
        });
        Ok(Self(
            results
                .into_iter()
                .map(|(name, result)| (name.clone(), (progress(state.channel(name)), result)))
                .collect(),
        ))
    }

    /// A channel's probe result; `None` if the probes were not run, or a deploy has happened since.
    pub fn of(&self, snapshot: &Snapshot, name: &ChannelName) -> Option<SiteResult> {
        let (then, result) = self.0.get(name)?;
        (*then == progress(snapshot.known_state().channel(name))).then(|| result.clone())
    }
}

/// A probe for each address that `specs` name, and the reason for each that cannot be made. No probe waits, since no
/// deploy is under way.
fn fixed(specs: &[ProbeSpec], target_urls: &[&str]) -> (Vec<ProbeSpec>, Vec<String>) {
    let mut fixed = Vec::new();
    let mut unusable = Vec::new();
    for spec in specs {
        for address in spec.url.addresses(target_urls) {
            match address {
                Ok(url) => fixed.push(ProbeSpec {
                    url: ProbeUrl::Fixed(url),
                    wait: None,
                    ..spec.clone()
                }),
                Err(why) => unusable.push(why),
            }
        }
    }
    (fixed, unusable)
}

/// Runs the probes, each of which must pass for at least one commit that is live on the channel's targets.
fn probe_all(specs: &[ProbeSpec], commits: &[Option<&str>]) -> SiteResult {
    let run = |specs: &[ProbeSpec], commit| {
        probe::all(specs, probe::Release { commit, urls: &[] }, || false)
    };
    let Some((&first, others)) = commits.split_first() else {
        return Ok(());
    };
    let mut probes = run(specs, first);
    for &commit in others {
        let pairs = specs.iter().cloned().zip(&mut probes);
        let (again, failed): (Vec<_>, Vec<_>) = pairs.filter(|(_, it)| !probe::passed(it)).unzip();
        for (old, new) in failed.into_iter().zip(run(&again, commit)) {
            *old = new;
        }
    }
    let Some(mut message) = probe::failure(&probes) else {
        return Ok(());
    };
    let named = names_of(&probes).into_iter().zip(&probes);
    let failing = Vec::from_iter(
        named
            .filter(|(_, it)| !probe::passed(it))
            .map(|(name, _)| name),
    );
    if failing.len() > 1 {
        message += &format!("; also failing: {}", join(&failing[1..], ", "));
    }
    Err(SiteFailure {
        message,
        probes: failing,
    })
}

/// A name for each probe: its masked address, with a number if an earlier probe's is the same.
fn names_of(probes: &[Probe]) -> Vec<String> {
    let mut seen = BTreeMap::new();
    let mut name = |url| match seen.entry(url).and_modify(|count| *count += 1).or_insert(1) {
        1 => String::from(url),
        number => format!("{url} (number {number})"),
    };
    probes
        .iter()
        .map(|probe| name(probe.url.as_str()))
        .collect()
}
