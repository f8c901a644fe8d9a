//! What `status`, `report` and `metrics` share.

use std::path::Path;

use serde_json::json;

use super::fleet::FleetFlags;
use super::{Exit, Ui};
use crate::error::Result;
use crate::overview::status::{Overview, overview};
use crate::overview::text::fleet::Surveyed;
use crate::sys::disk;
use crate::sys::terminal::Text;
use crate::watchdog::rules::Health;

/// Whether a view's verdicts are in doubt. Its exit code says that, and nothing of the verdicts themselves.
pub(super) fn doubt(overview: &Overview) -> Health {
    if overview.warnings.is_empty() {
        Health::Ok
    } else {
        Health::Warn
    }
}

/// As [`doubt`], for a fleet.
pub(super) fn exit_of_view(fleet: &Surveyed<Overview>) -> Exit {
    let each = fleet.members.iter().map(|(_, member)| {
        member
            .outcome
            .as_ref()
            .map_or(Exit::UNKNOWN, |overview| doubt(overview).into())
    });
    each.fold(Exit::OK, Exit::max)
}

pub(super) fn emit(ui: Ui, output: Option<&Path>, text: &str, mode: Option<u32>) -> Result<()> {
    match output.filter(|path| *path != Path::new("-")) {
        None if ui.json => ui.show(&json!({ "text": text }), Text::default)?,
        None => ui.raw(text.as_bytes())?,
        Some(path) => {
            disk::replace(path, text.as_bytes(), mode)?;
            ui.confirm(&json!({ "output": path.to_string_lossy() }), || {
                Text::of(format!("wrote {}", path.display()))
            });
        }
    }
    Ok(())
}

impl FleetFlags {
    pub(super) fn overviews(&self, ui: Ui) -> Result<Option<Surveyed<Overview>>> {
        self.survey(
            ui,
            |workspace| overview(workspace, None),
            |overview| overview.status,
        )
    }
}
