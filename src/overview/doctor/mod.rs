//! Looks for the ways in which a guardrail silently stops guarding.

mod guards;
mod journal;
mod paths;
mod queues;
mod watching;

use serde::Serialize;

use crate::config::Config;
use crate::error::Result;
use crate::git::Repo;
use crate::ledger::Consistency;
use crate::ledger::journal::Journal;
use crate::ledger::policy::Purpose;
use crate::watchdog::rules::Health;
use crate::workspace::Workspace;

/// The result of one of the doctor's checks.
#[derive(Debug, Serialize)]
pub struct Diagnosis {
    pub name: &'static str,
    pub status: Health,
    pub message: String,
    /// The command or line that fixes the problem.
    pub fix: Option<String>,
}

struct Examination<'a> {
    workspace: &'a Workspace,
    repo: &'a Repo,
    config: &'a Config,
    journal: &'a Journal,
}

/// Runs every check. `progress` receives the number of journal bytes read, and the total.
pub fn examine(workspace: &Workspace, progress: impl Fn(u64, u64)) -> Result<Vec<Diagnosis>> {
    let snapshot = workspace.read(Consistency::Local)?;
    let repo = &workspace.repo;
    let config = &*workspace.config(Purpose::Verdict)?;
    let journal = &*workspace.journal;
    let examination = Examination {
        workspace,
        repo,
        config,
        journal,
    };
    let mut findings = Vec::from_iter(examination.hook());
    findings.extend([
        examination.watchdog()?,
        examination.integrity(&snapshot, progress)?,
        examination.old_logs(&snapshot)?,
        examination.depth(),
        examination.sync(),
    ]);
    findings.extend(examination.vanished_config());
    findings.extend(examination.unwatched_channels(&snapshot));
    findings.extend(examination.endless_maintenance());
    findings.extend(examination.unmatched_paths());
    findings.extend(
        config
            .queues
            .iter()
            .map(|(name, queue)| examination.queue(name, queue)),
    );
    findings.extend(examination.notifiers(&snapshot));
    findings.extend(examination.routing(snapshot.known_state()));
    findings.extend(examination.seal(snapshot.known_state()));
    findings.extend(examination.replaced_clock());
    findings.push(examination.zones());
    Ok(findings)
}

fn fine(name: &'static str, message: impl Into<String>) -> Diagnosis {
    Diagnosis {
        name,
        status: Health::Ok,
        message: message.into(),
        fix: None,
    }
}

fn wrong(
    name: &'static str,
    status: Health,
    message: impl Into<String>,
    fix: impl Into<String>,
) -> Diagnosis {
    Diagnosis {
        name,
        status,
        message: message.into(),
        fix: Some(fix.into()),
    }
}
