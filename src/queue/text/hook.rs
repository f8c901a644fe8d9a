//! How each git hook stands.

use crate::queue::hook::HookSurvey;
use crate::sys::terminal::Text;

pub fn render(survey: &HookSurvey) -> Text {
    let lines = survey.hooks.iter().map(|hook| {
        let chained = if hook.chained {
            ", after the hook that it displaced"
        } else {
            ""
        };
        format!("{}{chained}", hook.describe())
    });
    Text::default().lines(lines)
}
