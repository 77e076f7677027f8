//! Deciding whether a move across slots has happened.
//!
//! No command spans two slots, so such a move takes these steps:
//!
//! 1. It writes a pending *ticket* in the target's slot.
//! 2. It *marks* the source with the ticket's id, and reads it.
//! 3. It writes the target and sets the ticket to `done`, in one script, if the ticket is still
//!    pending. This is the moment at which the move happens.
//! 4. It deletes the source if that still has the mark, and then the ticket.
//!
//! Whoever finds a mark asks the ticket, and does step 4 if that is done. A write cancels a pending
//! ticket by deleting it. So one call gets the value, wherever the mover stalls or dies.

use std::fmt;

use uuid::Uuid;

use super::{
    executor::Commands,
    script::{self, Invocation},
};
use crate::{
    protocol::{Error, Key},
    store::redis::transport::Effect,
};

/// How long a move may take, and how long the ticket of a mover that died stays.
const TICKET_MILLIS: u64 = 86_400_000;

/// The record of one move, in its target's bucket.
#[derive(Clone)]
pub(super) struct Ticket {
    bucket: usize,
    id: Uuid,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TicketState {
    Pending,
    Done,
    Cancelled,
}

/// The form in which a source's mark holds the ticket.
impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.bucket, self.id.simple())
    }
}

impl Ticket {
    pub(super) fn new(commands: &Commands, target: &Key) -> Self {
        Self { bucket: commands.layout.bucket(target), id: Uuid::new_v4() }
    }

    pub(super) fn from_mark(commands: &Commands, mark: &str) -> Result<Self, Error> {
        let ticket = mark.split_once(':').and_then(|(bucket, id)| {
            Some(Self { bucket: bucket.parse().ok()?, id: id.parse().ok()? })
        });
        let ticket = ticket.filter(|ticket| ticket.bucket < commands.layout.buckets());
        ticket.ok_or_else(|| Error::damaged("the mark of a move"))
    }

    pub(super) fn key(&self, commands: &Commands) -> Vec<u8> {
        let id = self.id.simple().to_string();
        commands.layout.own_key(self.bucket, "move:", id.as_bytes()).to_vec()
    }

    pub(super) async fn create(&self, commands: &Commands) -> Result<(), Error> {
        let set = ("SET", self.key(commands), "pending", "NX", "PX", TICKET_MILLIS);
        commands.write_natively(self.bucket, set, Effect::Repeatable).await
    }

    pub(super) async fn state(&self, commands: &Commands) -> Result<TicketState, Error> {
        let get = ("GET", self.key(commands));
        commands.router.query(self.bucket, get, Effect::Repeatable).await.map(parse_state)
    }

    /// Cancels the move unless it is done, and gives the state from before.
    pub(super) async fn cancel(&self, commands: &Commands) -> Result<TicketState, Error> {
        let call = Invocation::new(&script::CANCEL, self.bucket, 1).arg(self.key(commands));
        commands.run(call).await.map(parse_state)
    }

    /// Takes the mark off `source`, with its value if the move is `done`.
    pub(super) async fn unmark(
        &self,
        commands: &Commands,
        source: &Key,
        done: bool,
    ) -> Result<(), Error> {
        let bucket = commands.layout.bucket(source);
        let call = commands.invocation(&script::UNMARK, bucket, &[source], 1);
        commands.run(call.arg(self.to_string()).arg(done)).await
    }

    /// Ends the move on its mover's behalf: completes it if it is done, and else cancels it.
    pub(super) async fn resolve(&self, commands: &Commands, source: &Key) -> Result<(), Error> {
        let done = self.cancel(commands).await? == TicketState::Done;
        self.unmark(commands, source, done).await?;
        if done {
            // The ticket stays for a while, as a mover whose reply was lost may still ask it.
            let expire = ("PEXPIRE", self.key(commands), TICKET_MILLIS, "LT");
            commands.router.query::<()>(self.bucket, expire, Effect::Repeatable).await?;
        }
        Ok(())
    }

    /// Only for the mover, once the source has no mark.
    pub(super) async fn delete(&self, commands: &Commands) -> Result<(), Error> {
        commands.router.query(self.bucket, ("UNLINK", self.key(commands)), Effect::Repeatable).await
    }
}

fn parse_state(stored: Option<String>) -> TicketState {
    match stored.as_deref() {
        Some("done") => TicketState::Done,
        Some(_) => TicketState::Pending,
        None => TicketState::Cancelled,
    }
}
