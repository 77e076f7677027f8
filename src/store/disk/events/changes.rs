//! The changes that a commit makes to the log.

use redb::{ReadableTable, WriteTransaction};

use super::record::{EventRecord, ack_key};
use crate::{
    events::Trim,
    protocol::{Events, Key, Report},
    store::disk::{
        failure::Failure,
        record::{Body, StreamRef},
        schema::{ACKS, EVENTS, GROUPS, LOG},
        streams::Uses,
    },
};

/// The most events that one commit trims.
const TRIM_SLICE: usize = 10_000;

pub(in crate::store::disk) enum LogChange {
    Settings { id: u64, settings: Events },
    Group { name: Key, floor: u64, acked: Option<u64> },
    Trim(Trim),
}

impl LogChange {
    /// Says whether it changed anything.
    pub(in crate::store::disk) fn apply(
        &self,
        transaction: &WriteTransaction,
        uses: &mut Uses<'_>,
    ) -> Result<bool, Failure> {
        match self {
            Self::Settings { id, settings } => save_settings(transaction, *id, settings),
            Self::Group { name, floor, acked } => save_group(transaction, name, *floor, *acked),
            Self::Trim(trim) => drop_oldest(transaction, trim, uses),
        }
    }
}

/// Gives the number of the next event. A value that was in a `file` stays there, for its event.
pub(in crate::store::disk) fn append(
    transaction: &WriteTransaction,
    Report { lapse, at }: &Report,
    file: Option<StreamRef>,
    uses: &mut Uses<'_>,
) -> Result<u64, Failure> {
    let mut log = transaction.open_table(LOG)?;
    let shadow_copies = log.get("shadow_copies")?.is_none_or(|on| on.value() != 0);
    let file = file.filter(|_| shadow_copies).map(Body::Stream);
    let value = lapse.value.as_deref().map(Body::Bytes).or(file);
    let event = EventRecord { at: *at, deadline: lapse.deadline, key: &lapse.key, value };
    let number = log.get("next")?.map_or(0, |next| next.value());
    log.insert("next", number + 1)?;
    transaction.open_table(EVENTS)?.insert(number, event.encode().as_slice())?;
    uses.add(event.file())?;
    Ok(number + 1)
}

/// Whether the oldest event is to go. A damaged one is.
pub(super) fn drops_first(
    events: &impl ReadableTable<u64, &'static [u8]>,
    trim: &Trim,
) -> Result<bool, Failure> {
    Ok(events.first()?.is_some_and(|(number, stored)| {
        EventRecord::decode(stored.value())
            .is_none_or(|event| trim.drops(number.value(), event.at, Events::LINGER_MILLIS))
    }))
}

fn drop_oldest(
    transaction: &WriteTransaction,
    trim: &Trim,
    uses: &mut Uses<'_>,
) -> Result<bool, Failure> {
    let mut events = transaction.open_table(EVENTS)?;
    let mut dropped = 0;
    while dropped < TRIM_SLICE && drops_first(&events, trim)? {
        let oldest = events.pop_first()?;
        uses.remove(oldest.and_then(|(_, stored)| EventRecord::decode(stored.value())?.file()))?;
        dropped += 1;
    }
    // A group that has passed over other keyspaces' events must not miss them after a restart.
    for (name, floor) in &trim.floors {
        save_group(transaction, name, *floor, None)?;
    }
    Ok(dropped > 0)
}

fn save_settings(
    transaction: &WriteTransaction,
    id: u64,
    settings: &Events,
) -> Result<bool, Failure> {
    let (mut log, mut changed) = (transaction.open_table(LOG)?, false);
    for (name, value) in [
        ("id", id),
        ("shadow_copies", settings.shadow_copies.into()),
        ("retention", settings.retention),
        ("capacity", settings.capacity),
    ] {
        changed |= log.insert(name, value)?.is_none_or(|old| old.value() != value);
    }
    Ok(changed)
}

fn save_group(
    transaction: &WriteTransaction,
    name: &Key,
    floor: u64,
    acked: Option<u64>,
) -> Result<bool, Failure> {
    let (mut groups, mut acks) = (transaction.open_table(GROUPS)?, transaction.open_table(ACKS)?);
    let stored = groups.get(name.as_bytes())?.map(|floor| floor.value());
    let floor = floor.max(stored.unwrap_or(0));
    let moved = stored != Some(floor);
    if moved {
        groups.insert(name.as_bytes(), floor)?;
        let passed = (ack_key(name, 0), ack_key(name, floor));
        acks.retain_in(passed.0.as_slice()..passed.1.as_slice(), |_, ()| false)?;
    }
    if let Some(number) = acked.filter(|&number| number >= floor) {
        acks.insert(ack_key(name, number).as_slice(), ())?;
    }
    Ok(moved || acked.is_some())
}
