//! Freezes and seals in a simulation, and a caller who tries to get round them.

use std::sync::{Arc, LazyLock};

use ssh_key::PrivateKey;
use ssh_key::private::Ed25519Keypair;

use super::commands::{Rest, is_alive, record_fact, say, truth};
use super::setup::config;
use super::world::{On, world};
use crate::deploy::receipt;
use crate::ledger::journal::line::Signer;
use crate::ledger::{Consistency, policy};
use crate::model::{Body, Freeze, Receipt, Status};
use crate::sys::ssh;
use crate::time::{Clock, Span};
use crate::workspace::seal;

/// The key of whoever seals.
pub(super) fn owner() -> Signer {
    static KEY: LazyLock<PrivateKey> = LazyLock::new(|| Ed25519Keypair::from_seed(&[1; 32]).into());
    Arc::new(|message| ssh::sign_with(&KEY, message))
}

/// Simulates `freeze --for 30m`.
pub(super) fn freeze(on: On) -> Option<Rest> {
    let until = on.now() + Span::minutes(30);
    let freeze = Freeze {
        channel: None,
        until: Some(until),
        ends: None,
        message: None,
        actor: None,
    };
    if record_fact(on, &on.workspace(), |transaction| {
        Ok(transaction.add(Body::Freeze(freeze.clone()))?.record.id)
    }) {
        say(on, format!("freezes until {until}"));
        truth(|truth| truth.frozen_until = truth.frozen_until.max(until));
    }
    None
}

/// Simulates `watchdog pause site --for 30m`.
pub(super) fn pause(on: On) -> Option<Rest> {
    say(on, "pauses the watchdog".into());
    let _ =
        crate::watchdog::pause::pause(&on.workspace(), "site", |now| Some(now + Span::minutes(30)));
    None
}

/// Simulates `seal`, at most once in a history.
pub(super) fn seal(on: On) -> Option<Rest> {
    if truth(|truth| std::mem::replace(&mut truth.has_tried_to_seal, true)) {
        return None;
    }
    let workspace = on.signing(Some(owner()));
    seal::record(
        &workspace,
        &policy::sealed_rules(config(), "salt".into()),
        &[],
    )
    .ok()?;
    let horizon = workspace
        .read(Consistency::Local)
        .ok()?
        .known_state()
        .seals
        .horizon;
    if !is_alive(on) || !workspace.doubts().is_empty() {
        return None;
    }
    say(on, "seals".into());
    truth(|truth| truth.sealed_at = Some(horizon));
    None
}

/// Forges a success, after the seal, for a deploy that never happened. A clone that is cut off and has not fetched the
/// seal does write the receipt.
pub(super) fn forge(on: On) -> Option<Rest> {
    truth(|truth| truth.sealed_at).filter(|sealed_at| on.now() > *sealed_at)?;
    let is_cut_off = world(|world| world.rng.bool());
    world(|world| world.machines[on.0].is_cut_off |= is_cut_off);
    say(on, "claims a success".into());
    truth(|truth| truth.has_forgery = true);
    let receipt = Receipt {
        channel: "site".into(),
        run: "forged".into(),
        status: Status::Success,
        ..Receipt::default()
    };
    record_fact(on, &on.workspace(), |transaction| {
        Ok(transaction.add(Body::Receipt(receipt.clone()))?.record.id)
    });
    None
}

/// Loosens a machine's config after the seal, so that it allows what the sealed config does not.
pub(super) fn tamper(on: On) -> Option<Rest> {
    truth(|truth| truth.sealed_at)?;
    say(on, "loosens its config".into());
    world(|world| world.machines[on.0].is_tampered = true);
    None
}

/// Simulates `receipt void` of the last deploy's success, signed with the owner's key.
pub(super) fn void(on: On) -> Option<Rest> {
    // From here on the deploy may be made again, whatever becomes of this command.
    let receipt = truth(|truth| {
        let deploy = truth
            .deploys
            .last_mut()
            .filter(|deploy| deploy.receipt.is_some())?;
        deploy.is_voided = true;
        deploy.receipt
    })?;
    say(on, format!("voids {}", receipt.short()));
    let _ = receipt::void::void(&on.signing(Some(owner())), &receipt.to_string(), None);
    None
}
