//! Which keys carry which tag.

use ahash::{HashMap, HashSet};
use parking_lot::Mutex;

use crate::protocol::{Key, Labels, Value};

#[derive(Default)]
pub(super) struct TagIndex(Mutex<HashMap<Key, HashSet<Key>>>);

impl TagIndex {
    /// Call it with the entry locked, so that the index changes in the same order as the entries.
    #[inline]
    pub(super) fn replace(&self, key: &Key, old: Option<&Value>, new: Option<&Value>) {
        let (old, new) = (old.and_then(Value::labels), new.and_then(Value::labels));
        if old.is_some() || new.is_some() {
            self.retag(key, &old.unwrap_or_default(), &new.unwrap_or_default());
        }
    }

    fn retag(&self, key: &Key, old: &Labels, new: &Labels) {
        let mut by_tag = self.0.lock();
        for tag in old.tags().filter(|tag| !new.has_tag(tag)).map(Key::new) {
            let Some(keys) = by_tag.get_mut(&tag) else { continue };
            keys.remove(key);
            if keys.is_empty() {
                by_tag.remove(&tag);
            } else if keys.capacity() > 8 * keys.len() {
                keys.shrink_to_fit();
            }
        }
        if by_tag.capacity() > 8 * by_tag.len() + 64 {
            by_tag.shrink_to_fit();
        }
        for tag in new.tags() {
            by_tag.entry(Key::new(tag)).or_default().insert(key.clone());
        }
    }

    pub(super) fn keys(&self, tag: &Key) -> Vec<Key> {
        self.0.lock().get(tag).into_iter().flatten().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Attributes, Lifespan};

    #[test]
    fn nothing_is_left_once_the_entries_are_gone() {
        let index = TagIndex::default();
        let entries = Vec::from_iter((0..10_000).map(|n| {
            let mut attributes = Attributes::new(Lifespan::FOREVER);
            attributes.labels =
                Labels::default().with_tag(b"all").with_tag(n.to_string().as_bytes());
            (Key::new(n.to_string()), Value::from("x").with_attributes(attributes))
        }));
        entries.iter().for_each(|(key, value)| index.replace(key, None, Some(value)));
        assert_eq!(index.keys(&"all".into()).len(), 10_000);
        entries.iter().for_each(|(key, value)| index.replace(key, Some(value), None));
        let left = index.0.lock();
        assert!(left.is_empty() && left.capacity() <= 64);
    }
}
