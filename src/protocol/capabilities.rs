use std::{
    any::{Any, TypeId},
    sync::Arc,
    time::SystemTime,
};

use super::{Error, Expiry, Response, Timestamp};

/// Something that one part of this crate hands to another, through layers that hide their types.
pub(crate) type Token = Arc<dyn Any + Send + Sync>;

/// The question behind [`Op::Hello`](super::Op::Hello).
#[derive(Clone, Debug, Default)]
pub struct Hello {
    /// The settings of the layer that asks, if a layer asks.
    pub(crate) layer: Option<Token>,
}

/// What a store does beyond get, set and delete. The default claims nothing.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Capabilities {
    /// It checks a write's [`Guard`](super::Guard) atomically with the write.
    pub guards: bool,
    /// It answers [`Op::Upload`](super::Op::Upload), and keeps the streams that it is given.
    pub streams: bool,
    /// It may refuse a write with [`Error::Full`](super::Error::Full). The layer then reclaims
    /// what is due and tries once more.
    pub bounded: bool,
    /// Its writes are costly, so an idle renewal of under 1% is not worth one.
    pub durable: bool,
    /// It answers [`Op::DeleteDue`](super::Op::DeleteDue), which saves the sweeper a get and a
    /// delete for each key while events are off.
    pub bulk_delete: bool,
    /// It indexes its values by deadline and answers [`Op::Due`](super::Op::Due). The layer then
    /// keeps no records.
    pub due_index: bool,
    /// It enforces expiry itself, and answers every operation atomically. The layer then only
    /// [stages](super::Staged) the expiry of each write.
    pub expiry: bool,
    /// The expiry that it gives to a write that names none.
    pub(crate) default_expiry: Option<Expiry>,
    /// Its type, if its calls hold no permit. The layer sees by it whether anything is in between.
    pub(crate) answered_by: Option<TypeId>,
    /// Its clock.
    pub(crate) clock: Option<Token>,
    /// Its own event log, to which it adds as it removes an expired entry.
    pub(crate) event_log: Option<Token>,
    /// To be sent along with each request of the service that asked.
    pub(crate) binding: Option<Token>,
}

/// What [`Capabilities::clock`] holds.
pub(crate) struct Now(pub(crate) Box<dyn Fn() -> Timestamp + Send + Sync>);

impl Capabilities {
    /// The time on the clock of the service that answered.
    #[cfg_attr(not(feature = "sessions"), expect(dead_code))]
    pub(crate) fn now(&self) -> Timestamp {
        let clock = self.clock.as_ref().and_then(|clock| clock.downcast_ref::<Now>());
        clock.map_or_else(|| SystemTime::now().into(), |Now(now)| now())
    }

    /// Reads the answer to a `Hello`. A store that does not know the question claims nothing.
    pub(crate) fn from_answer(answer: Result<Response, Error>) -> Result<Self, Error> {
        match answer {
            Ok(Response::Capabilities(capabilities)) => Ok(*capabilities),
            Ok(Response::Unsupported) | Err(Error::Unsupported { .. }) => Ok(Self::default()),
            other => Err(other?.unexpected()),
        }
    }

    /// Those of a service that answers the whole protocol.
    pub(crate) fn complete() -> Self {
        Self { guards: true, streams: true, expiry: true, ..Self::default() }
    }
}
