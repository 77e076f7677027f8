//! Copy and move. `move_ticket` describes the steps of a move across slots.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::{
    downloads::{HoldToken, WHOLE_STREAM},
    executor::Commands,
    expiry_args::ExpiryArgs,
    move_ticket::{Ticket, TicketState},
    reply::{Reply, Status},
    script::{self, Invocation},
    write_args::Write,
};
use crate::protocol::{Error, Guard, Key};

/// How often a move starts over after other writes to its source have cancelled it.
const MOVE_ATTEMPTS: usize = 32;

impl Commands {
    /// False if `from` is missing.
    pub(crate) async fn copy(
        self: &Arc<Self>,
        from: &Key,
        to: &Key,
        remove_source: bool,
    ) -> Result<bool, Error> {
        if self.layout.bucket(from) == self.layout.bucket(to) {
            let args = |call: Invocation| call.arg(remove_source);
            return Ok(self.on_keys(&script::COPY, &[from, to], args).await?.status == Status::Yes);
        }
        if !remove_source {
            let token = HoldToken::new();
            return self
                .transfer(from, (self.read(from, false, token).await?, token), to, None)
                .await;
        }
        for _ in 0..MOVE_ATTEMPTS {
            let ticket = Ticket::new(self, to);
            let attempt = Move { commands: self, from, to, ticket, needs_cleanup: false };
            if let Some(moved) = attempt.run().await? {
                return Ok(moved);
            }
        }
        Err(Error::Busy)
    }

    /// Writes the entry that was `read` from `from` to `to`, with its lifespan and its labels.
    async fn transfer(
        self: &Arc<Self>,
        from: &Key,
        (read, token): (Reply, HoldToken),
        to: &Key,
        ticket: Option<&Ticket>,
    ) -> Result<bool, Error> {
        let labels = read.labels.clone();
        let Some((value, remaining)) = self.entry_of(from, read, token)? else { return Ok(false) };
        let expiry = ExpiryArgs::exactly(remaining.lifespan());
        let mut write = Write::new(&Guard::Always, self.storing(to, value).await?, expiry)?;
        write.labels = labels;
        self.write(&[to], &[write], ticket).await
    }
}

/// One attempt at a move across slots.
struct Move<'a> {
    commands: &'a Arc<Commands>,
    from: &'a Key,
    to: &'a Key,
    ticket: Ticket,
    /// Whether the ticket or the mark may be on a server.
    needs_cleanup: bool,
}

impl Move<'_> {
    /// Whether the value was moved, or `None` if another write cancelled this attempt.
    async fn run(mut self) -> Result<Option<bool>, Error> {
        self.needs_cleanup = true;
        self.ticket.create(self.commands).await?;
        let written = self.mark_and_write().await;
        let state = match written {
            Ok(true) => TicketState::Done,
            // The ticket tells what came of a write whose reply was lost.
            _ => match self.ticket.cancel(self.commands).await {
                Ok(state) => state,
                Err(error) => return Err(written.err().unwrap_or(error)),
            },
        };
        // The outcome is decided, and stands even if the cleanup has to be left to others.
        self.needs_cleanup = self.clean_up(state == TicketState::Done).await.is_err();
        match (state, written) {
            (TicketState::Done, _) => Ok(Some(true)),
            (TicketState::Cancelled, _) => Ok(None),
            (TicketState::Pending, Err(Error::OutcomeUnknown(cause))) => {
                Err(Error::Unavailable(cause))
            }
            (TicketState::Pending, written) => written.map(Some),
        }
    }

    async fn mark_and_write(&self) -> Result<bool, Error> {
        let Self { commands, from, to, ticket, .. } = self;
        let token = HoldToken::new();
        let args = |call: Invocation| call.arg((WHOLE_STREAM, ticket.to_string(), token.0));
        let reply = commands.on_keys(&script::MARK, &[from], args).await?;
        commands.transfer(from, (reply, token), to, Some(ticket)).await
    }

    async fn clean_up(&self, done: bool) -> Result<(), Error> {
        self.ticket.unmark(self.commands, self.from, done).await?;
        if done {
            self.ticket.delete(self.commands).await?;
        }
        Ok(())
    }
}

/// A source that was moved but not deleted would make an expiry event, so a task ends the move.
impl Drop for Move<'_> {
    fn drop(&mut self) {
        if let (true, Ok(runtime)) = (self.needs_cleanup, Handle::try_current()) {
            let (commands, from) = (Arc::clone(self.commands), self.from.clone());
            let ticket = self.ticket.clone();
            runtime.spawn(async move { drop(ticket.resolve(&commands, &from).await) });
        }
    }
}
