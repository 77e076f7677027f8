//! An expiry, as the arguments of a script or of a plain `SET`.

use std::time::SystemTime;

use redis::{RedisWrite, ToRedisArgs};

use crate::protocol::{Error, Expiry, Extensions, Lifespan, Staged, Terms, Timestamp};

#[derive(Clone, Copy)]
pub(crate) struct ExpiryArgs {
    staged: Staged,
}

impl ExpiryArgs {
    pub(crate) fn of(extensions: &Extensions) -> Result<Self, Error> {
        let staged = match extensions.staged() {
            Some(staged) => staged,
            None => extensions.choose_expiry(Expiry::Never, Terms::NEVER)?,
        };
        Ok(Self { staged })
    }

    /// Reproduces `lifespan`, whenever the write arrives.
    pub(crate) fn exactly(lifespan: Lifespan) -> Self {
        Self { staged: Staged::exactly(lifespan) }
    }

    /// This expiry, or that of the value which is replaced if that ends sooner.
    pub(crate) fn or_sooner(self) -> Self {
        Self { staged: Staged { kept: Some(self.staged.fresh), ..self.staged } }
    }

    /// The option of a plain `SET` for this expiry, if there is one.
    pub(crate) fn native(self) -> Option<Option<(&'static str, u64)>> {
        const CENTURY: u64 = 100 * 365 * 86_400_000;
        let Staged { fresh: Terms { after, until, idle: Terms::UNBOUNDED }, kept: None, .. } =
            self.staged
        else {
            return None;
        };
        match (after, until) {
            (Terms::UNBOUNDED, Timestamp::NEVER) => Some(None),
            (1..CENTURY, Timestamp::NEVER) => Some(Some(("PX", after))),
            // The server keeps a write whose deadline is this very millisecond. The script does not.
            (Terms::UNBOUNDED, _) if until > Timestamp::from(SystemTime::now()).plus(1000) => {
                Some(Some(("PXAT", until.as_millis())))
            }
            _ => None,
        }
    }
}

/// The seven arguments that `staged` in `change.lua` reads.
impl ToRedisArgs for ExpiryArgs {
    fn write_redis_args<W: ?Sized + RedisWrite>(&self, out: &mut W) {
        let terms = [self.staged.fresh].into_iter().chain(self.staged.kept);
        let numbers = terms.flat_map(|terms| [terms.after, terms.until.as_millis(), terms.idle]);
        for millis in [self.staged.first_deadline.as_millis()].into_iter().chain(numbers) {
            // Lua's numbers are exact only up to 2^53.
            millis.min(Timestamp::NEVER.as_millis()).write_redis_args(out);
        }
        if self.staged.kept.is_none() {
            ("", "", "").write_redis_args(out);
        }
    }
}
