//! The KittyClaw board notifier. It opens one Critical ticket per incident, and adds later notices as comments.

use std::time::Duration;

use serde_json::json;
use url::Url;

use super::Outgoing;
use super::markdown::{self, Mentions};
use super::{Failure, message, web};
use crate::ledger::state::NoticeKind;
use crate::sys::text::{clip, excerpt, join};

const AUTHOR: &str = "kittyclaw";

/// The API URL of the resource at the path `rest` within a project.
fn address(board: &Url, project: &str, rest: &[&str]) -> Url {
    let mut url = board.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty()
            .extend(["api", "projects", project])
            .extend(rest);
    }
    url
}

/// Fails unless the project has this column. The board accepts a ticket for an unknown column, but never displays it.
pub fn require_column(
    board: &Url,
    project: &str,
    column: &str,
    limit: Duration,
) -> Result<(), Failure> {
    #[derive(serde::Deserialize)]
    struct Column {
        name: String,
    }
    let get = |rest| web::get(&address(board, project, rest), &[], limit);
    match get(&[])?.status {
        200..300 => {}
        404 => return Err(format!("the board has no project {project:?}").into()),
        status => return Err(format!("HTTP {status}").into()),
    }
    let columns: Vec<Column> = serde_json::from_slice(&get(&["columns"])?.body)
        .map_err(|_| "the board does not list the project's columns".to_owned())?;
    match columns.iter().any(|it| it.name == column) {
        true => Ok(()),
        false => Err(format!(
            "the project has no column {column:?}, only {}",
            excerpt(&join(columns.iter().map(|it| &it.name), ", "), 160)
        )
        .into()),
    }
}

/// Comments on the incident's ticket, or opens a ticket if there is none or it was deleted. Returns the
/// id of a newly opened ticket.
pub fn send(
    board: &Url,
    project: &str,
    column: &str,
    notice: Outgoing<'_>,
    limit: Duration,
) -> Result<Option<String>, Failure> {
    let literal = |text: &str| markdown::literal(text, Mentions::Notify);
    if let Some(ticket) = &notice.ticket {
        let comment = json!({ "content": literal(&message::text(notice)), "author": AUTHOR });
        match web::send(
            &web::json(
                address(board, project, &["tickets", ticket, "comments"]),
                &comment,
            ),
            limit,
        ) {
            Err(failure) if failure.status != Some(404) => return Err(failure),
            Err(_) if notice.kind != NoticeKind::Resolved => {}
            // A resolved incident needs no replacement for a deleted ticket.
            Err(_) | Ok(_) => return Ok(None),
        }
    }
    let ticket = json!({
        "title": message::title(notice),
        "description": literal(&message::body(notice)),
        "createdBy": AUTHOR,
        "status": column,
        "priority": "Critical",
    });
    let reply = web::send(
        &web::json(address(board, project, &["tickets"]), &ticket),
        limit,
    )?;
    let id = web::field(&reply, "id").ok_or_else(|| "the reply names no ticket".to_owned())?;
    Ok(Some(clip(&id, 200).into_owned()))
}
