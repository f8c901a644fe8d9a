//! The tracked file that keeps each post that news has displaced.

use serde::{Deserialize, Serialize};

use crate::config::Queue;
use crate::error::{Context, Error, Result};
use crate::queue::Post;
use crate::queue::file::row::Content;
use crate::sys::json;
use crate::time::Instant;

/// A post that was replaced by news, kept so that it can be restored.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Displaced {
    /// The id and text that the row had after the swap.
    pub id: String,
    pub replaced_by: String,
    pub swapped_at: Instant,
    /// The row's source before the swap, byte for byte.
    pub row: String,
}

/// Returns the text of the file of displaced posts with `displaced` appended.
pub fn append(displaced_log: &str, displaced: &Displaced) -> Result<String> {
    let end = if displaced_log.contains("\r\n") {
        "\r\n"
    } else {
        "\n"
    };
    let open_line = !displaced_log.is_empty() && !displaced_log.ends_with('\n');
    let line = serde_json::to_string(displaced).context(|| "cannot encode the displaced post")?;
    Ok([displaced_log, if open_line { end } else { "" }, &line, end].concat())
}

/// Finds the original post that `news` displaced, following any chain of swaps. Returns that post's source, and the
/// text of the file of displaced posts without the entries for those swaps.
pub fn take_original(
    displaced_log: &str,
    name: &str,
    news: &Post,
    queue: &Queue,
) -> Result<Option<(String, String)>> {
    let mut lines: Vec<_> = displaced_log.split_inclusive('\n').collect();
    let mut original = None;
    // The latest swap is matched by id alone, because the news may have been edited since. Earlier swaps must match by
    // text too, because the id may once have belonged to another row.
    let mut wanted = (news.id.clone(), None);
    for (index, line) in lines
        .iter_mut()
        .enumerate()
        .rev()
        .filter(|(_, line)| !line.trim().is_empty())
    {
        let displaced: Displaced = serde_json::from_str(line).map_err(|error| {
            Error::new(format!("{name}:{}: {}", index + 1, json::explain(&error)))
        })?;
        if displaced.id != wanted.0
            || wanted
                .1
                .as_ref()
                .is_some_and(|text| *text != displaced.replaced_by)
        {
            continue;
        }
        *line = "";
        let content = Content::parse(&displaced.row, queue);
        original = Some(displaced.row);
        match content {
            Content::Pending(post) if post.source.is_some() => {
                wanted = (post.id.clone(), Some(post.text.clone()))
            }
            _ => break,
        }
    }
    Ok(original.map(|original| (original, lines.concat())))
}
