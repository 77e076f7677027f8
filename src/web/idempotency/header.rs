//! Reads the `Idempotency-Key` header.

use http::HeaderMap;

const MAX_KEY_LEN: usize = 255;
const MALFORMED: &str = "the Idempotency-Key is not a string of printable ASCII";

/// The key without its quotes, or why it is refused.
pub(super) fn key(headers: &HeaderMap) -> Result<Option<String>, &'static str> {
    let mut values = headers.get_all("idempotency-key").iter();
    let Some(value) = values.next() else { return Ok(None) };
    if values.next().is_some() {
        return Err("there is more than one Idempotency-Key");
    }
    let text = value.to_str().map_err(|_| MALFORMED)?.trim();
    let key = match text.strip_prefix('"') {
        Some(quoted) => unquote(quoted).ok_or(MALFORMED)?,
        None => text.to_owned(),
    };
    match key.len() {
        0 => Err("the Idempotency-Key is empty"),
        1..=MAX_KEY_LEN => Ok(Some(key)),
        _ => Err("the Idempotency-Key is longer than 255 characters"),
    }
}

/// Reads a string of a structured header (RFC 9651), from after its opening quote.
fn unquote(quoted: &str) -> Option<String> {
    let (mut rest, mut text) = (quoted.chars(), String::new());
    loop {
        text.push(match rest.next()? {
            '"' => return rest.next().is_none().then_some(text),
            '\\' => rest.next().filter(|escaped| matches!(escaped, '"' | '\\'))?,
            plain => plain,
        });
    }
}
