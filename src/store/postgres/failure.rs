//! What an error of the driver means to a caller.

use std::error::Error as _;

use tokio_postgres::error::{DbError, Severity, SqlState};

use crate::protocol::{Cause, Error};

/// Why a call gave no rows.
pub(super) enum Failure {
    /// The call was not sent, or the server rolled it back.
    Undone(Error),
    /// The connection ended after the call was sent.
    Disconnected(Cause),
    TimedOut,
}

impl Failure {
    /// For the error of a statement that was sent.
    pub(super) fn of_statement(error: &tokio_postgres::Error) -> Self {
        // A pooler that has lost its server reports that in class 08, whatever the server did.
        let rolled_back = error.as_db_error().filter(|refusal| {
            refusal.parsed_severity() == Some(Severity::Error) && class(refusal) != "08"
        });
        match rolled_back {
            Some(refusal) => Self::Undone(of_refusal(refusal, describe(error))),
            None => Self::Disconnected(Cause::new(describe(error))),
        }
    }

    /// For the error of a `COMMIT`, which may come after the transaction has taken effect.
    pub(super) fn of_commit(error: &tokio_postgres::Error) -> Self {
        Self::Disconnected(Cause::new(describe(error)))
    }

    /// For a call that changes nothing which a caller can see.
    pub(super) fn into_read_error(self) -> Error {
        self.into_error(Error::Unavailable)
    }

    pub(super) fn into_write_error(self) -> Error {
        self.into_error(Error::OutcomeUnknown)
    }

    fn into_error(self, unanswered: fn(Cause) -> Error) -> Error {
        match self {
            Self::Undone(error) => error,
            Self::Disconnected(cause) => unanswered(cause),
            Self::TimedOut => unanswered(Cause::new("Postgres did not answer in time")),
        }
    }
}

fn of_refusal(refusal: &DbError, text: String) -> Error {
    match class(refusal) {
        _ if *refusal.code() == SqlState::DISK_FULL => Error::Full,
        _ if *refusal.code() == SqlState::INSUFFICIENT_PRIVILEGE => Error::invalid_setting(text),
        // A read-only server, a deadlock, a lack of resources, a lock's or a statement's time-out.
        "25" | "40" | "53" | "55" | "57" => unavailable(text),
        _ => Error::store(text),
    }
}

fn class(refusal: &DbError) -> &str {
    refusal.code().code().get(..2).unwrap_or_default()
}

pub(super) fn unavailable(why: impl Into<String>) -> Error {
    Error::Unavailable(Cause::new(why.into()))
}

/// Leaves out the server's detail and context, which may quote a row.
pub(super) fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => {
            format!("Postgres says: {} ({})", refusal.message(), refusal.code().code())
        }
        (None, Some(source)) => format!("{error}: {source}"),
        (None, None) => error.to_string(),
    }
}
