//! The service, poll by poll, against a mock store.

use std::{
    io,
    task::{Context, Poll, Waker},
    time::Duration,
};

use futures_util::FutureExt;
use serde_json::json;
use tokio::{
    task::{coop::unconstrained, yield_now},
    time::{sleep, timeout},
};
use tower::{Layer, Service, ServiceExt, limit::ConcurrencyLimit, load_shed::LoadShed, service_fn};
use tower_test::mock::{self, Handle, Mock, SendResponse, Spawn};
use tower_ttl::{
    Error, Request, Response, ResponseFuture, TtlLayer, TtlService,
    protocol::{Op, Value},
    store::Memory,
    testing::{Faulty, TokioClock},
};

use crate::rig::{Checked, gets, secs, settle};

type Store = Mock<Request, Response>;
type Answer = ResponseFuture<<Store as Service<Request>>::Future>;

struct Mocked {
    service: Spawn<TtlService<Store>>,
    store: Handle<Request, Response>,
}

impl Mocked {
    /// A service whose store has said that it knows only get, set and delete.
    async fn new() -> Self {
        let (mock, mut store) = mock::pair::<Request, Response>();
        let service = Spawn::new(TtlLayer::new(Duration::from_secs(60)).layer(mock));
        for question in ["hello", "keys"] {
            let (request, reply) = next_call(&mut store).await;
            assert_eq!(request.op.name(), question);
            reply.send_response(Response::Unsupported);
        }
        Self { service, store }
    }

    fn call(&mut self, request: impl Into<Request>) -> Answer {
        assert!(matches!(self.service.poll_ready(), Poll::Ready(Ok(()))));
        self.service.call(request.into())
    }

    async fn answer(&mut self, expected: &str, response: Response) -> Op {
        let (request, reply) = next_call(&mut self.store).await;
        assert_eq!(request.op.name(), expected);
        reply.send_response(response);
        request.op
    }

    /// Writes a value under "key", and gives what the store was sent.
    async fn stored(&mut self) -> Value {
        let set = self.call(Request::set("key", "value"));
        let sent = self.answer("set", Response::written(true)).await;
        set.await.unwrap();
        let Op::Set { value, .. } = sent else { unreachable!() };
        value
    }

    async fn assert_store_is_not_called(&mut self) {
        for _ in 0..8 {
            yield_now().await;
        }
        assert!(self.store.poll_request().is_pending());
    }
}

async fn next_call(store: &mut Handle<Request, Response>) -> (Request, SendResponse<Response>) {
    let call = timeout(Duration::from_secs(1), store.next_request()).await;
    call.ok().flatten().expect("the store is called")
}

fn is_pending(answer: &mut Answer) -> bool {
    answer.poll_unpin(&mut Context::from_waker(Waker::noop())).is_pending()
}

#[tokio::test(start_paused = true)]
async fn concurrent_first_requests_share_one_handshake() -> Checked {
    let store = Faulty::new(Memory::new());
    let hellos = store.count(|op| matches!(op, Op::Hello(_)));
    let slow = store.hold(|op| matches!(op, Op::Hello(_)));
    let service = TtlLayer::new(secs(60)).layer(store);
    let first =
        Vec::from_iter((0..20).map(|_| tokio::spawn(service.clone().oneshot(Request::get("a")))));
    settle().await;
    drop(slow);
    for request in first {
        request.await.unwrap()?;
    }
    assert_eq!(hellos.hits(), 1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_handshake_that_hangs_is_tried_again() -> Checked {
    let (store, mut first) = (Faulty::new(Memory::new()), true);
    let _hung = store.hold(move |op| matches!(op, Op::Hello(_)) && std::mem::take(&mut first));
    let service = TtlLayer::new(secs(60)).layer(store);
    tokio::time::sleep(secs(11)).await;
    timeout(secs(1), service.oneshot(Request::get("a"))).await.expect("it waits for the first")?;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn backpressure_is_passed_up() {
    let Mocked { mut service, mut store } = Mocked::new().await;
    store.allow(0);
    assert!(service.poll_ready().is_pending());
    store.allow(1);
    assert!(service.is_woken());
    assert!(matches!(service.poll_ready(), Poll::Ready(Ok(()))));
}

#[tokio::test(start_paused = true)]
async fn a_readiness_error_is_passed_up_with_its_source() {
    let Mocked { mut service, mut store } = Mocked::new().await;
    store.send_error(io::Error::from(io::ErrorKind::BrokenPipe));
    let Poll::Ready(Err(Error::Store(cause))) = service.poll_ready() else { panic!("no error") };
    assert_eq!(cause.downcast_ref::<io::Error>().unwrap().kind(), io::ErrorKind::BrokenPipe);
}

#[tokio::test(start_paused = true)]
async fn a_live_read_is_exactly_one_store_call() {
    let mut mocked = Mocked::new().await;
    let stored = mocked.stored().await;
    let mut get = mocked.call(Request::get("key"));
    assert!(is_pending(&mut get));
    mocked.answer("get", Response::Value(stored)).await;
    let value = timeout(secs(1), get).await.expect("it needs no more of the store");
    assert_eq!(value.unwrap().into_value().unwrap().unwrap().into_bytes().unwrap(), "value");
    mocked.assert_store_is_not_called().await;
}

#[tokio::test(start_paused = true)]
async fn a_second_store_call_waits_for_readiness_again() {
    let mut mocked = Mocked::new().await;
    let stored = mocked.stored().await;
    mocked.store.allow(1);
    let mut delete = mocked.call(Request::delete("key"));
    mocked.answer("get", Response::Value(stored)).await;
    mocked.assert_store_is_not_called().await;
    assert!(is_pending(&mut delete));
    mocked.store.allow(1);
    mocked.answer("delete", Response::written(true)).await;
    assert!(delete.await.unwrap().into_outcomes().unwrap().committed().unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_readiness_error_between_two_calls_fails_the_request_and_frees_the_key() {
    let mut mocked = Mocked::new().await;
    let stored = mocked.stored().await;
    let delete = mocked.call(Request::delete("key"));
    mocked.store.send_error("gone");
    mocked.answer("get", Response::Value(stored)).await;
    assert!(matches!(delete.await, Err(Error::Store(_))));
    assert_eq!(mocked.service.get_ref().record_count(), 1);
    mocked.stored().await;
}

#[tokio::test(start_paused = true)]
async fn a_dropped_write_keeps_its_key_until_the_store_answers() {
    let mut mocked = Mocked::new().await;
    drop(mocked.call(Request::set("key", "value")));
    let (_, reply) = next_call(&mut mocked.store).await;
    let _delete = mocked.call(Request::delete("key"));
    mocked.assert_store_is_not_called().await;
    assert_eq!(mocked.service.get_ref().record_count(), 0);
    reply.send_response(Response::written(true));
    let _held = next_call(&mut mocked.store).await;
    assert_eq!(mocked.service.get_ref().record_count(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_invalid_ttl_never_reaches_the_store() {
    let mut mocked = Mocked::new().await;
    let mut set = Request::set("key", "value");
    set.extensions.set_vars(json!({ "ttl": true }));
    assert!(matches!(mocked.call(set).now_or_never(), Some(Err(Error::InvalidTtl { .. }))));
    mocked.assert_store_is_not_called().await;
}

#[tokio::test(start_paused = true)]
async fn a_throttled_write_that_nobody_polls_keeps_no_permit_from_a_read() -> Checked {
    let memory = Memory::new();
    let slow_to_reclaim = service_fn(move |request: Request| {
        let memory = memory.clone();
        async move {
            if matches!(request.op, Op::DeleteDue(_)) {
                sleep(Duration::from_millis(60)).await;
            }
            memory.oneshot(request).await
        }
    });
    let layer = TtlLayer::new(secs(1)).clock(TokioClock::new());
    let mut service = layer.layer(ConcurrencyLimit::new(slow_to_reclaim, 1));
    for key in 0..5000 {
        service.ready().await?.call(Request::set(key.to_string(), "x")).await?;
    }
    sleep(Duration::from_millis(1500)).await;
    let mut writes = Vec::new();
    for key in 0..1000 {
        let ready = unconstrained(service.ready()).await?;
        let write = ready.call(Request::set(format!("+{key}"), "x"));
        let mut write = Box::pin(write);
        if unconstrained(&mut write).now_or_never().is_none() {
            writes.push(write);
        }
    }
    assert!(!writes.is_empty(), "no write was throttled");
    sleep(Duration::from_millis(130)).await;
    writes.iter_mut().for_each(|write| drop(unconstrained(write).now_or_never()));
    timeout(secs(60), service.oneshot(Request::get("+0"))).await.expect("no permit is held")?;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_read_that_nobody_polls_keeps_no_permit_from_a_write() -> Checked {
    let store = Faulty::new(Memory::new());
    let mut service = TtlLayer::new(secs(60)).layer(ConcurrencyLimit::new(store.clone(), 1));
    settle().await;
    let slow = store.hold(gets);
    let read = service.ready().await?.call(Request::get("a"));
    drop(slow);
    let write = async { service.ready().await?.call(Request::set("b", "x")).await };
    timeout(secs(1), write).await.expect("the write waits for the read")?;
    assert!(read.await?.into_value()?.is_none());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_handle_whose_call_was_shed_keeps_no_permit() -> Checked {
    for shed in [Request::get("b"), Request::set("b", "x"), Request::delete("b")] {
        let store = Faulty::new(Memory::new());
        let limited = LoadShed::new(ConcurrencyLimit::new(store.clone(), 1));
        let mut idle = TtlLayer::new(secs(60)).layer(limited);
        settle().await;
        let slow = store.hold(gets);
        let first = idle.clone().ready().await?.call(Request::get("a"));
        assert!(matches!(idle.ready().await?.call(shed).await, Err(Error::Overloaded)));
        drop(slow);
        first.await?;
        idle.clone().oneshot(Request::get("a")).await?;
    }
    Ok(())
}
