//! Replaces a row's post with news, and restores the displaced post.

use super::displaced::{self, Displaced};
use super::{DisplacedLog, Plan};
use crate::error::{Error, Refusal, Result};
use crate::queue::file::row::Content;
use crate::queue::format::{Edits, object};
use crate::queue::{Document, Entry, Post};
use crate::sys::json::{self, Object};
use crate::sys::text::shell_word;
use crate::time::Instant;

/// Substrings that mark a field name as part of the post's content.
const CONTENT: [&str; 10] = [
    "thread", "repl", "link", "url", "card", "embed", "facet", "title", "tag", "poll",
];

/// A timely post, with the publication time and URL of its source.
pub struct News<'a> {
    pub text: &'a str,
    pub published: Instant,
    pub url: Option<&'a str>,
    /// What to do with the row's media. `None` if the caller did not say.
    pub media: Option<Media<'a>>,
}

/// What becomes of the media of the row that news replaces.
pub enum Media<'a> {
    Keep,
    Replace(&'a [String]),
}

impl<'a> super::Planner<'a> {
    /// Replaces a row's post with news, if the news will still be fresh when the row is sent. `displaced_log` is the
    /// text of the file of displaced posts.
    pub fn swap(&self, reference: &str, news: &News<'_>, displaced_log: &str) -> Result<Plan> {
        let queue = self.queue;
        queue.require_slots()?;
        let (index, post) = self.find_post(reference)?;
        let published = news.published.in_zone(queue.zone);
        if news.published > self.now {
            return Err(Error::refused(
                Refusal::FutureTime,
                format!("the source is dated {published}, which is in the future"),
            ));
        }
        let old = self.document.source(index);
        let mut source = object::set(
            &self.without_content(old, matches!(news.media, Some(Media::Keep)))?,
            self.text_field(old),
            &json::quote(news.text),
        )?;
        source = object::set(
            &source,
            &queue.fields.source_published,
            &json::quote(&published.rfc3339()),
        )?;
        source = match news.url {
            Some(url) => object::set(&source, &queue.fields.source_url, &json::quote(url))?,
            None => object::remove(&source, &queue.fields.source_url)?,
        };
        // The repost flag allowed the old text to be repeated, and must not carry over to the new text.
        if post.repost {
            source = object::remove(&source, &queue.fields.repost)?;
        }
        match news.media {
            Some(Media::Replace(paths)) => source = self.with_media(&source, paths)?,
            None if post.has_media => {
                return Err(Error::new(format!(
                    "{} has media, which may not suit the news",
                    post.id
                ))
                .hint("say what to do with it: --media PATH, --keep-media or --no-media"));
            }
            Some(Media::Keep) | None => {}
        }
        if let Content::Pending(post) = Content::parse(&source, queue)
            && let Some(placeholder) = &post.placeholder
        {
            return Err(Error::refused(
                Refusal::Placeholder,
                format!("the news still says {placeholder:?}, so it would not be sent"),
            ));
        }
        let document =
            self.replaced(index, source, "keep or give it media, or swap another row")?;

        let mut swapped = self.with(&document).project();
        swapped.entries.retain(|entry| entry.index == index);
        if let Some((_, message)) = swapped.stale().pop() {
            return Err(Error::refused(
                Refusal::StaleTimely,
                format!(
                    "nothing was written: {message}; {}",
                    self.last_fresh_row(news)
                ),
            ));
        }
        let id = document.rows[index].id().to_owned();
        let displaced = Displaced {
            id,
            replaced_by: news.text.into(),
            swapped_at: self.now,
            row: old.into(),
        };
        let displaced_log = DisplacedLog::WriteFirst(displaced::append(displaced_log, &displaced)?);
        let warnings = super::skipped(&swapped.entries);
        Ok(Plan {
            displaced_log,
            warnings,
            ..Plan::new(document, vec![[Some(index); 2]])
        })
    }

    /// Removes the fields that belong to a row's old post, such as a thread, a link or alt text. The
    /// id, text, media, time and flag fields stay. So does a number or a single word, such as a
    /// language, unless its field's name marks it as content.
    fn without_content(&self, source: &str, keeps_media: bool) -> Result<String> {
        let queue = self.queue;
        let fields = &self.queue.fields;
        let known = [&fields.id, &fields.not_before, &fields.source_published]
            .into_iter()
            .chain(&fields.planned_for)
            .chain(&fields.media)
            .chain(&fields.expires);
        let known = known
            .chain(queue.pending.keys())
            .chain(queue.posted.keys())
            .chain(queue.new_row.keys());
        let known = Vec::from_iter(known.map(String::as_str).chain([self.text_field(source)]));
        let is_content = |member: &json::Member<'_>| {
            let name = member.name.to_lowercase();
            let is_alt = name.starts_with("alt")
                || name.ends_with("alt")
                || name.contains("alttext")
                || name.contains("alt_");
            let is_named = is_alt
                || fields
                    .thread
                    .iter()
                    .chain(&fields.text)
                    .any(|field| *field == member.name)
                || CONTENT.iter().any(|word| name.contains(word));
            let is_prose = json::scalar(member.value)
                .is_some_and(|text| text.contains("://") || text.trim().contains(' '));
            let is_known = known.iter().any(|field| {
                field
                    .split('.')
                    .next()
                    .is_some_and(|head| head.eq_ignore_ascii_case(&name))
            });
            let stays = is_known || queue.needs_approval_in(&name) || is_alt && keeps_media;
            !stays && (is_named || is_prose)
        };
        let row = Object::parse(source).map_err(Error::new)?;
        row.members
            .iter()
            .filter(|member| is_content(member))
            .try_fold(source.to_owned(), |source, member| {
                object::remove(&source, &member.name)
            })
    }

    fn last_fresh_row(&self, news: &News<'_>) -> String {
        let fresh = |entry: &Entry<'_>| {
            !entry.is_partly_sent
                && entry
                    .at
                    .is_some_and(|at| !at.is_too_late_for(news.published, self.queue))
        };
        match self
            .project()
            .entries
            .into_iter()
            .enumerate()
            .rfind(|(_, entry)| fresh(entry))
        {
            Some((position, entry)) => {
                format!(
                    "the last row that would work is {} (@{})",
                    entry.row.id(),
                    position + 1
                )
            }
            None => "no row goes out soon enough".into(),
        }
    }

    /// Brings back the post that the news in this row displaced.
    pub fn restore(&self, reference: &str, displaced_log: &str) -> Result<Plan> {
        let displaced_name = self.queue.displaced_path();
        let (index, post) = self.find_post(reference)?;
        let found = post
            .source
            .map(|_| displaced::take_original(displaced_log, &displaced_name, post, self.queue))
            .transpose()?;
        let (mut source, rest) = found.flatten().ok_or_else(|| {
            Error::refused(
                Refusal::NotSwapped,
                format!(
                    "{} has not displaced any post that {displaced_name} holds",
                    post.id
                ),
            )
            .hint(format!(
                "`{}` removes the row",
                self.queue
                    .command_line(&format!("drop {}", shell_word(reference)))
            ))
        })?;
        // The restored post keeps the row's current label and embargo.
        let current = Object::parse(self.document.source(index)).map_err(Error::new)?;
        for field in [
            &self.queue.fields.planned_for[0],
            &self.queue.fields.not_before,
        ] {
            if let Some(value) = current.get(field) {
                source = object::set(&source, field, value)?;
            }
        }
        let document = self.replaced(
            index,
            source,
            "give one of them media first, or drop the news instead",
        )?;
        Ok(Plan {
            displaced_log: DisplacedLog::WriteLast(rest),
            ..Plan::new(document, vec![[Some(index); 2]])
        })
    }

    fn find_post(&self, reference: &str) -> Result<(usize, &'a Post)> {
        self.require_readable()?;
        let entry = self.find(reference)?;
        if let Some(networks) = self.partly_sent().get(&entry.index) {
            let message = format!(
                "{} has gone to {}, and the other networks would never get it",
                entry.row.id(),
                networks.join(" and ")
            );
            let hint = format!(
                "pick a row that no network has had; `{}` lists them",
                self.queue.command_line("project")
            );
            return Err(Error::refused(Refusal::PartlySent, message).hint(hint));
        }
        Ok((
            entry.index,
            entry.row.post().expect("every row is readable"),
        ))
    }

    fn replaced(&self, index: usize, source: String, alternation_hint: &str) -> Result<Document> {
        let document = self.edited(&Edits {
            rows: [(index, Some(source))].into(),
            ..Edits::default()
        })?;
        self.require_no_harm(&document, alternation_hint)?;
        Ok(document)
    }
}
