//! The rules that a queue can break, and the messages that report each violation.

use serde::Serialize;

use crate::config::Queue;
use crate::error::Refusal;
use crate::queue::file::row::BadKind;
use crate::queue::{Document, QueueState, Unreadable};

/// A rule that a queue can break. Those that block a commit come first.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Rule {
    Parse,
    Alternation,
    Duplicate,
    DuplicateId,
    MissingMedia,
    Length,
    SameSlot,
    OffSlot,
    Placeholder,
    Misspelled,
    Drift,
    WillExpire,
}

/// One breach of a rule, and the rows involved. A file can have a million breaches, so messages are built on demand.
#[derive(Debug, Clone, Copy)]
pub struct Breach {
    pub rule: Rule,
    pub blocking: bool,
    /// The indices of the rows involved. A breach that involves one row has the same index twice.
    rows: [u32; 2],
    /// The index of the missing file among the row's media files. Only `MissingMedia` uses it.
    file: u16,
}

/// A breach with its message and hint, ready to be shown.
#[derive(Debug, Clone, Serialize)]
pub struct Violation {
    pub rule: Rule,
    pub lines: Vec<usize>,
    pub ids: Vec<String>,
    pub message: String,
    pub hint: String,
    pub blocking: bool,
    /// A human-readable description of each row involved.
    #[serde(skip)]
    pub rows: Vec<String>,
}

impl Rule {
    /// The refusal of a change that would break this rule.
    pub fn refusal(self) -> Refusal {
        match self {
            Self::Parse | Self::Misspelled => Refusal::Parse,
            Self::Alternation => Refusal::Alternation,
            Self::Duplicate => Refusal::Duplicate,
            Self::DuplicateId => Refusal::DuplicateId,
            Self::Length => Refusal::Length,
            Self::MissingMedia => Refusal::MissingMedia,
            Self::SameSlot => Refusal::SameSlot,
            Self::OffSlot => Refusal::OffSlot,
            Self::Placeholder => Refusal::Placeholder,
            Self::Drift => Refusal::Drift,
            Self::WillExpire => Refusal::WillExpire,
        }
    }

    /// Whether breaking this rule stops a commit. The others only warn.
    pub fn blocks(self) -> bool {
        self <= Self::Length
    }

    fn hint(self, fault: Option<BadKind>, queue: &Queue, can_realign: bool) -> String {
        let realign = queue.command_line("realign");
        match self {
            Self::Parse if fault == Some(BadKind::ConflictMarker) => {
                "finish the merge, and delete the markers".into()
            }
            Self::Parse if fault == Some(BadKind::Label) => {
                "mend the row's date, or the queue's settings for dates".into()
            }
            Self::Parse => {
                "a row has a label and a text; `fields` in kittyclaw.toml names them".into()
            }
            Self::Misspelled => {
                "mend the spelling, or list the value under `pending` or `posted` in kittyclaw.toml"
                    .into()
            }
            Self::Alternation if can_realign => {
                format!("give one of them an image or video, or run `{realign}`")
            }
            Self::Alternation => "give one of them an image or video, or another label".into(),
            Self::Duplicate => "reword or drop one of them, or mark it as a repost".into(),
            Self::DuplicateId => "give each row an id of its own".into(),
            Self::Length => "shorten it, or change `max_length` in kittyclaw.toml".into(),
            Self::MissingMedia => "add the file with `git add`, or mend its name".into(),
            Self::WillExpire => "give it an earlier turn, or a later label".into(),
            Self::Placeholder => "finish the text; until then the row is not sent".into(),
            Self::SameSlot | Self::OffSlot | Self::Drift if can_realign => {
                format!("`{realign}` gives each row a slot of its own")
            }
            Self::SameSlot | Self::OffSlot | Self::Drift => {
                "give each row a slot of its own".into()
            }
        }
    }
}

impl Breach {
    pub(in crate::queue) fn between(rule: Rule, one: usize, other: usize) -> Self {
        Self {
            rule,
            blocking: rule.blocks(),
            rows: [one as u32, other as u32],
            file: 0,
        }
    }

    pub(in crate::queue) fn of(rule: Rule, row: usize) -> Self {
        Self::between(rule, row, row)
    }

    pub(in crate::queue) fn of_file(row: usize, file: usize) -> Self {
        Self {
            file: file as u16,
            ..Self::of(Rule::MissingMedia, row)
        }
    }

    /// The name of the file that is missing.
    pub(in crate::queue) fn file(self, document: &Document) -> Option<&String> {
        document.rows[self.rows[0] as usize]
            .post()?
            .media_files
            .get(usize::from(self.file))
    }

    fn rows(self) -> impl Iterator<Item = usize> {
        let [one, other] = self.rows.map(|row| row as usize);
        [one].into_iter().chain((other != one).then_some(other))
    }

    /// The key that identifies a breach across versions: its rule and its rows' ids. Moving the rows
    /// does not change it.
    pub(in crate::queue) fn identity(self, document: &Document) -> (Rule, [&str; 2]) {
        let mut ids = self.rows.map(|row| document.rows[row as usize].id());
        ids.sort_unstable();
        (self.rule, ids)
    }

    /// Builds the breach's message and hint. `state` must be the state in which the breach was found.
    pub fn explain(self, state: QueueState<'_>) -> Violation {
        let QueueState {
            document, queue, ..
        } = state;
        let message = self.message(state).unwrap_or_default();
        let fault = document.rows[self.rows[0] as usize]
            .bad()
            .map(|bad| bad.fault);
        let can_realign = queue.slots.is_some() && document.why_not_relabelled(queue).is_none();
        Violation {
            rule: self.rule,
            lines: self.rows().map(|row| document.rows[row].line).collect(),
            ids: self
                .rows()
                .map(|row| document.rows[row].id().into())
                .collect(),
            hint: self.rule.hint(fault, queue, can_realign),
            message,
            blocking: self.blocking,
            rows: self.rows().map(|row| document.cite(row, queue)).collect(),
        }
    }

    fn message(self, state: QueueState<'_>) -> Option<String> {
        let row = &state.document.rows[self.rows[0] as usize];
        let queue = state.queue;
        Some(match self.rule {
            Rule::Parse => format!("a row cannot be read: {}", row.bad()?.cause),
            Rule::Alternation => "two text-only posts are next to each other".into(),
            Rule::Duplicate => "two posts say nearly the same".into(),
            Rule::DuplicateId => "two rows have the same id".into(),
            Rule::MissingMedia => format!(
                "a row names {}, and there is no such file",
                self.file(state.document)?
            ),
            Rule::Length => format!("a post is too long: {}", row.post()?.excess.as_ref()?),
            Rule::SameSlot if queue.per_slot.most() == 1 => {
                "two rows are labelled for one slot".into()
            }
            Rule::SameSlot => "too many rows are labelled for one slot".into(),
            Rule::OffSlot => {
                let next = queue
                    .slots
                    .as_ref()?
                    .at_or_after(row.post()?.labelled_at()?)?;
                format!(
                    "a label is not on a slot; the next is {}",
                    next.in_zone(queue.zone)
                )
            }
            Rule::Placeholder => {
                format!("a post still says {:?}", row.post()?.placeholder.as_ref()?)
            }
            Rule::Drift => state.project_posts().worst_drift()?.1,
            Rule::Misspelled => format!("a row will not be sent, since {}", row.unknown_status()?),
            Rule::WillExpire => "a row will expire before its turn".into(),
        })
    }
}

impl Violation {
    /// The violation of a file that cannot be read at all.
    pub(in crate::queue) fn of_file(unreadable: &Unreadable, queue: &Queue) -> Self {
        let Unreadable { line, cause } = unreadable;
        Self {
            rule: Rule::Parse,
            lines: vec![*line],
            ids: Vec::new(),
            message: format!("the queue cannot be read: {cause}"),
            hint: Rule::Parse.hint(Some(BadKind::of_reader(cause)), queue, false),
            blocking: true,
            rows: vec![format!("{}:{line}", queue.path)],
        }
    }
}
