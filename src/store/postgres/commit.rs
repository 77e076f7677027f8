//! Commits, as the arguments of `ttl_commit`.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;

use super::{
    batch::Job,
    columns::{Columns, bigint, long_key, millis, only, row_id, unexpected_reply},
    database::{Argument, Database, Flush},
    failure::Failure,
    streams::{Stream, stream_gone},
};
use crate::{
    protocol::{
        Attributes, Commit, Error, Key, Limit, MAX_VALUE_LEN, NewEvent, Payload, Put, Timestamp,
        Version,
    },
    sync::{Backlog, Share},
};

/// A commit, by the ids of its rows.
pub(super) struct Write {
    slots: BTreeMap<Key, Slot>,
    events: Vec<NewEvent>,
    made_at: Timestamp,
    valid_until: Timestamp,
    share: Option<Share>,
}

/// What a commit has to do with one key.
#[derive(Default)]
struct Slot {
    check: Option<Option<Version>>,
    put: Option<NewRow>,
    is_deleted: bool,
}

struct NewRow {
    key: Key,
    attributes: Attributes,
    stored_attributes: Vec<u8>,
    /// The payload is one of these three.
    source: Option<Key>,
    stream: Option<Arc<Stream>>,
    value: Option<Bytes>,
    envelope: Option<Bytes>,
}

impl NewRow {
    fn new(put: Put, envelope: Option<Bytes>) -> Result<Self, Error> {
        let (mut source, mut stream, mut value) = (None, None, None);
        match put.payload {
            Payload::Of(key) => source = Some(row_id(&key)),
            Payload::New(new) if new.is_stream() => {
                stream = Some(new.blob().ok_or_else(stream_gone)?)
            }
            Payload::New(new) => value = Some(new.into_bytes()?),
        }
        let Put { key, attributes, .. } = put;
        attributes.labels.check_limits()?;
        let stored_attributes = attributes.to_bytes();
        Ok(Self { key, attributes, stored_attributes, source, stream, value, envelope })
    }

    fn deadline(&self) -> Option<i64> {
        Some(self.attributes.deadline()).filter(|&end| end != Timestamp::NEVER).map(millis)
    }

    fn size(&self) -> Option<i64> {
        let of_value = self.value.as_ref().map(|value| value.len() as u64);
        of_value.or(self.stream.as_ref().map(|stream| stream.size)).map(bigint)
    }
}

impl Write {
    pub(super) fn new(
        commit: Commit,
        envelope: Option<Bytes>,
        backlog: &Arc<Backlog>,
    ) -> Result<Self, Error> {
        let mut slots = BTreeMap::<Key, Slot>::new();
        for check in commit.checks {
            slots.entry(row_id(&check.key)).or_default().check = Some(check.version);
        }
        for put in commit.puts {
            let slot = slots.entry(row_id(&put.key)).or_default();
            slot.put = Some(NewRow::new(put, envelope.clone())?);
        }
        for key in &commit.deletes {
            slots.entry(row_id(key)).or_default().is_deleted = true;
        }
        let by_id = |event: NewEvent| NewEvent { key: row_id(&event.key), ..event };
        let events = commit.events.into_iter().map(by_id).collect();
        let (made_at, valid_until) = (commit.now, commit.valid_until);
        let mut write = Self { slots, events, made_at, valid_until, share: None };

        let check = |id: &Key| write.slots.get(id).and_then(|slot| slot.check);
        if !write
            .rows()
            .filter_map(|row| row.source.as_ref())
            .all(|id| check(id).flatten().is_some())
            || !write.events.iter().all(|event| check(&event.key).is_some())
        {
            return Err(Error::unsupported("a commit that uses an entry which it does not check"));
        }
        // The server would refuse a larger message, and with it the other commits of the batch.
        Limit::Value.check(write.bytes(), 3 * MAX_VALUE_LEN)?;
        // Even if the commit fails, an entry may name its streams from here on.
        write.rows().filter_map(|row| row.stream.as_ref()).for_each(|stream| stream.keep());
        write.share = Some(backlog.add(write.bytes() as usize));
        Ok(write)
    }

    fn rows(&self) -> impl Iterator<Item = &NewRow> {
        self.slots.values().filter_map(|slot| slot.put.as_ref())
    }
}

impl Slot {
    fn action(&self) -> &'static str {
        match (&self.put, self.is_deleted) {
            (_, true) => "delete",
            (Some(_), false) => "put",
            (None, false) => "none",
        }
    }
}

impl Job for Write {
    type Answer = Result<bool, Error>;

    const EXCLUSIVE: bool = true;

    fn ids(&self) -> impl Iterator<Item = &Key> {
        self.slots.keys()
    }

    fn bytes(&self) -> u64 {
        let values = self.rows().flat_map(|row| [&row.value, &row.envelope]);
        values.flatten().map(|bytes| bytes.len() as u64).sum()
    }

    async fn run(database: &Arc<Database>, writes: &[Self]) -> Result<Vec<Self::Answer>, Error> {
        let owned = arguments(writes, database.grace_millis());
        let arguments = Vec::from_iter(owned.iter().map(|each| &**each as &dyn Argument));
        let call = database.call("commit", &arguments).moving(writes.iter().map(Self::bytes).sum());
        let rows = call.write(Flush::AsConfigured).await.map_err(Failure::into_write_error)?;
        let outcomes = only(&rows)?.column::<Vec<&str>>(0)?;
        let answers = outcomes.into_iter().map(|outcome| match outcome {
            "applied" => Ok(true),
            "refused" => Ok(false),
            "stream gone" => Err(stream_gone()),
            _ => Err(unexpected_reply()),
        });
        Ok(answers.collect())
    }
}

fn arguments<'a>(writes: &'a [Write], grace: i64) -> Vec<Box<dyn Argument + Send + 'a>> {
    // SQL counts from one.
    let mut slots = Vec::new();
    for (write, owner) in writes.iter().zip(1_i32..) {
        slots.extend(write.slots.iter().map(|(id, slot)| (id.as_bytes(), owner, slot)));
    }
    slots.sort_unstable_by_key(|&(id, ..)| id);
    let place = |id: &[u8]| slots.partition_point(|slot| slot.0 <= id) as i32;
    let rows = Vec::from_iter(slots.iter().map(|(.., slot)| slot.put.as_ref()));
    let events = Vec::from_iter(writes.iter().flat_map(|write| &write.events));
    let (mut tag_ends, mut tags) = (vec![0], Vec::new());
    for row in &rows {
        tags.extend(row.iter().flat_map(|row| row.attributes.labels.tags()));
        tag_ends.push(tags.len() as i32);
    }
    let version = |version: Version| version.0.cast_signed();

    macro_rules! array {
        ($item:pat in $items:expr => $element:expr) => {
            Box::new(Vec::from_iter($items.iter().map(|$item| $element)))
        };
    }
    vec![
        Box::new(grace),
        array!(write in writes => millis(write.made_at)),
        array!(write in writes => millis(write.valid_until)),
        array!(&(_, owner, _) in slots => owner),
        array!(&(id, ..) in slots => id),
        array!((.., slot) in slots => slot.check.is_some()),
        array!((.., slot) in slots => slot.check.flatten().map(version)),
        array!((.., slot) in slots => slot.action()),
        array!(&row in rows => long_key(&row?.key)),
        array!(&row in rows => Some(version(row?.attributes.version))),
        array!(&row in rows => row?.deadline()),
        array!(&row in rows => Some(&row?.stored_attributes[..])),
        array!(&row in rows => row?.source.as_deref()),
        array!(&row in rows => row?.size()),
        array!(&row in rows => Some(&row?.stream.as_ref()?.id[..])),
        array!(&row in rows => row?.value.as_deref()),
        array!(&row in rows => row?.envelope.as_deref()),
        Box::new(tag_ends),
        Box::new(tags),
        array!(event in events => place(&event.key)),
        array!(event in events => millis(event.deadline)),
        array!(event in events => event.with_value),
    ]
}
