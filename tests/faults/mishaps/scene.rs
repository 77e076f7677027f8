//! The situations in which a mishap strikes, and what must hold after it.

use std::time::{Duration, SystemTime};

use futures_util::future::OptionFuture;
use tokio::{
    runtime::{Handle, Runtime},
    time::{advance, sleep},
};
use tower::Layer;
use tower_ttl::{
    Events, Expiry, Kv, TtlLayer,
    protocol::Store,
    store::{Fanout, Memory},
    testing::ManualClock,
};

use crate::{
    call::{Answer, Call, Condition, TAGS, Ttl},
    unruly::one_turn,
};

const MINUTE: Duration = Duration::from_secs(60);

/// What the key "a" holds beforehand.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Before {
    Nothing,
    Live,
    Idle,
    Stream,
    Expired,
    /// An earlier service wrote it, and this one was built outside a runtime.
    Inherited,
}

#[derive(Clone, Debug)]
pub(super) struct Scene {
    /// With none, only the sweeper is at work.
    call: Option<Call>,
    before: Before,
    events: bool,
    fanout: bool,
}

fn calls() -> Vec<Call> {
    let set = |ttl, condition| Call::Set("a", "new".into(), ttl, condition);
    vec![
        set(Ttl::Default, Condition::Always),
        set(Ttl::Typed(Expiry::Keep), Condition::Always),
        set(Ttl::UntypedSeconds(0), Condition::Always),
        set(Ttl::Default, Condition::Absent),
        set(Ttl::Default, Condition::Present),
        set(Ttl::Default, Condition::Equals("old".into())),
        Call::SetStream("a", "a new stream".into(), Ttl::Default),
        Call::Get("a"),
        Call::Stream("a"),
        Call::Has("a"),
        Call::Ttl("a"),
        Call::Take("a"),
        Call::Delete("a", None),
        Call::Delete("a", Some("old".into())),
        Call::Expire("a", Expiry::After(2 * MINUTE), None),
        Call::Copy("a", "b"),
        Call::Rename("a", "b"),
        Call::Increment("a", 1, None),
        Call::Update("a", None),
        Call::SetTagged("a", "new".into(), Ttl::Default, TAGS[0]),
        Call::DeleteTagged(TAGS[0]),
        Call::Atomic(vec![
            set(Ttl::Default, Condition::Always),
            Call::Set("b", "new".into(), Ttl::Default, Condition::Absent),
        ]),
        Call::Keys(""),
        Call::Clear,
        Call::Sweep,
    ]
}

pub(super) fn scenes() -> Vec<Scene> {
    use Before::*;
    let mut scenes = Vec::new();
    for call in calls().into_iter().map(Some).chain([None]) {
        for before in [Nothing, Live, Idle, Stream, Expired, Inherited] {
            for (events, fanout) in [(false, false), (true, false), (false, true), (true, true)] {
                scenes.push(Scene { call: call.clone(), before, events, fanout });
            }
        }
    }
    scenes
}

/// Lets a few sweeps go by, back-off included, without running every tick in between.
pub(super) async fn let_sweeper_work() {
    for _ in 0..3 {
        advance(Duration::from_secs(2)).await;
        sleep(Duration::from_millis(1)).await;
    }
}

/// A scene that is set up.
pub(super) struct Stage {
    pub(super) kv: Kv,
    scene: Scene,
    clock: ManualClock,
    memories: Vec<Memory>,
    record_count: Box<dyn Fn() -> usize>,
}

impl Stage {
    pub(super) fn new<S: Store>(
        scene: &Scene,
        runtime: &Runtime,
        wrap: impl Fn(Memory) -> S,
    ) -> Self {
        let memories: Vec<_> = (0..=u8::from(scene.fanout)).map(|_| Memory::new()).collect();
        let clock = ManualClock::new(SystemTime::now());
        let mut layer = TtlLayer::new(MINUTE).clock(clock.clone());
        if scene.events {
            layer = layer.events(Events::on_startup());
        }
        let stores: Vec<S> = memories.iter().cloned().map(wrap).collect();
        let start = || match &stores[..] {
            [front, back] => {
                let tiers = Fanout::new().target("front", front.clone());
                serve(&layer, tiers.target("back", back.clone()).repair())
            }
            _ => serve(&layer, stores[0].clone()),
        };
        let (mut kv, mut record_count) = start();
        runtime.block_on(scene.prepare(&kv, &memories));
        if scene.before == Before::Inherited {
            (kv, record_count) = start();
        }
        clock.advance(if scene.before == Before::Expired { MINUTE } else { MINUTE / 2 });
        Self { kv, scene: scene.clone(), clock, memories, record_count }
    }

    /// Makes the call. Whether it succeeds is not the point here.
    pub(super) async fn act(&self) {
        let call = self.scene.call.as_ref().map(|call| call.make(&self.kv));
        if OptionFuture::from(call).await.is_none() {
            self.touch().await;
            advance(Duration::from_secs(1)).await;
            for _ in 0..20 {
                one_turn().await;
            }
        }
    }

    /// A request that concerns no stored key, but starts the sweepers in this runtime.
    pub(super) async fn touch(&self) {
        let _ = self.kv.has("unrelated").await;
    }

    pub(super) fn pass_every_deadline(&self) {
        self.clock.advance(10 * MINUTE);
    }

    /// Every write has a TTL, so a value that lost its deadline or its record stays in the store.
    pub(super) async fn find_damage(self) -> Result<(), &'static str> {
        let ensure = |holds: bool, damage| if holds { Ok(()) } else { Err(damage) };
        let tasks = || Handle::current().metrics().num_alive_tasks();
        let_sweeper_work().await;
        ensure(tasks() <= self.memories.len(), "a task besides the sweepers is left")?;
        self.pass_every_deadline();
        let_sweeper_work().await;
        ensure(self.memories.iter().all(Memory::is_empty), "a value is not reclaimed")?;
        ensure((self.record_count)() == 0, "a record is left")?;
        let both_keys = Call::Rename("a", "b").make(&self.kv).await;
        ensure(matches!(both_keys, Ok(Answer::KeyNotFound(_))), "a key stays locked")?;
        drop(self);
        let_sweeper_work().await;
        ensure(tasks() == 0, "a task outlives the service")
    }
}

fn serve(layer: &TtlLayer, store: impl Store) -> (Kv, Box<dyn Fn() -> usize>) {
    let service = layer.layer(store);
    (Kv::new(service.clone()), Box::new(move || service.record_count()))
}

impl Scene {
    async fn prepare(&self, kv: &Kv, memories: &[Memory]) {
        let set = |ttl| Call::Set("a", "old".into(), ttl, Condition::Always);
        let write = match self.before {
            Before::Nothing => Call::Has("a"),
            Before::Idle => set(Ttl::Typed(Expiry::Idle { idle: MINUTE, max: None })),
            Before::Stream => Call::SetStream("a", "old".into(), Ttl::Default),
            _ if matches!(self.call, Some(Call::DeleteTagged(_))) => {
                Call::SetTagged("a", "old".into(), Ttl::Default, TAGS[0])
            }
            Before::Live | Before::Expired | Before::Inherited => set(Ttl::Default),
        };
        write.make(kv).await.unwrap();
        if let ([front, _], Before::Stream | Before::Inherited) = (memories, self.before) {
            // Gives a read something to repair.
            Kv::new(front.clone()).delete("a").await.unwrap();
        }
        sleep(Duration::from_millis(1)).await;
    }
}
