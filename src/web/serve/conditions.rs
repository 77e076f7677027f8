//! What a request's preconditions and `Range` select, in the order of RFC 9110, section 13.2.2.

use std::ops::{Bound, Range};

use headers::{ETag, Header, HeaderMapExt, IfMatch, IfNoneMatch, IfRange};
use http::{HeaderValue, Method, header::IF_RANGE, request::Parts};

pub(super) enum Selection {
    Whole,
    Part(Range<u64>),
    NotModified,
    PreconditionFailed,
    PastTheEnd,
}

pub(super) fn select(request: &Parts, etag: &ETag, size: u64) -> Selection {
    if tags::<IfMatch>(request).is_some_and(|tags| !tags.precondition_passes(etag)) {
        return Selection::PreconditionFailed;
    }
    if tags::<IfNoneMatch>(request).is_some_and(|tags| !tags.precondition_passes(etag)) {
        return Selection::NotModified;
    }
    let may_resume = !request.headers.contains_key(IF_RANGE)
        || tags::<IfRange>(request).is_some_and(|tag| !tag.is_modified(Some(etag), None));
    let range = request.headers.typed_get().filter(|_| may_resume && request.method == Method::GET);
    range.and_then(|range| part(&range, size)).unwrap_or(Selection::Whole)
}

/// `None` for a header to ignore: a malformed one, or one with several ranges.
fn part(range: &headers::Range, size: u64) -> Option<Selection> {
    if range.satisfiable_ranges(u64::MAX).count() != 1 {
        return None;
    }
    // The parser leaves out a suffix that is longer than the value, which means all of it.
    let (start, end) = match range.satisfiable_ranges(size).next() {
        None if size > 0 => (0, size),
        Some((Bound::Included(first), Bound::Unbounded)) => (first, size),
        Some((Bound::Included(first), Bound::Included(last))) if first <= last => {
            (first, last.saturating_add(1).min(size))
        }
        _ => return None,
    };
    Some(if start < size { Selection::Part(start..end) } else { Selection::PastTheEnd })
}

/// Reads a header of entity tags as one line without blanks. In a debug build, the parser panics on a
/// blank in a tag, even one that it has put between two lines itself.
fn tags<H: Header>(request: &Parts) -> Option<H> {
    let lines =
        Vec::from_iter(request.headers.get_all(H::name()).iter().map(HeaderValue::as_bytes));
    let mut line = (!lines.is_empty()).then(|| lines.join(&b','))?;
    line.retain(|byte| !byte.is_ascii_whitespace());
    H::decode(&mut [&HeaderValue::from_bytes(&line).ok()?].into_iter()).ok()
}

/// Any lines of headers select bytes that the value has, or none.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(input: &[u8]) {
    let (mut request, ()) = http::Request::new(()).into_parts();
    let names = ["range", "if-range", "if-none-match", "if-match", "range", "if-none-match"];
    for (name, line) in names.into_iter().zip(input.split(|&byte| byte == b'\n')) {
        if let Some(value) = HeaderValue::from_bytes(line).ok().filter(|value| !value.is_empty()) {
            request.headers.append(name, value);
        }
    }
    let etag = "\"tag\"".parse().expect("a good tag");
    for size in [0, 1, 100, u64::MAX] {
        if let Selection::Part(part) = select(&request, &etag, size) {
            assert!(part.start < part.end && part.end <= size);
        }
    }
}
