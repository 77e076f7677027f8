//! Copying the event log and its groups.

use std::collections::BTreeSet;

use redb::{ReadOnlyTable, ReadTransaction, ReadableTable, ReadableTableMetadata};

use super::{
    old::{ACKS, EVENTS, GROUPS, LOG, decode_event, failure},
    progress::Progress,
};
use crate::{
    protocol::{Error, Events},
    store::disk::{builder::Builder, event::Head, rows},
};

type OldEvents = ReadOnlyTable<u64, &'static [u8]>;

pub(super) fn copy(old: &ReadTransaction, builder: &mut Builder<'_>) -> Result<(), Error> {
    let (log, events) =
        (old.open_table(LOG).map_err(failure)?, old.open_table(EVENTS).map_err(failure)?);
    let field =
        |name: &str| log.get(name).map(|field| field.map(|field| field.value())).map_err(failure);
    let mut head = Head::fresh();
    (head.id, head.next) = (field("id")?.unwrap_or(head.id), field("next")?.unwrap_or(0));
    head.first = events.first().map_err(failure)?.map_or(head.next, |(number, _)| number.value());

    let mut progress = Progress::new("events", events.len().map_err(failure)?);
    for row in events.iter().map_err(failure)? {
        let (number, stored) = row.map_err(failure)?;
        // A damaged event leaves a gap, so that its readers are told that they lost it.
        let event = decode_event(stored.value());
        head.size.events += 1;
        if let Some(event) = event {
            head.size.bytes += event.size().bytes;
            builder.add(stored.value().len(), |transaction| {
                transaction.insert(rows::event(number.value()), event.encode())?;
                transaction.count_use(event.file(), 1)
            })?;
        }
        progress.advance();
    }

    let mut settings = Events::off().settings().clone();
    settings.shadow_copies = field("shadow_copies")? != Some(0);
    settings.retention_millis = field("retention")?.unwrap_or(settings.retention_millis);
    settings.capacity = field("capacity")?.unwrap_or(settings.capacity);
    // Format 1 had no bound on the bytes.
    settings.capacity_bytes = u64::MAX;
    builder.add(0, |transaction| {
        transaction.insert(rows::LOG_HEAD.into(), head.encode())?;
        transaction.insert(rows::LOG_SETTINGS.into(), settings.to_bytes())
    })?;

    for row in old.open_table(GROUPS).map_err(failure)?.iter().map_err(failure)? {
        let (name, floor) = row.map_err(failure)?;
        let acked = acknowledged(old, name.value(), floor.value())?;
        copy_group(name.value(), floor.value(), &acked, &events, builder)?;
    }
    Ok(())
}

fn acknowledged(old: &ReadTransaction, group: &[u8], floor: u64) -> Result<BTreeSet<u64>, Error> {
    let len = (group.len() as u32).to_be_bytes();
    let [start, end] =
        [floor, u64::MAX].map(|number| [&len, group, &number.to_be_bytes()].concat());
    let acks = old.open_table(ACKS).map_err(failure)?;
    let found = acks.range(start.as_slice()..end.as_slice()).map_err(failure)?;
    found.map(|ack| Ok(rows::number(ack.map_err(failure)?.0.value()))).collect()
}

/// The position comes after the last acknowledgement. Each event before it that the group still
/// needs gets a lease, which has lapsed.
fn copy_group(
    name: &[u8],
    floor: u64,
    acked: &BTreeSet<u64>,
    events: &OldEvents,
    builder: &mut Builder<'_>,
) -> Result<(), Error> {
    let position = acked.last().map_or(floor, |last| last + 1);
    for number in (floor..position).filter(|number| !acked.contains(number)) {
        let event = events.get(number).map_err(failure)?.and_then(|row| decode_event(row.value()));
        if event.is_none_or(|event| event.key.starts_with(keyspace_prefix(name))) {
            // Format 1 did not count attempts.
            let attempts = 0_u64.to_be_bytes();
            builder.add(name.len(), |rows| rows.insert(rows::lease(name, number), attempts))?;
        }
    }
    builder.add(name.len(), |rows| rows.insert(rows::group(name), position.to_be_bytes()))
}

/// A group is stored as `<length of the prefix>:<the prefix><its name>`.
fn keyspace_prefix(group: &[u8]) -> &[u8] {
    let parse = || {
        let (len, rest) = group.split_at(group.iter().position(|&byte| byte == b':')?);
        rest[1..].get(..str::from_utf8(len).ok()?.parse().ok()?)
    };
    parse().unwrap_or_default()
}
