//! From what happened in an attempt to its one terminal receipt and exit code.

use std::collections::BTreeSet;
use std::io::ErrorKind;

use super::child::Ending;
use super::probe;
use crate::model::record::{Cause, Probe, Receipt, Status, Target};
use crate::sys::text::join;
use crate::time::Span;

/// The command exited 0, and the attempt failed all the same.
const CHECK_FAILED: u8 = 2;
const TIMED_OUT: u8 = 124;
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

pub struct Conclusion {
    pub receipt: Receipt,
    pub exit: u8,
}

impl Conclusion {
    /// A success until something says otherwise.
    pub fn new(started: &Receipt) -> Self {
        Self {
            receipt: Receipt {
                status: Status::Success,
                reason: None,
                ..started.clone()
            },
            exit: 0,
        }
    }

    pub fn is_success(&self) -> bool {
        self.receipt.is_success()
    }

    /// Only the first failure counts.
    fn fail(&mut self, exit: u8, cause: Option<Cause>, message: String) {
        if self.is_success() {
            self.receipt = Receipt {
                status: Status::Failure,
                reason: cause,
                message: Some(message),
                ..self.receipt.clone()
            };
            self.exit = exit;
        }
    }

    pub fn ended(&mut self, ending: Ending, timeout: Span) {
        match ending {
            Ending::Exited(0) => self.receipt.exit_code = Some(0),
            Ending::Exited(code) => {
                self.receipt.exit_code = Some(code);
                self.fail(
                    code as u8,
                    None,
                    format!("the command exited with code {code}"),
                );
            }
            Ending::Cancelled { signal, code } => {
                self.receipt.exit_code = self.receipt.exit_code.or(code);
                // A command that catches the signal may exit 0, which the caller must not take for success.
                let exit = code
                    .filter(|code| *code != 0)
                    .unwrap_or(128 + signal as i32);
                (self.receipt.status, self.exit) = (Status::Cancelled, exit as u8);
            }
            Ending::TimedOut => {
                self.receipt.exit_code = Some(TIMED_OUT.into());
                self.fail(
                    TIMED_OUT,
                    Some(Cause::Timeout),
                    format!("it was stopped at its timeout of {timeout}"),
                );
            }
            Ending::NotStarted { program, cause } => {
                let exit = if cause.kind() == ErrorKind::NotFound {
                    NOT_FOUND
                } else {
                    NOT_EXECUTABLE
                };
                self.receipt.exit_code = Some(exit.into());
                self.fail(
                    exit,
                    Some(Cause::NotStarted),
                    format!("cannot start {program}: {cause}"),
                );
            }
        }
    }

    pub fn stale(&mut self, message: String) {
        self.fail(CHECK_FAILED, Some(Cause::StaleDependencies), message);
    }

    /// `required` is lacking only where the steps name targets at all: naming none stands for all.
    pub fn gather(&mut self, steps: &[Receipt], required: &[String]) {
        let targets_of = |status| {
            steps
                .iter()
                .filter(move |step| step.status == status)
                .flat_map(|step| &step.targets)
        };
        self.add_targets(targets_of(Status::Success));
        self.receipt.probes = steps.iter().flat_map(|step| step.probes.clone()).collect();
        if let Some(step) = steps
            .iter()
            .find(|step| step.status.is_terminal() && !step.is_success())
        {
            let of = if step.targets.is_empty() {
                String::new()
            } else {
                format!(" for {}", join(step.target_names(), ", "))
            };
            self.fail(
                CHECK_FAILED,
                Some(Cause::StepFailed),
                format!("a step{of} ended as {}", step.status),
            );
        }
        let done: BTreeSet<_> = targets_of(Status::Success)
            .map(|target| target.name.as_str())
            .collect();
        let required = required.iter().filter(|_| !done.is_empty());
        let lacking = required
            .chain(targets_of(Status::Started).map(|target| &target.name))
            .filter(|name| !done.contains(name.as_str()));
        let lacking = join(BTreeSet::from_iter(lacking), ", ");
        if !lacking.is_empty() {
            self.fail(
                CHECK_FAILED,
                Some(Cause::MissingTarget),
                format!("no step succeeded for {lacking}"),
            );
        }
    }

    pub fn add_targets<'a>(&mut self, targets: impl IntoIterator<Item = &'a Target>) {
        for target in targets {
            match self
                .receipt
                .targets
                .iter_mut()
                .find(|known| known.name == target.name)
            {
                Some(known) => known.url = target.url.clone().or(known.url.take()),
                None => self.receipt.targets.push(target.clone()),
            }
        }
    }

    pub fn probed(&mut self, probes: Vec<Probe>) {
        if let Some(message) = probe::failure(&probes) {
            self.fail(CHECK_FAILED, Some(Cause::ProbeFailed), message);
        }
        self.receipt.probes.extend(probes);
    }
}
