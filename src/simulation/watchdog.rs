//! The watchdog in a simulation: its verdicts and its notices.

use super::commands::{Rest, hour_of, if_alive, is_tampered, say, truth};
use super::setup::{GRACE, config};
use super::world::{On, world};
use crate::ledger::policy::Effective;
use crate::ledger::state::{Notice, Topic};
use crate::ledger::{Consistency, Fallback, Transaction};
use crate::model::{Reason, Subject};
use crate::time::{Instant, Span};
use crate::watchdog::rules::{Health, channel_verdict, watching};
use crate::watchdog::{check, deliver};
use crate::workspace::{FOR_A_VERDICT, Workspace};

/// The first half of `watchdog check`: the verdict, if there is one that is free of doubt.
pub(super) fn judge(on: On, workspace: &Workspace) -> Option<Option<Health>> {
    let (name, sealed) = config().channels.first_key_value()?;
    let mut has_excuse = false;
    let mut earlier = None;
    let is_lenient = world(|world| world.machines[on.0].is_lenient);
    let checked = workspace.transact(FOR_A_VERDICT, |transaction, policy| {
        let channel = &policy.rules().channels[name];
        // A freeze excuses slots, and a clone that has not fetched the seal believes a forgery and its own config.
        let state = transaction.state()?;
        let slot = Instant::from_unix(hour_of(transaction.now - GRACE) * 3600);
        let is_frozen = [slot, slot + GRACE]
            .into_iter()
            .any(|at| state.freezes.excusing(name, channel.kind, at).is_some());
        let subject = Subject::Channel(name.clone());
        earlier = state.incidents.get(&subject).cloned();
        has_excuse = is_frozen
            || state.pause_at(&subject, slot + GRACE).is_some()
            || state.pause_at(&subject, transaction.now).is_some()
            || is_lenient && !policy.is_sealed
            || !policy.is_sealed && (is_tampered(on) || truth(|truth| truth.has_forgery));
        let verdict = channel_verdict::judge(
            name,
            channel,
            transaction.state()?,
            &channel_verdict::Observations::default(),
            transaction.now,
        );
        let verdict = watching::conclude(
            verdict,
            policy.rules(),
            transaction.state()?,
            transaction.now,
        );
        check::apply(transaction, policy.rules(), vec![verdict], true)
    });
    let checked = if_alive(on, checked)?;
    say(on, format!("judges {}", checked.status));
    assert!(
        checked.status == Health::Ok || checked.checks[0].incident.is_some(),
        "trouble has no incident"
    );
    if let Some(missed) = earlier
        .filter(|it| checked.resolved.contains(&it.id) && it.reasons.contains(&Reason::Missed))
    {
        let has_evidence =
            truth(|truth| truth.has_forgery || Some(truth.deploys.len() as u64) > missed.successes);
        assert!(has_evidence, "a recovery was announced with no deploy");
    }
    let due = hour_of(checked.checked_at - GRACE);
    let is_covered =
        truth(|truth| truth.has_deployed(&sealed.targets, |deploy| deploy.slot >= due));
    assert!(
        checked.status != Health::Ok || is_covered || has_excuse,
        "a verdict was ok although the slot had no deploy"
    );
    if !workspace.doubts().is_empty() {
        return Some(None);
    }
    let verdict = &checked.checks[0];
    if let Some(incident) = verdict.incident {
        let causes = verdict
            .reasons
            .iter()
            .map(|reason| (incident, reason.clone()));
        truth(|truth| truth.found.extend(causes));
    }
    Some(Some(checked.status))
}

/// Simulates `watchdog check` with one notice, which arrives only if the notifier `works`.
pub(super) fn check(on: On, works: bool) -> Option<Rest> {
    let workspace = on.workspace();
    let recipient = deliver::recipients(config()).next()?;
    let is_skewed = world(|world| world.machines[on.0].skew != Default::default());
    truth(|truth| truth.has_had_skew |= is_skewed);
    judge(on, &workspace)?;
    let claim = |transaction: &mut Transaction, _: &Effective| {
        let notice = deliver::claim(transaction, &recipient)?.pop();
        Ok(notice.map(|notice| (notice, transaction.now, transaction.is_offline())))
    };
    let delivered_before = truth(|truth| truth.delivered.clone());
    let claimed = workspace.transact(Consistency::Exclusive(Fallback::Always), claim);
    let (notice, now, is_offline) = if_alive(on, claimed)??;
    say(
        on,
        format!("sends notice {:.8}; offline: {is_offline}", &*notice.id),
    );
    // A notice may repeat without the remote, after its sender has had its time, or if clocks disagree.
    if !is_offline {
        assert!(
            !delivered_before.contains(&notice.id),
            "a delivered notice was sent again"
        );
        let earlier = truth(|truth| truth.claimed.insert(notice.id.clone(), now));
        let is_apart = |at: &Instant| (now - *at).max(*at - now) >= Span::minutes(1);
        assert!(
            earlier.iter().all(is_apart) || truth(|truth| truth.has_had_skew),
            "two clones sent one notice at once"
        );
    }
    if works {
        arrive(&notice);
    }
    Some(Box::new(move || {
        let result = works.then_some(None).ok_or("it is dead".to_owned().into());
        let recorded = workspace.transact(Consistency::Shared, |transaction, _| {
            deliver::record(
                transaction,
                recipient.name,
                std::slice::from_ref(&notice),
                &result,
            )
        });
        if works && recorded.is_ok() && workspace.doubts().is_empty() {
            truth(|truth| truth.delivered.insert(notice.id));
        }
    }))
}

/// Notes what the notifier has learnt from a notice.
fn arrive(notice: &Notice) {
    truth(|truth| truth.heard.insert(notice.id.clone()));
    if let Topic::Incident(incident) = &notice.topic {
        let causes = incident
            .reasons
            .iter()
            .map(|reason| (incident.id, reason.clone()));
        truth(|truth| truth.told.extend(causes));
    }
}
