//! A KittyClaw board: one Critical ticket for an incident, then comments on it.

use std::time::Duration;

use serde_json::json;
use url::Url;

use super::Letter;
use super::{Failure, message, web};
use crate::sys::text::clip;

const AUTHOR: &str = "kittyclaw";

/// Opens a ticket for the incident, or comments on the one that it has. Returns a new ticket's id.
pub fn send(
    mut url: Url,
    project: &str,
    column: &str,
    notice: Letter<'_>,
    limit: Duration,
) -> Result<Option<String>, Failure> {
    let comments = notice
        .ticket
        .iter()
        .flat_map(|ticket| [ticket.as_str(), "comments"]);
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty()
            .extend(["api", "projects", project, "tickets"])
            .extend(comments);
    }
    if notice.ticket.is_some() {
        let comment = json!({ "content": message::without_markdown(&message::text(notice)), "author": AUTHOR });
        return web::send(&web::json(url, &comment), limit).map(|_| None);
    }
    let ticket = json!({
        "title": message::title(notice),
        "description": message::without_markdown(&message::body(notice)),
        "createdBy": AUTHOR,
        "status": column,
        "priority": "Critical",
    });
    let reply = web::send(&web::json(url, &ticket), limit)?;
    let id = web::field(&reply, "id").ok_or_else(|| "the reply names no ticket".to_owned())?;
    Ok(Some(clip(&id, 200).into_owned()))
}
