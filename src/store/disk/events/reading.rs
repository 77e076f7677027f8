//! Reading events, each by its number, so that neither trimmed nor damaged ones are in the way.

use std::collections::BTreeSet;

use crate::{
    protocol::{Error, Key, LogReply, LogSize, Logged, Page},
    store::disk::{
        engine::Tree,
        event::{Event, Head},
        failure::unless_damaged,
        folder::Folder,
        record::{Body, FileRef},
        rows,
        streams::read_whole,
    },
};

/// How many events one request looks at, so that it does not keep the writer from its commits.
pub(super) const MAX_SCAN: usize = 1024;

/// The events of a log.
pub(super) struct Sequence<'a> {
    pub(super) tree: &'a Tree,
    pub(super) head: Head,
    pub(super) spared: &'a BTreeSet<u64>,
}

impl Sequence<'_> {
    pub(super) fn numbers(&self, from: u64) -> impl Iterator<Item = u64> {
        self.spared.range(from..).copied().chain(from.max(self.head.first)..self.head.next)
    }

    /// A damaged event counts as gone, so its readers are told that they lost it.
    pub(super) fn get(&self, number: u64) -> Result<Option<Event>, Error> {
        let stored = unless_damaged(self.tree.get(&rows::event(number)))?;
        Ok(stored.flatten().and_then(|stored| Event::decode(&stored)))
    }

    pub(super) fn read(
        &self,
        from: u64,
        prefix: &Key,
        limit: LogSize,
        unread: &mut Unread,
    ) -> Result<Page, Error> {
        let (mut events, mut size, mut next, mut seen) =
            (Vec::new(), LogSize::default(), self.head.next, 0);
        for (looked_at, number) in (1..).zip(self.numbers(from)) {
            let event = self.get(number)?;
            seen += u64::from(event.is_some());
            if let Some(event) = event.filter(|event| event.key.starts_with(prefix)) {
                size += event.size();
                events.push(unread.logged(number, event));
            }
            if size.reaches(limit) || looked_at == MAX_SCAN {
                next = number + 1;
                break;
            }
        }
        Ok(Page { events, next, lost: next.saturating_sub(from).saturating_sub(seen) })
    }
}

/// The events of a reply whose value is in a file, which the writer's thread leaves to others.
#[derive(Default)]
pub(in crate::store::disk) struct Unread(Vec<(u64, FileRef)>);

impl Unread {
    pub(super) fn logged(&mut self, number: u64, event: Event) -> Logged {
        let value = match event.value {
            Some(Body::Bytes(bytes) | Body::Enveloped(bytes)) => Some(bytes),
            Some(Body::File(file)) => {
                self.0.push((number, file));
                None
            }
            None => None,
        };
        let Event { logged_at, key, deadline, .. } = event;
        Logged { number, logged_at, key, deadline, value }
    }

    pub(in crate::store::disk) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Puts the values into `reply`. An event whose file is damaged or gone counts as lost, and
    /// its number is given if it was leased. It blocks.
    pub(in crate::store::disk) fn fill_in(
        self,
        reply: &mut LogReply,
        folder: &Folder,
    ) -> Result<Option<u64>, Error> {
        for (number, file) in self.0 {
            match (unless_damaged(read_whole(folder, file))?, &mut *reply) {
                (Some(value), LogReply::Page(page)) => {
                    let event = page.events.iter_mut().find(|event| event.number == number);
                    event.into_iter().for_each(|event| event.value = Some(value.clone()));
                }
                (Some(value), LogReply::Leased(leased)) => {
                    leased
                        .event
                        .iter_mut()
                        .for_each(|(event, _)| event.value = Some(value.clone()));
                }
                (None, LogReply::Page(page)) => {
                    page.events.retain(|event| event.number != number);
                    page.lost += 1;
                }
                (None, LogReply::Leased(leased)) => {
                    (leased.event, leased.lost, leased.more) = (None, leased.lost + 1, true);
                    return Ok(Some(number));
                }
                (
                    _,
                    LogReply::Done
                    | LogReply::Status(_)
                    | LogReply::Trimmed(_)
                    | LogReply::NoSuchGroup,
                ) => {}
            }
        }
        Ok(None)
    }
}
