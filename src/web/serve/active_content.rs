//! The headers that keep a browser from running an upload with the rights of the site.

use http::{
    HeaderMap, HeaderValue,
    header::{CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
};

const OPAQUE: HeaderValue = HeaderValue::from_static("application/octet-stream");
/// With audio and video, the types that a browser only shows.
const PASSIVE: &[&str] = &[
    "application/json",
    "image/avif",
    "image/gif",
    "image/jpeg",
    "image/png",
    "image/webp",
    "text/plain",
];
/// Parts of the types that a page can load and run, although they are attachments.
const LOADABLE: &[&str] = &["script", "text/css", "wasm"];

/// Sets the `Content-Type`, and what a browser may do with it.
pub(super) fn describe(headers: &mut HeaderMap, content_type: Option<&str>, allow_active: bool) {
    let lower_case = content_type.unwrap_or_default().to_ascii_lowercase();
    let is_shown = allow_active || !LOADABLE.iter().any(|part| lower_case.contains(part));
    let shown = content_type.filter(|_| is_shown).and_then(|text| text.try_into().ok());
    headers.insert(CONTENT_TYPE, shown.unwrap_or(OPAQUE));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    if !allow_active && !is_passive(&lower_case) {
        headers.insert(CONTENT_DISPOSITION, HeaderValue::from_static("attachment"));
        let policy = HeaderValue::from_static("default-src 'none'; sandbox");
        headers.insert(CONTENT_SECURITY_POLICY, policy);
    }
}

/// A browser takes the last type of a list, and any type that ends in `+xml` for a document.
fn is_passive(content_type: &str) -> bool {
    let essence = content_type.split(';').next().unwrap_or_default().trim_end();
    let is_media = essence.starts_with("audio/") || essence.starts_with("video/");
    !content_type.contains(',')
        && (PASSIVE.contains(&essence) || is_media && !essence.contains('+'))
}
