//! Takes the passwords out of a log's line, which its receipt keeps and shares.

use crate::sys::json::{self, Object};
use crate::sys::secrets;

/// `line` without its passwords. A JSON object is masked string by string, so it stays valid and keeps its layout.
pub(super) fn without_passwords(line: &str) -> String {
    if Object::parse(line).is_err() {
        return secrets::mask_passwords(line);
    }
    let (mut masked, mut done) = (String::new(), 0);
    each_string("", line.trim_start(), &mut |key, source| {
        let text = json::scalar(source).unwrap_or_default();
        let kept = secrets::mask_value_of(key, &text);
        if kept != text {
            let place = json::span(line, source);
            masked.extend([&line[done..place.start], &json::quote(&kept)]);
            done = place.end;
        }
    });
    masked + &line[done..]
}

/// Calls `visit` with the nearest key and the source of each string in the JSON `value`, in order.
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
                each_string(key, element, visit);
            }
        }
        _ => {}
    }
}
