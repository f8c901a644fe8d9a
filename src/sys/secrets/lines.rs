//! Masking a line of an older log, which its receipt keeps and shares.

use super::{MASK, Masker, hide, is_secret_value, labels, until_stable, urls};
use crate::sys::json::{self, Object};

/// The characters that may end a field of a plain line. A guess stops at each, since it would otherwise hide the fields
/// that tell two lines of one run apart.
const FIELD_ENDS: [char; 6] = [' ', '\t', ',', ';', '&', '|'];

impl Masker {
    /// As [`Self::printed`], for a line with fields. A JSON object is masked string by string, so it stays valid and
    /// keeps its layout.
    pub fn log_line(&self, line: &str) -> String {
        until_stable(line, |line| match Object::parse(line) {
            Ok(object) => self.json_line(line, &object),
            Err(_) => self.plain_line(line),
        })
    }

    fn plain_line(&self, line: &str) -> String {
        // These secrets, or what gives them away, can span the end of a field.
        let labelled = labels::values_in(line).into_iter().map(|place| {
            let is_quoted = line[..place.start].ends_with(['"', '\'']);
            match line[place.clone()].find(FIELD_ENDS) {
                Some(len) if !is_quoted => place.start..place.start + len,
                _ => place,
            }
        });
        let line = hide(line, self.known_in(line).chain(labelled));
        let line = urls::mask_printed(&line);
        let mask_field = |piece: &str| {
            let field = piece.trim_end_matches(FIELD_ENDS);
            self.printed(field) + &piece[field.len()..]
        };
        line.split_inclusive(FIELD_ENDS).map(mask_field).collect()
    }

    fn json_line(&self, line: &str, object: &Object<'_>) -> String {
        let mut masked = String::new();
        let mut done = 0;
        let mut mask_string = |key: &str, source: &str| {
            let text = json::scalar(source).unwrap_or_default();
            let kept = if is_secret_value(key, &text) {
                MASK.into()
            } else {
                self.printed(&text)
            };
            if kept != text {
                let place = json::span(line, source);
                masked.extend([&line[done..place.start], &json::quote(&kept)]);
                done = place.end;
            }
        };
        for member in &object.members {
            each_string(&member.name, member.value, &mut mask_string);
        }
        masked + &line[done..]
    }
}

/// Calls `visit` with the key and the source of each string in the JSON `value`, in order. The key of an array's element
/// is the flag before it, if that flag takes a secret, and otherwise the array's own. A number is visited only as a
/// password, since under `pass` or `token` it is mostly a count.
fn each_string(key: &str, value: &str, visit: &mut impl FnMut(&str, &str)) {
    match value.as_bytes().first() {
        Some(b'"') => visit(key, value),
        Some(b'0'..=b'9') if key.to_ascii_lowercase().contains("passw") => visit(key, value),
        Some(b'{') => {
            for member in Object::parse(value).into_iter().flat_map(|it| it.members) {
                each_string(&member.name, member.value, visit);
            }
        }
        Some(b'[') => {
            let mut flag = None;
            for element in json::elements(value).unwrap_or_default() {
                each_string(flag.as_deref().unwrap_or(key), element, visit);
                flag = json::scalar(element).filter(|word| labels::takes_secret(word));
            }
        }
        _ => {}
    }
}
