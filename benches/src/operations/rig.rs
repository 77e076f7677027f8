//! Times one operation through one interface.

use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use clap::ValueEnum;
use futures_util::{StreamExt, TryStreamExt, future::try_join_all};
use tower::{Layer, Service, ServiceExt};
use tower_ttl::{
    ByteStream, Error, Events, Expiry, Key, Keyspace, Kv, Request, Response, TtlLayer, TtlService,
    protocol::{Guard, Op, Store},
    testing::ManualClock,
};

use crate::harness;

const HOUR: Duration = Duration::from_secs(3600);
const PREFIX: &str = "b:";

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Operation {
    Hit,
    Miss,
    ExpiredRead,
    FirstInsert,
    Overwrite,
    ConditionalWrite,
    Take,
    Expire,
    IdleRead,
    Copy,
    Move,
    Increment,
    Update,
    TaggedWrite,
    AtomicPair,
    GetPair,
    Lease,
    Keys,
    StreamUpAndDown,
    Sweep,
    Event,
}
use Operation::*;

pub struct Rig<S: Store> {
    operation: Operation,
    service: TtlService<S>,
    kv: Kv,
    keyspace: Keyspace<String>,
    /// For the operations that need entries to expire.
    clock: Option<ManualClock>,
    id_len: usize,
    text: String,
    json: Bytes,
}

impl<S: Store> Rig<S> {
    pub fn new(store: S, operation: Operation, remote: bool, common: &harness::Options) -> Self {
        let manual = !remote && matches!(operation, ExpiredRead | Sweep | Event);
        let clock = manual.then(|| ManualClock::new(SystemTime::now()));
        let layer = TtlLayer::new(HOUR).events(if operation == Event {
            Events::on_startup()
        } else {
            Events::off()
        });
        let service = clock.iter().cloned().fold(layer, TtlLayer::clock).layer(store);
        let kv = Kv::new(service.clone());
        let keyspace = kv.keyspace_named(PREFIX.trim_end_matches(':')).expect("a good name");
        let text = "v".repeat(common.value_size.saturating_sub(2));
        let json = format!("{text:?}").into();
        Self {
            operation,
            service,
            kv,
            keyspace,
            clock,
            id_len: common.key_len - PREFIX.len(),
            text,
            json,
        }
    }

    pub async fn sample(mut self, interface: &str, count: usize) -> Result<f64, Error> {
        let width = self.id_len;
        let keys: Vec<_> =
            (0..2 * count).map(|number| format!("{PREFIX}{number:0width$}")).collect();
        let (keys, targets) = keys.split_at(count);
        let events = match (self.operation, interface) {
            (Event, "keyspace") => Some(self.keyspace.expirations().await?.map_ok(drop).boxed()),
            (Event, _) => Some(self.kv.expirations().await?.map_ok(drop).boxed()),
            _ => None,
        };
        self.prepare(keys).await?;

        let start = Instant::now();
        match (self.operation, interface) {
            (Keys, "Service") => match self.call(Op::Keys { prefix: PREFIX.into() }).await? {
                Response::Keys(listing) => assert_eq!(listing.count().await, count),
                other => panic!("not a listing: {other:?}"),
            },
            (Keys, "Kv") => assert_eq!(self.kv.keys(PREFIX).await?.count().await, count),
            (Keys, _) => assert_eq!(self.keyspace.keys("").await?.count().await, count),
            (Sweep | Event, "Service") => drop(self.call(Op::Sweep).await?),
            (Sweep | Event, _) => drop(self.kv.sweep().await?),
            _ => {
                for (key, target) in keys.iter().zip(targets) {
                    let found = match interface {
                        "Service" => self.by_service(key, target).await?,
                        "Kv" => self.by_kv(key, target).await?,
                        _ => self.by_keyspace(key, target).await?,
                    };
                    assert_eq!(found, !matches!(self.operation, Miss | ExpiredRead));
                }
            }
        }
        if let Some(events) = events {
            events.take(count).try_collect::<()>().await?;
        }
        let time = start.elapsed();
        self.kv.close().await?;
        Ok(time.as_secs_f64() * 1e6 / count as f64)
    }

    async fn prepare(&self, keys: &[String]) -> Result<(), Error> {
        self.kv.set("warm", "").await?;
        let soon = SystemTime::now() + Duration::from_millis(60);
        let expiry = match self.operation {
            Miss | FirstInsert | StreamUpAndDown | Lease => return Ok(()),
            Increment => {
                for some in keys.chunks(64) {
                    try_join_all(some.iter().map(|key| self.kv.increment(key, 1))).await?;
                }
                return Ok(());
            }
            IdleRead => Expiry::Idle { idle: HOUR, max: None },
            ExpiredRead | Sweep | Event if self.clock.is_some() => (HOUR / 2).into(),
            ExpiredRead | Event => soon.into(),
            _ => HOUR.into(),
        };
        for some in keys.chunks(64) {
            try_join_all(some.iter().map(|key| self.kv.set(key, self.json.clone()).ttl(expiry)))
                .await?;
        }
        // These block the thread, so that no background task does the work before the timing starts.
        match (&self.clock, expiry) {
            (Some(clock), _) => clock.advance(HOUR / 2),
            (None, Expiry::At(_)) => std::thread::sleep(Duration::from_millis(62)),
            (None, _) => std::thread::sleep(Duration::from_millis(2)),
        }
        Ok(())
    }

    async fn call(&mut self, request: impl Into<Request>) -> Result<Response, Error> {
        self.service.ready().await?.call(request.into()).await
    }

    /// Each of these three gives whether it found or changed something.
    async fn by_service(&mut self, key: &str, target: &str) -> Result<bool, Error> {
        if matches!(self.operation, Update | Lease) {
            return self.by_kv(key, target).await;
        }
        let (key, json) = (Key::new(key), self.json.clone());
        let op = match self.operation {
            FirstInsert | Overwrite => Request::set(key, json).op,
            ConditionalWrite => {
                Op::Set { key, value: json.clone().into(), guard: Guard::equals(json) }
            }
            Take => Op::Take { key },
            Expire => Op::Expire { key, guard: Guard::Always },
            Copy => Op::Copy { from: key, to: target.into() },
            Move => Op::Move { from: key, to: target.into() },
            Increment => Op::Increment { key, by: 1 },
            AtomicPair => {
                Op::Atomic(vec![Request::set(key, json.clone()), Request::set(target, json)])
            }
            GetPair => Op::GetMany { keys: vec![key, target.into()] },
            TaggedWrite => {
                let mut set = Request::set(key, json);
                set.extensions.add_tag(target);
                return self.call(set).await?.into_committed();
            }
            StreamUpAndDown => {
                let upload = self.call(Op::Upload { key: key.clone(), body: json.into() }).await?;
                self.call(Request::set(key.clone(), upload.into_value()?.expect("an upload")))
                    .await?;
                let stream = self.call(Op::Get { key }).await?.into_value()?.expect("a stream");
                return Ok(stream.read().await?.len() == self.json.len());
            }
            _ => Op::Get { key },
        };
        match self.call(op).await? {
            Response::Written(outcomes) => outcomes.committed(),
            Response::Count(count) => Ok(count.value() == 2),
            Response::Values(values) => Ok(values[0].is_some()),
            found => Ok(found.into_value()?.is_some()),
        }
    }

    async fn by_kv(&self, key: &str, target: &str) -> Result<bool, Error> {
        let (kv, json) = (&self.kv, self.json.clone());
        match self.operation {
            FirstInsert | Overwrite => kv.set(key, json).await.map(|()| true),
            ConditionalWrite => kv.set(key, json.clone()).if_equals(json).await,
            Take => Ok(kv.take(key).await?.is_some()),
            Expire => kv.expire(key, HOUR).await,
            Copy => kv.copy(key, target).await.map(|()| true),
            Move => kv.rename(key, target).await.map(|()| true),
            Increment => Ok(kv.increment(key, 1).await?.value() == 2),
            Update => kv.update(key, |_| json.clone()).await.map(|_| true),
            TaggedWrite => kv.set(key, json).tag(target).await.map(|()| true),
            AtomicPair => {
                kv.atomic().with(kv.set(key, json.clone())).with(kv.set(target, json)).await
            }
            GetPair => Ok(kv.get_many([key, target]).await?[0].is_some()),
            Lease => kv.lease(key, HOUR).await?.expect("it is free").release().await,
            StreamUpAndDown => {
                kv.set_stream(key, ByteStream::from(json)).await?;
                Ok(kv.stream(key).await?.expect("a stream").into_bytes().await?.len()
                    == self.json.len())
            }
            _ => Ok(kv.get(key).await?.is_some()),
        }
    }

    async fn by_keyspace(&self, key: &str, target: &str) -> Result<bool, Error> {
        let (keyspace, text, id) = (&self.keyspace, &self.text, &key[PREFIX.len()..]);
        match self.operation {
            FirstInsert | Overwrite => keyspace.set(id, text).await.map(|()| true),
            ConditionalWrite => keyspace.set(id, text).if_equals(text).await,
            Take => Ok(keyspace.take(id).await?.is_some()),
            Expire => keyspace.expire(id, HOUR).await,
            Copy => keyspace.copy(id, &target[PREFIX.len()..]).await.map(|()| true),
            Move => keyspace.rename(id, &target[PREFIX.len()..]).await.map(|()| true),
            Update => keyspace.update(id, |_| text.clone()).await.map(|_| true),
            TaggedWrite => keyspace.set(id, text).tag(target).await.map(|()| true),
            AtomicPair => {
                let sets = [id, &target[PREFIX.len()..]].map(|id| keyspace.set(id, text));
                self.kv.atomic().with_all(sets).await
            }
            GetPair => Ok(keyspace.get_many([id, &target[PREFIX.len()..]]).await?[0].is_some()),
            StreamUpAndDown | Increment | Lease => self.by_kv(key, target).await,
            _ => Ok(keyspace.get(id).await?.is_some()),
        }
    }
}
