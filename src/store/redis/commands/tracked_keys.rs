//! Which keys of a prefix make events, in the form that its settings hold.

use bytes::Bytes;

use crate::protocol::LogSettings;

/// What those keys start with: each start after its length, in four bytes. Empty with events off.
#[derive(Clone, Default)]
pub(crate) struct TrackedKeys(pub(crate) Bytes);

impl TrackedKeys {
    pub(crate) fn of(settings: &LogSettings) -> Self {
        let every_key = [Vec::new()];
        let starts = settings.only.as_deref().unwrap_or(&every_key).iter();
        Self(
            starts
                .flat_map(|start| [&(start.len() as u32).to_be_bytes(), &start[..]].concat())
                .collect(),
        )
    }

    pub(super) fn contains(&self, key: &[u8]) -> bool {
        let mut rest = &self.0[..];
        while let Some((len, after_len)) = rest.split_first_chunk()
            && let Some((start, after)) =
                after_len.split_at_checked(u32::from_be_bytes(*len) as usize)
        {
            if key.starts_with(start) {
                return true;
            }
            rest = after;
        }
        false
    }
}
