//! Turning what happened in an attempt into its one terminal receipt and its exit code.

use std::collections::{BTreeSet, HashMap};
use std::io::ErrorKind;

use super::probe;
use crate::config::Channel;
use crate::error::in_words;
use crate::model::{Cause, Observed, Probe, Receipt, Status, Target, Timing};
use crate::sys::limit;
use crate::sys::process::Ending;
use crate::sys::text::{clip, join};

/// The exit code for an attempt that failed a check, even if its command exited with 0.
const CHECK_FAILED: u8 = 2;
/// The exit code when the work succeeded but its receipt could not be written. This is EX_IOERR of sysexits.h.
pub const UNRECORDED: u8 = 74;
/// The exit code when the run was refused, and nothing ran. This is EX_TEMPFAIL.
pub const REFUSED: u8 = 75;
const MOST_MESSAGE: usize = 2000;
/// The most bytes of `meta` in a run's receipt, which must fit in a record even if every byte needs an escape.
const MOST_META: usize = 8 << 10;
const TIMED_OUT: u8 = 124;
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// An attempt's result as it builds up, and the exit code that goes with it.
pub struct Conclusion {
    pub receipt: Receipt,
    pub exit: u8,
}

impl Conclusion {
    /// A conclusion for the attempt that `started` began. It is a success until a failure is recorded.
    pub fn new(started: &Receipt) -> Self {
        Self {
            receipt: Receipt {
                status: Status::Success,
                timing: Timing {
                    follows: started.timing.follows,
                    ..Timing::default()
                },
                observed: Observed::default(),
                ..started.clone()
            },
            exit: 0,
        }
    }

    /// Whether nothing has gone wrong so far.
    pub fn is_success(&self) -> bool {
        self.receipt.is_success()
    }

    /// Marks the attempt as failed. Only the first failure is recorded.
    fn fail(&mut self, exit: u8, cause: Option<Cause>, message: String) {
        if self.is_success() {
            self.receipt.status = Status::Failure;
            self.receipt.observed.cause = cause;
            let reason = self.receipt.notes.message.take();
            let message = reason.map_or(message.clone(), |reason| format!("{message} ({reason})"));
            self.receipt.notes.message = Some(clip(&message, MOST_MESSAGE).into_owned());
            self.exit = exit;
        }
    }

    /// Records how a command ended.
    pub fn ended(&mut self, ending: Ending, channel: &Channel) {
        let timeout = channel.timeout;
        match ending {
            Ending::Exited(code) if channel.success_codes.contains(&code) => {
                self.receipt.observed.exit_code = Some(code)
            }
            Ending::Exited(0) => {
                self.receipt.observed.exit_code = Some(0);
                self.fail(
                    CHECK_FAILED,
                    None,
                    "the command exited with code 0, which `success_codes` does not list".into(),
                );
            }
            Ending::Exited(code) => {
                self.receipt.observed.exit_code = Some(code);
                self.fail(
                    exit_code_of_failure(code),
                    None,
                    format!("the command exited with code {code}"),
                );
            }
            Ending::Cancelled { signal, code } => {
                self.receipt.observed.signal = Some(signal.to_string());
                self.receipt.observed.exit_code = self.receipt.observed.exit_code.or(code);
                // A command that catches the signal may exit 0, which the caller must not take for success.
                let exit = code
                    .filter(|code| *code != 0)
                    .unwrap_or(128 + signal as i32);
                self.receipt.status = Status::Cancelled;
                self.exit = exit_code_of_failure(exit);
            }
            Ending::TimedOut => {
                self.receipt.observed.exit_code = Some(TIMED_OUT.into());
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
                self.receipt.observed.exit_code = Some(exit.into());
                self.fail(
                    exit,
                    Some(Cause::NotStarted),
                    format!("cannot start {program}: {}", in_words(&cause)),
                );
            }
        }
    }

    /// Fails the attempt because its dependencies are not what the lockfile says.
    pub fn stale(&mut self, message: String) {
        self.fail(CHECK_FAILED, Some(Cause::StaleDependencies), message);
    }

    /// Fails an attempt whose worktree could not be brought to its commit.
    pub fn not_started(&mut self, message: String) {
        self.fail(NOT_EXECUTABLE, Some(Cause::NotStarted), message);
    }

    /// Fails an attempt that was to deploy a given commit, but whose command moved the checkout to the commit `other`.
    pub fn strayed(&mut self, other: &str) {
        self.fail(CHECK_FAILED, None, format!("the command moved to {other:.10}, which is not the commit that it was given; it must not pull here"));
    }

    /// Copies the steps' `meta`, as far as it fits. A later step's value replaces an earlier one's.
    fn add_meta(&mut self, steps: &[Receipt]) {
        let meta = &mut self.receipt.notes.meta;
        meta.extend(steps.iter().flat_map(|step| step.notes.meta.clone()));
        let mut size = 0;
        meta.retain(|key, value| {
            let needed = key.len() + value.len();
            let fits = size + needed <= MOST_META;
            size += if fits { needed } else { 0 };
            fits
        });
    }

    /// Merges the steps that the command wrote into the result.
    ///
    /// The `required` targets are checked only if a successful step names a target, since a step that names none covers
    /// all.
    pub fn gather(&mut self, steps: &[Receipt], required: &[String]) {
        let targets_of = |status| {
            steps
                .iter()
                .filter(move |step| step.status == status)
                .flat_map(|step| &step.work.targets)
        };
        self.add_targets(targets_of(Status::Success));
        self.add_meta(steps);
        self.receipt.observed.probes = steps
            .iter()
            .flat_map(|step| step.observed.probes.clone())
            .collect();
        if let Some(step) = steps
            .iter()
            .find(|step| step.status.is_terminal() && !step.is_success())
        {
            let of = if step.work.targets.is_empty() {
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
        let listed = required;
        // Steps that name no target say nothing about which were done.
        let required = if done.is_empty() { &[][..] } else { listed }.iter();
        let lacking = required
            .chain(targets_of(Status::Started).map(|target| &target.name))
            .filter(|name| !done.contains(name.as_str()));
        let lacking = BTreeSet::from_iter(lacking);
        let failed = || {
            steps
                .iter()
                .filter(|step| step.status.is_terminal() && !step.is_success())
        };
        if failed().all(|step| !step.work.targets.is_empty()) {
            let names = failed()
                .flat_map(|step| &step.work.targets)
                .map(|target| &target.name);
            let unreached = listed
                .iter()
                .filter(|name| !done.contains(name.as_str()) && failed().next().is_some());
            self.receipt.observed.failed_targets =
                BTreeSet::from_iter(names.chain(unreached).chain(lacking.clone()))
                    .into_iter()
                    .cloned()
                    .collect();
        }
        let lacking = join(lacking, ", ");
        if !lacking.is_empty() {
            self.fail(
                CHECK_FAILED,
                Some(Cause::MissingTarget),
                format!("no step succeeded for {lacking}"),
            );
        }
    }

    /// Adds targets that the receipt does not name yet.
    pub fn add_targets<'a>(&mut self, targets: impl IntoIterator<Item = &'a Target>) {
        let known = &mut self.receipt.work.targets;
        let mut places: HashMap<String, usize> = known
            .iter()
            .map(|target| target.name.clone())
            .zip(0..)
            .collect();
        for target in targets {
            let place = *places.entry(target.name.clone()).or_insert(known.len());
            match known.get_mut(place) {
                Some(known) => known.url = target.url.clone().or(known.url.take()),
                None => known.push(target.clone()),
            }
        }
    }

    /// Records how the `verify` command ended. The work is already done, so a failure counts as a failed probe.
    pub fn verified(&mut self, ending: Ending, channel: &Channel) {
        let why = match &ending {
            Ending::Exited(0) => return,
            Ending::Exited(code) => format!("exited with code {code}"),
            Ending::NotStarted { program, cause } => {
                format!("cannot start {program}: {}", in_words(&cause))
            }
            Ending::TimedOut | Ending::Cancelled { .. } => "was stopped".into(),
        };
        self.unverified(format!("`verify` {why}"));
        if let Ending::Cancelled { signal, .. } = ending {
            self.ended(Ending::Cancelled { signal, code: None }, channel);
        }
    }

    /// Fails an attempt whose work is done, but could not be verified.
    pub fn unverified(&mut self, message: String) {
        self.fail(CHECK_FAILED, Some(Cause::ProbeFailed), message);
    }

    /// Records the results of the probes.
    pub fn probed(&mut self, probes: Vec<Probe>) {
        if let Some(message) = probe::failure(&probes) {
            self.unverified(message);
        }
        self.receipt.observed.probes.extend(probes);
    }
}

/// The exit code for a command that failed with `code`. `UNRECORDED` and `REFUSED` become 1, since those two codes
/// carry guarantees that only `run` can give.
fn exit_code_of_failure(code: i32) -> u8 {
    match code as u8 {
        UNRECORDED | REFUSED => 1,
        code => code,
    }
}

/// The receipt, shrunk or split to fit the size limit of a record, however many steps there were. Details that the
/// steps also hold are dropped first. If that is not enough, a success is split by target, so that every target counts.
pub fn in_parts(receipt: &Receipt) -> Vec<Receipt> {
    // 1 KiB is reserved for the keys that every record has.
    const ROOM: usize = limit::RECORD.bytes - 1024;
    let fits = |receipt: &Receipt| serde_json::to_vec(receipt).is_ok_and(|json| json.len() <= ROOM);
    let mut receipt = receipt.clone();
    if !fits(&receipt) {
        receipt
            .observed
            .probes
            .retain(|probe| !probe::passed(probe));
        receipt.observed.probes.truncate(1);
        receipt.observed.failed_targets.clear();
        receipt
            .work
            .targets
            .iter_mut()
            .for_each(|target| target.url = None);
    }
    let half = receipt.work.targets.len() / 2;
    if fits(&receipt) || half == 0 {
        return vec![receipt];
    }
    let mut rest = receipt.clone();
    rest.work.targets = receipt.work.targets.split_off(half);
    rest.notes.announce = None;
    let mut parts = in_parts(&receipt);
    if receipt.is_success() {
        parts.extend(in_parts(&rest));
    }
    parts
}
