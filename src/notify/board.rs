//! The KittyClaw board notifier. It opens one Critical ticket per incident, and adds later notices as comments.

use std::time::Duration;

use serde_json::json;
use url::Url;

use super::markdown::{self, Mentions};
use super::{Failure, Outgoing, message, web};
use crate::config::Secret;
use crate::ledger::state::NoticeKind;
use crate::sys::http::{Headers, Reply};
use crate::sys::text::{clip, excerpt, join};

const AUTHOR: &str = "kittyclaw";

/// One column of one project on a board.
pub struct Board<'a> {
    url: Url,
    project: &'a str,
    column: &'a str,
    login: Headers,
    limit: Duration,
}

impl<'a> Board<'a> {
    pub fn new(
        url: &Secret,
        project: &'a str,
        column: &'a str,
        token_env: Option<&str>,
        limit: Duration,
    ) -> Result<Self, String> {
        Ok(Self {
            url: web::reveal(url)?,
            project,
            column,
            login: Vec::from_iter(token_env.map(web::bearer).transpose()?),
            limit,
        })
    }

    /// Fails unless the project has the column. The board accepts a ticket for an unknown column, but never displays it.
    pub fn require_column(&self) -> Result<(), Failure> {
        #[derive(serde::Deserialize)]
        struct Column {
            name: String,
        }
        let get = |rest| web::get(&self.address(rest), &self.login, self.limit);
        match get(&[])?.status {
            200..300 => {}
            404 => return Err(format!("the board has no project {:?}", self.project).into()),
            status @ (401 | 403) => {
                return Err(format!(
                    "HTTP {status}; `token_env` must name a token that the board accepts"
                )
                .into());
            }
            status => return Err(format!("HTTP {status}").into()),
        }
        let columns: Vec<Column> = serde_json::from_slice(&get(&["columns"])?.body)
            .map_err(|_| "the board does not list the project's columns".to_owned())?;
        if columns.iter().any(|it| it.name == self.column) {
            return Ok(());
        }
        let names = join(columns.iter().map(|it| &it.name), ", ");
        Err(format!(
            "the project has no column {:?}, only {}",
            self.column,
            excerpt(&names, 160)
        )
        .into())
    }

    /// Comments on the incident's ticket, or opens a ticket if there is none or it was deleted. Returns the id of a
    /// newly opened ticket.
    pub fn send(&self, notice: Outgoing<'_>) -> Result<Option<String>, Failure> {
        let literal = |text: &str| markdown::literal(text, Mentions::Notify);
        if let Some(ticket) = &notice.ticket {
            let comment = json!({ "content": literal(&message::text(notice)), "author": AUTHOR });
            match self.post(&["tickets", ticket, "comments"], &comment) {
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
            "status": self.column,
            "priority": "Critical",
        });
        let reply = self.post(&["tickets"], &ticket)?;
        let id = web::field(&reply, "id").ok_or_else(|| "the reply names no ticket".to_owned())?;
        Ok(Some(clip(&id, 200).into_owned()))
    }

    fn post(&self, rest: &[&str], body: &serde_json::Value) -> Result<Reply, Failure> {
        let mut post = web::json(self.address(rest), body);
        post.headers.extend_from_slice(&self.login);
        web::send(&post, self.limit)
    }

    /// The API URL of the resource at the path `rest` within the project.
    fn address(&self, rest: &[&str]) -> Url {
        web::under(
            &self.url,
            ["api", "projects", self.project]
                .iter()
                .chain(rest)
                .copied(),
        )
    }
}
