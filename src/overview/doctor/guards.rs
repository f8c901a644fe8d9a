//! Whether incidents reach anyone, and how much a seal really protects.

use super::{Diagnosis, Examination, fine, wrong};
use crate::config::FILE_NAME;
use crate::ledger::policy;
use crate::ledger::state::State;
use crate::model::{Level, Subject};
use crate::sys::{self, ssh};
use crate::watchdog::rules::Health;
use crate::workspace::rules::subjects;

impl Examination<'_> {
    /// Reports notifier patterns that match no subject, and subjects that reach no notifier.
    pub(super) fn routing(&self, state: &State) -> Vec<Diagnosis> {
        let config = self.config;
        let watched = subjects::subjects(config, state);
        let mut findings = Vec::new();
        for (name, notifier) in config.notice_receivers() {
            let matches = |pattern: &wildmatch::WildMatch| {
                watched
                    .iter()
                    .chain(&[Subject::Config, Subject::Journal])
                    .any(|it| pattern.matches(&it.to_string()))
            };
            for pattern in notifier.subjects.iter().filter(|pattern| !matches(pattern)) {
                let message = format!(
                    "{name} waits for {:?}, which matches nothing",
                    pattern.pattern()
                );
                let fix = format!(
                    "under [notify.{name}], name a subject as \"channel/NAME\" or \"queue/NAME\""
                );
                findings.push(wrong("routing", Health::Warn, message, fix));
            }
        }
        if !config.has_incident_notifier() {
            findings.push(wrong(
                "notify",
                Health::Warn,
                "no notifier takes incidents, so they reach only whoever reads a check's output",
                format!("add a [notify.NAME] table to {FILE_NAME}; `kittyclaw help notify test` lists the types"),
            ));
            return findings;
        }
        let is_unheard = |subject: &&Subject| !config.routes(subject, Level::Alert);
        findings.extend(watched.iter().filter(is_unheard).map(|subject| {
            wrong(
                "routing",
                Health::Warn,
                format!("an incident of {subject} reaches nobody"),
                "add it to a notifier's `subjects`",
            )
        }));
        findings
    }

    /// Checks the parts of the setup that a seal needs in order to hold against the caller. Reports nothing if there is
    /// neither a seal nor a breach.
    pub(super) fn seal(&self, state: &State) -> Vec<Diagnosis> {
        let breach = self.workspace.policy().breach.clone().map(|breach| {
            wrong(
                "seal",
                Health::Alert,
                breach,
                format!("put {FILE_NAME} back, or seal it again with `kittyclaw seal --key KEY`"),
            )
        });
        let Some(current) = &state.seals.current else {
            return Vec::from_iter(breach);
        };
        let mut findings =
            vec![breach.unwrap_or_else(|| fine("seal", "the config is as it was sealed"))];
        if !current.rules.is_complete {
            let message = "the seal leaves out `sync_timeout`, `keep_logs` and most of a queue's settings; sealing again would cover more";
            findings.push(wrong(
                "seal",
                Health::Warn,
                message,
                "kittyclaw seal --key KEY",
            ));
        }
        let weak_points = policy::weak_points(self.config).into_iter();
        findings.extend(
            weak_points
                .map(|message| wrong("seal", Health::Warn, message, "set it, and seal again")),
        );
        findings.push(match &self.config.sync {
            Some(sync) if sync.reference.starts_with("refs/heads/") && !sync.may_create() && sync.is_required() => {
                fine("seal", "the journal is on a branch; only the host can say whether that is protected, and who has the deploy's credentials")
            }
            sync => {
                let message = match sync {
                    None => "the journal is only here, so whoever can delete it can escape the seal",
                    Some(_) => "the journal can be deleted on the remote, or done without",
                };
                let fix = "set `sync` and `sync_ref = \"refs/heads/journal\"`, leave `sync_create` and `sync_required` out, and protect that branch";
                wrong("seal", Health::Warn, message, fix)
            }
        });
        let own_keys = sys::env("HOME")
            .and_then(|home| std::fs::read_dir(std::path::Path::new(&home).join(".ssh")).ok());
        let files = own_keys
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| path.is_file());
        findings.extend(
            files
                .filter(|path| {
                    ssh::usable_key(path).is_some_and(|key| current.trusted.contains(&key))
                })
                .map(|path| {
                    let message = format!(
                        "{} is trusted and has no passphrase, so any caller here can sign with it",
                        path.display()
                    );
                    wrong(
                        "seal",
                        Health::Warn,
                        message,
                        "give it one with `ssh-keygen -p`, or keep it on another machine",
                    )
                }),
        );
        findings
    }
}
