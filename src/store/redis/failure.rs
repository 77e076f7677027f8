//! What can go wrong with a command, sorted by what is then known about its effect.

use redis::{ErrorKind, RedisError};

use crate::protocol::{Cause, Error};

#[derive(Clone)]
pub(super) enum Failure {
    /// There was no connection to send it on.
    NotSent(RedisError),
    /// The server answered with an error.
    Refused(RedisError),
    /// It was sent, and no answer came.
    Lost(RedisError),
    Closed,
}

impl Failure {
    pub(super) fn code(&self) -> Option<&str> {
        match self {
            Self::Refused(error) => error.code(),
            _ => None,
        }
    }

    /// Whether the command was not run, and may well be in a moment or on another node.
    pub(super) fn is_passing(&self) -> bool {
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
            Self::NotSent(error) => error.is_io_error() && !error.is_timeout(),
            _ => self.code().is_some_and(|code| CODES.contains(&code)),
        }
    }

    pub(super) fn into_error(self, writes: bool) -> Error {
        let passing = self.is_passing();
        match self {
            Self::Closed => Error::Closed,
            Self::Lost(error) if writes => Error::OutcomeUnknown(describe(&error)),
            Self::NotSent(error)
                if error.kind() == ErrorKind::AuthenticationFailed
                    || matches!(error.code(), Some("NOAUTH" | "WRONGPASS")) =>
            {
                Error::invalid_setting("Redis does not accept the user name or the password")
            }
            Self::NotSent(error) | Self::Lost(error) => Error::Unavailable(describe(&error)),
            Self::Refused(error) => match error.code() {
                Some("OOM") => Error::Full,
                Some("FOREIGN") => {
                    Error::damaged("the key holds another program's data, or a newer format")
                }
                _ if passing => Error::Unavailable(describe(&error)),
                _ => Error::Store(describe(&error)),
            },
        }
    }
}

/// For the failure of a later step of a write, which must not claim that nothing was changed.
pub(super) fn partly_done(error: Error) -> Error {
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
