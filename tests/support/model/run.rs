//! One history, played on a service and on the model.

use std::{pin::pin, thread, time::Duration};

use fastrand::Rng;
use futures_util::future::poll_immediate;
use tokio::task::yield_now;
use tower::Layer;
use tower_ttl::{Error, Events, Kv, TtlLayer, TtlService, protocol::Store};

use super::{
    call::{Answer, Call, KEYS, epoch_millis, time_at},
    events::Lapses,
    generate::{Abilities, Generator, Outage, Step},
    state::{Ending, Model},
    targets::Targets,
};

const STEPS: usize = 100;
/// Longer than any finite expiry of a history, in milliseconds.
const DAY: u64 = 86_400_000;

pub(super) struct Run<S: Store> {
    layer: TtlLayer,
    service: TtlService<S>,
    kv: Kv,
    targets: Targets,
    can: Abilities,
    generator: Generator,
    model: Model,
    /// `None` with events off.
    lapses: Option<Lapses>,
    log: Log,
}

/// Prints itself if the history ends in a panic.
struct Log(Vec<String>);

impl Drop for Log {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.0.join("\n"));
        }
    }
}

impl<S: Store> Run<S> {
    pub(super) async fn new(seed: u64, store: S, targets: Targets) -> Self {
        let mut generator = Generator(Rng::with_seed(seed));
        let rules = generator.rules(epoch_millis(targets.clock().now()));
        let log = Log(vec![format!("MODEL_SEED={seed} failed, with {rules:?}")]);
        let mut layer = TtlLayer::new(rules.default).clock(targets.clock());
        if let Some(max) = rules.max_ttl {
            layer = layer.max_ttl(max);
        }
        let mut lapses = (seed % 2 == 1).then(Lapses::default);
        if lapses.is_some() {
            layer = layer.events(Events::on_startup().retention(Duration::MAX));
        }
        let durable = targets.is_server() || targets.any_is_durable().await;
        let model = Model::new(rules, targets.len() > 1, durable);
        let listing = targets.all_list_keys().await;
        let service = layer.layer(store);
        let kv = Kv::new(service.clone());
        if let Some(lapses) = &mut lapses {
            lapses.subscribe(&kv, &targets).await;
        }
        let mut can = Abilities { listing, atomic: true, tags: true };
        if targets.is_server() {
            // A Cluster refuses an `atomic` of keys that are in different slots.
            let is_taken =
                |result: Result<(), Error>| !matches!(result, Err(Error::Unsupported { .. }));
            can.atomic =
                is_taken(kv.atomic().with_all(KEYS.map(|key| kv.delete(key))).await.map(drop));
            can.tags = is_taken(kv.tagged("").await.map(drop));
        }
        Self { layer, service, kv, targets, can, generator, model, lapses, log }
    }

    pub(super) async fn play(mut self) {
        for _ in 0..STEPS {
            let step = self.generator.step(&self.model, self.targets.len(), self.can);
            self.take(step).await;
        }
        self.take(Step::SetClock(self.model.rules.now + DAY)).await;
        self.take(Step::Call(Call::Sweep)).await;
        assert_eq!(self.service.record_count(), 0, "records outlived every deadline");
        for key in KEYS {
            self.call(&Call::Get(key)).await;
        }
        if let Some(lapses) = self.lapses.take() {
            lapses.check(&self.kv, &self.targets).await;
        }
    }

    async fn take(&mut self, step: Step) {
        self.log.0.push(format!("{step:?}"));
        match step {
            Step::Call(Call::Sweep) => self.sweep().await,
            Step::Call(call) => _ = self.call(&call).await,
            Step::Faulted(call, outage) => self.call_during(&call, outage).await,
            Step::Dropped(call, polls) => self.call_and_drop(&call, polls).await,
            // A real server reclaims the expired keys that it scans. One on a test's clock cannot,
            // so a step back would revive them.
            Step::SetClock(now) if self.targets.is_server() && now < self.model.rules.now => {}
            Step::SetClock(now) => {
                self.targets.clock().set(time_at(now));
                if let Some(lapses) = &mut self.lapses {
                    lapses.move_clock(&self.model, now);
                }
                self.model.move_clock(now);
            }
            Step::Restart => self.restart().await,
        }
    }

    async fn call(&mut self, call: &Call) -> Answer {
        let answer = unfaulted(call.make(&self.kv).await);
        self.observe(call, &Ending::Answered(answer.clone()));
        answer
    }

    async fn call_during(&mut self, call: &Call, outage: Outage) {
        let fault = self.targets.begin(outage);
        let result = call.make(&self.kv).await;
        self.targets.wait_until_idle().await;
        let ending = match result {
            _ if fault.hits() == 0 => Ending::Answered(unfaulted(result)),
            Ok(answer) => Ending::Survived(answer),
            Err(Error::Store(_) | Error::Partial { .. }) => Ending::Unknown,
            Err(error) => panic!("a store's failure came out as {error:?}"),
        };
        self.observe(call, &ending);
    }

    async fn call_and_drop(&mut self, call: &Call, polls: usize) {
        let ending = async {
            let mut future = pin!(call.make(&self.kv));
            for _ in 0..polls {
                yield_now().await;
                if let Some(result) = poll_immediate(&mut future).await {
                    return Ending::Answered(unfaulted(result));
                }
            }
            Ending::Unknown
        };
        let ending = ending.await;
        self.targets.wait_until_idle().await;
        self.observe(call, &ending);
    }

    /// After a sweep, whatever a target still holds must be live.
    async fn sweep(&mut self) {
        self.call(&Call::Sweep).await;
        if self.targets.is_server() {
            // It shows no expired entry, and looking would renew an idle one.
            return;
        }
        for key in KEYS {
            if self.targets.any_holds(key).await {
                let live = self.call(&Call::Has(key)).await;
                assert_eq!(live, Answer::Flag(true), "{key:?} has expired, but was not reclaimed");
            }
        }
    }

    async fn restart(&mut self) {
        self.targets.wait_until_idle().await;
        self.service = self.layer.layer(self.service.get_ref().clone());
        self.kv = Kv::new(self.service.clone());
        if let Some(lapses) = &mut self.lapses {
            lapses.subscribe(&self.kv, &self.targets).await;
        }
        if !self.can.listing {
            // Only a read can restore a record. These reach the first target and the last.
            for key in KEYS {
                self.call(&Call::Has(key)).await;
                self.call(&Call::Ttl(key)).await;
            }
        }
    }

    fn observe(&mut self, call: &Call, ending: &Ending) {
        self.log.0.push(format!("    {:?}: {ending:?}", call.keys()));
        if let Some(lapses) = &mut self.lapses {
            lapses.observe(call);
        }
        if let Err(mismatch) = self.model.observe(call, ending) {
            panic!("{call:?} at {} gave {ending:?}: {mismatch}", self.model.rules.now);
        }
    }
}

fn unfaulted(result: Result<Answer, Error>) -> Answer {
    result.expect("a call fails only when a target does")
}
