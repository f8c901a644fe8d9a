//! Keeping secrets out of the journal. Every record passes through this module as it is added.

use super::Snapshot;
use crate::error::Result;
use crate::model::{Body, Briefing, ChannelName, Receipt, RunId, SendEvent, WorkSubject};
use crate::sys::secrets::Masker;

/// The `meta` keys that say which row of a queue was posted. Masking them would get the row posted again.
const POST_KEYS: [&str; 3] = ["postId", "plannedFor", "postedAt"];

impl Snapshot {
    /// The id under which to store the run `typed`: the one that its latest record has, if it has any.
    pub fn stored_run(&self, typed: &RunId) -> Result<RunId> {
        let records = self.run(typed)?;
        let latest = records
            .iter()
            .rev()
            .find_map(|stored| stored.record.receipt());
        Ok(match latest {
            Some(receipt) => receipt.run.clone(),
            None => Masker::current().name(typed).into(),
        })
    }

    /// The name under which the attempts on the subject `typed` are counted.
    pub fn stored_subject(&self, channel: &ChannelName, typed: &WorkSubject) -> WorkSubject {
        let state = self.known_state().channel(channel);
        let is_in_use = |name: &str| {
            state
                .all_tries()
                .any(|(subject, _)| subject.is_some_and(|subject| subject == name))
        };
        Masker::current().name_in_use(typed, is_in_use).into()
    }
}

/// Masks the text of a record that is only read by people. A value that is compared, such as a run id, is left alone:
/// the decision needs its stored spelling before it adds the record. A post's text is public, and identifies its row.
pub(super) fn mask_text(body: &mut Body, masker: &Masker) {
    let message = match body {
        Body::Receipt(receipt) | Body::Step(receipt) => return mask_receipt(receipt, masker),
        Body::Consumed(remark) | Body::Voided(remark) => remark.message.as_mut(),
        Body::Retry(retry) => retry.message.as_mut(),
        Body::Freeze(freeze) => freeze.message.as_mut(),
        Body::Incident(change) => {
            if let Some(details) = &mut change.details {
                mask_briefing(details, masker);
            }
            change.message.as_mut()
        }
        Body::Send(change) => match &mut change.event {
            SendEvent::Failed { message, .. } | SendEvent::Unknown { message } => Some(message),
            SendEvent::Claimed { .. } | SendEvent::Released => None,
        },
        Body::Notice(_)
        | Body::Batch(_)
        | Body::Probed(_)
        | Body::Watch(_)
        | Body::Pause(_)
        | Body::Repair(_)
        | Body::Sighting(_)
        | Body::Observation(_)
        | Body::Timetable(_)
        | Body::Offer(_)
        | Body::Withdrawn(_)
        | Body::Confirmed(_)
        | Body::Seal(_)
        | Body::Unknown
        | Body::Newer(_) => None,
    };
    if let Some(message) = message {
        *message = masker.message(message);
    }
}

/// An imported line and shared output are not masked here, because they must be masked before they are cut to size.
fn mask_receipt(receipt: &mut Receipt, masker: &Masker) {
    let Receipt {
        work,
        observed,
        notes,
        ..
    } = receipt;
    let mut texts = Vec::from_iter(notes.message.iter_mut().chain(&mut observed.url));
    texts.extend(
        work.targets
            .iter_mut()
            .filter_map(|target| target.url.as_mut()),
    );
    for probe in &mut observed.probes {
        texts.push(&mut probe.url);
        texts.extend(&mut probe.error);
    }
    if let Some(announcement) = &mut notes.announce {
        texts.extend(&mut announcement.commits);
        texts.extend(&mut announcement.removed);
    }
    for text in texts {
        *text = masker.message(text);
    }

    let mask_pair = |(key, value): (String, String)| {
        if work.post.is_some() && POST_KEYS.contains(&key.as_str()) {
            (key, value)
        } else {
            (masker.name(&key), masker.value_of(&key, &value))
        }
    };
    notes.meta = std::mem::take(&mut notes.meta)
        .into_iter()
        .map(mask_pair)
        .collect();
}

/// Masks the text of a notice's details.
pub fn mask_briefing(details: &mut Briefing, masker: &Masker) {
    for text in [
        &mut details.message,
        &mut details.output,
        &mut details.advice,
    ]
    .into_iter()
    .flatten()
    {
        *text = masker.message(text);
    }
}
