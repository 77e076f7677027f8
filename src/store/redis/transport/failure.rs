//! What can go wrong with a command, sorted by what is then known about its effect.

use redis::{ErrorKind, FromRedisValue, RedisError};

use crate::protocol::{Cause, Error};

pub(crate) const TOO_OLD: &str = "the server must be Redis 7.0 or later, or Valkey";

pub(crate) type CommandResult = Result<redis::Value, Failure>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    /// Running the command twice does no harm.
    Repeatable,
    /// The command must not run twice, so a lost reply leaves its outcome unknown.
    Write,
}

#[derive(Clone)]
pub(crate) enum Failure {
    /// There was no connection to send the command on.
    NotSent(RedisError),
    /// No connection can be opened for this reason, which another try at once would not end.
    Unusable(Error),
    /// The server answered with an error.
    Refused(RedisError),
    /// The command was sent, and no reply came.
    Lost(RedisError),
    /// The server is a replica, so the command was not sent, or its reply is not to be believed.
    Replica,
    /// The server has stalled with a full backlog, so the command was not sent.
    Overloaded,
    Closed,
}

impl Failure {
    pub(crate) fn code(&self) -> Option<&str> {
        match self {
            Self::Refused(error) => error.code(),
            _ => None,
        }
    }

    pub(crate) fn is_unknown_command(&self) -> bool {
        matches!(self, Self::Refused(error) if says(error, "unknown command"))
    }

    /// Whether the user lacks a right. Inside a script, the server says so only in words.
    pub(crate) fn is_denied(&self) -> bool {
        let in_words =
            |error| says(error, "user executing the script") || says(error, "ACL failure");
        self.code() == Some("NOPERM") || matches!(self, Self::Refused(error) if in_words(error))
    }

    /// Whether the server takes no writes, because it cannot save them or lacks its replicas.
    pub(crate) fn blocks_writes(&self) -> bool {
        matches!(self.code(), Some("MISCONF" | "NOREPLICAS"))
    }

    /// Whether the command was not run, and may well be in a moment or on another node.
    pub(crate) fn is_transient(&self) -> bool {
        const CODES: [&str; 8] = [
            "MOVED",
            "ASK",
            "TRYAGAIN",
            "CLUSTERDOWN",
            "MASTERDOWN",
            "LOADING",
            "READONLY",
            "BUSY",
        ];
        match self {
            Self::Replica => true,
            Self::NotSent(error) => error.is_io_error() && !error.is_timeout(),
            _ => self.code().is_some_and(|code| CODES.contains(&code)),
        }
    }

    /// Whether the command may be sent again. Never after a time-out, which would double the wait.
    pub(crate) fn allows_retry(&self, effect: Effect) -> bool {
        match self {
            Self::Lost(error) => effect == Effect::Repeatable && !error.is_timeout(),
            _ => self.is_transient(),
        }
    }

    pub(crate) fn into_error(self, effect: Effect) -> Error {
        let unavailable = self.is_transient() || self.blocks_writes();
        match self {
            Self::Unusable(error) => error,
            Self::Closed => Error::Closed,
            Self::Overloaded => Error::Overloaded,
            Self::Replica => Error::Unavailable(Cause::new("the Redis server is a replica")),
            Self::Lost(error) if effect == Effect::Write => Error::OutcomeUnknown(describe(&error)),
            Self::NotSent(error) if let Some(what) = wrong_setting(&error) => {
                Error::invalid_setting(what)
            }
            Self::NotSent(error) | Self::Lost(error) => Error::Unavailable(describe(&error)),
            Self::Refused(error) => match error.code() {
                Some("OOM") => Error::Full,
                Some("FOREIGN") => {
                    Error::damaged("the key holds another program's data, or a newer format")
                }
                _ if unavailable => Error::Unavailable(describe(&error)),
                _ => Error::Store(describe(&error)),
            },
        }
    }
}

pub(crate) fn parse<T: FromRedisValue>(answer: CommandResult, effect: Effect) -> Result<T, Error> {
    // The parser's message would quote the reply.
    T::from_redis_value(answer.map_err(|failure| failure.into_error(effect))?)
        .map_err(|_| Error::store("Redis gave a reply of an unexpected shape"))
}

/// Why connecting failed, if waiting will not help.
fn wrong_setting(error: &RedisError) -> Option<&'static str> {
    if error.kind() == ErrorKind::AuthenticationFailed
        || matches!(error.code(), Some("NOAUTH" | "WRONGPASS"))
    {
        Some("Redis does not accept the user name or the password")
    } else if error.kind() == ErrorKind::RESP3NotSupported || says(error, "unknown command") {
        Some(TOO_OLD)
    } else if says(error, "DB index") || says(error, "SELECT is not allowed") {
        Some("the Redis server does not have the database that the URL names")
    } else {
        None
    }
}

fn says(error: &RedisError, text: &str) -> bool {
    error.detail().is_some_and(|detail| detail.contains(text))
}

/// For the failure of a later step of a write, which must not claim that nothing was changed.
pub(crate) fn partly_done(error: Error) -> Error {
    match error {
        Error::Unavailable(cause) => Error::OutcomeUnknown(cause),
        error if error.changed_nothing() => Error::store(error),
        error => error,
    }
}

/// The server quotes keys and arguments in some of its messages. Those parts are left out.
fn describe(error: &RedisError) -> Cause {
    let (Some(code), Some(detail)) = (error.code(), error.detail()) else {
        return Cause::new(error.to_string());
    };
    let quoted =
        [", with args", "to access the '"].into_iter().filter_map(|start| detail.find(start)).min();
    Cause::new(format!("{code} {}", detail[..quoted.unwrap_or(detail.len())].trim_end()))
}
