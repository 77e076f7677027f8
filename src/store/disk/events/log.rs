//! Answering each [`LogOp`], on the writer's thread.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

use super::{
    group::Group,
    reading::{MAX_SCAN, Sequence, Unread},
};
use crate::{
    protocol::{
        Error, GroupStatus, Key, LeaseRequest, Leased, LogOp, LogReply, LogSettings, LogSize,
        LogStatus, Trim,
    },
    store::disk::{committer::Committer, engine::Tree, rows},
};

/// Up to this many leases wait to be written with the next commit.
const MAX_DEFERRED: usize = 1024;

pub(in crate::store::disk) struct Log {
    settings: Option<LogSettings>,
    groups: BTreeMap<Key, Group>,
    /// The events before the head's `first` that are still there, since they had a lease.
    spared: BTreeSet<u64>,
}

impl Log {
    pub(in crate::store::disk) fn open(committer: &mut Committer) -> Result<Self, Error> {
        let tree = &committer.database.tree;
        let groups = Group::read_all(tree)?;
        let spared =
            tree.scan(rows::SPARED, |all| all.map(|row| Ok(rows::number(&row?.0))).collect())?;
        let mut settings =
            tree.get(rows::LOG_SETTINGS)?.and_then(|row| LogSettings::from_bytes(&row));
        // Stored settings turn events on. After a restart, only a group needs them to stay on.
        if groups.is_empty() && settings.take().is_some() {
            committer.deferred.insert(rows::LOG_SETTINGS.into(), None);
        }
        Ok(Self { settings, groups, spared })
    }

    pub(in crate::store::disk) fn answer(
        &mut self,
        op: LogOp,
        committer: &mut Committer,
    ) -> Result<(LogReply, Unread), Error> {
        let mut unread = Unread::default();
        let reply = match op {
            LogOp::Status => LogReply::Status(self.status(committer)),
            LogOp::Configure(settings) => self.configure(settings, committer)?,
            LogOp::Read { from, prefix, limit } => {
                LogReply::Page(self.events(committer).read(from, &prefix, limit, &mut unread)?)
            }
            LogOp::Join { group } => self.join(group, committer)?,
            LogOp::Lease(request) => self.lease(&request, committer, &mut unread)?,
            LogOp::Ack { group, number } => {
                committer.commit(|transaction| transaction.remove(rows::lease(&group, number)))?;
                self.end_lease(&group, number);
                LogReply::Done
            }
            LogOp::DeleteGroup { group } => self.delete_group(&group, committer)?,
            LogOp::Trim(trim) => LogReply::Trimmed(self.trim(trim, committer)?),
        };
        Ok((reply, unread))
    }

    /// Call it once the removal of the lease's row is durable.
    pub(in crate::store::disk) fn end_lease(&mut self, group: &Key, number: u64) {
        self.groups.get_mut(group).into_iter().for_each(|group| group.end_lease(number));
    }

    fn events<'a>(&'a self, committer: &'a Committer) -> Sequence<'a> {
        Sequence { tree: &committer.database.tree, head: committer.head, spared: &self.spared }
    }

    fn status(&self, Committer { head, .. }: &Committer) -> LogStatus {
        let groups = self.groups.iter().map(|(name, group)| GroupStatus {
            group: name.clone(),
            position: group.position,
            leases: group.leases.len() as u64,
        });
        let (settings, groups) = (self.settings.clone(), groups.collect());
        let (id, first, next, size) = (head.id, head.first, head.next, head.size);
        LogStatus { id, first, next, size, settings, groups, now: None }
    }

    fn configure(
        &mut self,
        settings: LogSettings,
        committer: &mut Committer,
    ) -> Result<LogReply, Error> {
        if self.settings.as_ref() != Some(&settings) {
            committer.commit(|rows| rows.insert(rows::LOG_SETTINGS.into(), settings.to_bytes()))?;
            self.settings = Some(settings);
        }
        Ok(LogReply::Done)
    }

    fn join(&mut self, name: Key, committer: &mut Committer) -> Result<LogReply, Error> {
        if let Entry::Vacant(place) = self.groups.entry(name.clone()) {
            Tree::check_key(&rows::lease(&name, 0))?;
            let position = committer.head.first;
            committer.commit(|rows| rows.insert(rows::group(&name), position.to_be_bytes()))?;
            place.insert(Group::new(position));
        }
        Ok(LogReply::Done)
    }

    fn delete_group(&mut self, name: &Key, committer: &mut Committer) -> Result<LogReply, Error> {
        let Some(group) = self.groups.get(name) else { return Ok(LogReply::NoSuchGroup) };
        committer.commit(|transaction| {
            let leases = group.leases.keys().map(|&number| rows::lease(name, number));
            leases.chain([rows::group(name)]).try_for_each(|row| transaction.remove(row))
        })?;
        self.groups.remove(name);
        Ok(LogReply::Done)
    }

    /// A lease waits for no sync. If a crash loses it, its event only goes out again.
    fn lease(
        &mut self,
        request: &LeaseRequest,
        committer: &mut Committer,
        unread: &mut Unread,
    ) -> Result<LogReply, Error> {
        if committer.deferred.len() >= MAX_DEFERRED {
            committer.save_deferred()?;
        }
        let name = &request.group;
        let Some(group) = self.groups.get_mut(name) else { return Ok(LogReply::NoSuchGroup) };
        let Committer { database, head, deferred, .. } = committer;
        let events = Sequence { tree: &database.tree, head: *head, spared: &self.spared };
        let mut leased = Leased::default();
        if request.repeat {
            while leased.event.is_none()
                && !leased.more
                && let Some((number, attempt)) = group.first_lapsed(request.now)
            {
                let event = events.get(number)?.map(|event| unread.logged(number, event));
                leased.event = event.map(|event| (event, attempt.saturating_add(1)));
                if leased.event.is_none() {
                    group.end_lease(number);
                    deferred.insert(rows::lease(name, number), None);
                    leased.lost += 1;
                    leased.more = leased.lost == MAX_SCAN as u64;
                }
            }
        } else {
            let one = LogSize { events: 1, bytes: u64::MAX };
            let mut page = events.read(group.position, &request.prefix, one, unread)?;
            if group.position != page.next {
                group.position = page.next;
                deferred.insert(rows::group(name), Some(page.next.to_be_bytes().into()));
            }
            let event = page.events.pop().map(|event| (event, 1));
            leased = Leased { event, lost: page.lost, more: page.next < head.next };
        }
        if let Some((event, attempt)) = &leased.event {
            let (end, row) =
                (request.now.plus(request.hold_millis(*attempt)), rows::lease(name, event.number));
            group.start_lease(event.number, end, *attempt);
            deferred.insert(row, Some(u64::from(*attempt).to_be_bytes().into()));
        }
        Ok(LogReply::Leased(leased))
    }

    fn trim(&mut self, trim: Trim, committer: &mut Committer) -> Result<LogSize, Error> {
        let needing = || self.groups.values().filter(|_| trim.spare_needed);
        let below = needing().map(|group| group.position).fold(trim.below, u64::min);
        let is_leased = |number: &u64| needing().any(|group| group.leases.contains_key(number));
        let events = self.events(committer);
        let (mut dropped, mut size) = (BTreeMap::new(), LogSize::default());
        let numbers = events.numbers(0).take_while(|&number| number < below);
        for number in numbers.filter(|number| !is_leased(number)).take(4 * MAX_SCAN) {
            let event = events.get(number)?;
            let is_too_new =
                event.as_ref().is_some_and(|event| event.logged_at >= trim.logged_before);
            if is_too_new || size.reaches(trim.limit) {
                break;
            }
            size += event.as_ref().map_or(LogSize { events: 1, bytes: 0 }, |event| event.size());
            dropped.insert(number, event.and_then(|event| event.file()));
        }
        let Some((&last, _)) = dropped.last_key_value() else { return Ok(size) };
        let passed = committer.head.first..last;
        let spared: Vec<u64> = passed.filter(|number| !dropped.contains_key(number)).collect();
        committer.commit(|transaction| {
            for (&number, &file) in &dropped {
                transaction.remove(rows::event(number))?;
                transaction.count_use(file, -1)?;
                if self.spared.contains(&number) {
                    transaction.remove(rows::spared(number))?;
                }
            }
            spared.iter().try_for_each(|&number| transaction.insert(rows::spared(number), []))?;
            let in_files: u64 = dropped.values().flatten().map(|file| file.size).sum();
            transaction.garbage += size.bytes - in_files;
            let head = &mut transaction.head;
            head.first = head.first.max(last + 1);
            head.size -= size;
            // A damaged event does not tell how many bytes went with it.
            if head.size.events == 0 {
                head.size.bytes = 0;
            }
            Ok(())
        })?;
        dropped.keys().for_each(|number| _ = self.spared.remove(number));
        self.spared.extend(spared);
        Ok(size)
    }
}
