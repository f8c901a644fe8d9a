//! Takes the passwords out of a log's line, which its receipt keeps and shares.

use crate::sys::json::{self, Object};
use crate::sys::secrets;

/// The characters that may end a field of a plain line. A mask stops at each, since it would otherwise hide the fields
/// that tell two lines of one run apart.
const FIELD_ENDS: [char; 6] = [' ', '\t', ',', ';', '&', '|'];

/// `line` without its passwords. A JSON object is masked string by string, so it stays valid and keeps its layout.
pub(super) fn without_passwords(line: &str) -> String {
    let Ok(object) = Object::parse(line) else {
        let mask_field = |piece: &str| {
            let field = piece.trim_end_matches(FIELD_ENDS);
            secrets::mask(field, &[]) + &piece[field.len()..]
        };
        return line.split_inclusive(FIELD_ENDS).map(mask_field).collect();
    };
    let (mut masked, mut done) = (String::new(), 0);
    let mut mask_string = |key: &str, source: &str| {
        let text = json::scalar(source).unwrap_or_default();
        let kept = if secrets::is_secret_value(key, &text) {
            "***".into()
        } else {
            secrets::mask(&text, &[])
        };
        if kept != text {
            let place = json::span(line, source);
            masked.extend([&line[done..place.start], &json::quote(&kept)]);
            done = place.end;
        }
    };
    for member in object.members {
        each_string(&member.name, member.value, &mut mask_string);
    }
    masked + &line[done..]
}

/// Calls `visit` with the key and the source of each string in the JSON `value`, in order. An array's elements have an
/// empty key.
fn each_string(key: &str, value: &str, visit: &mut impl FnMut(&str, &str)) {
    match value.as_bytes().first() {
        Some(b'"') => visit(key, value),
        Some(b'{') => {
            for member in Object::parse(value).into_iter().flat_map(|it| it.members) {
                each_string(&member.name, member.value, visit);
            }
        }
        Some(b'[') => {
            for element in json::elements(value).unwrap_or_default() {
                each_string("", element, visit);
            }
        }
        _ => {}
    }
}
