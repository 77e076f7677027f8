use super::{Error, Key, Limit, Op};

/// The longest key: 16 KiB.
pub const MAX_KEY_LEN: u64 = 16 << 10;

/// The longest value that is not a stream: 256 MiB.
pub const MAX_VALUE_LEN: u64 = 256 << 20;

impl Limit {
    #[inline]
    pub(crate) fn check(self, len: u64, max: u64) -> Result<(), Error> {
        if len > max {
            return Err(Error::TooLarge { limit: self, max });
        }
        Ok(())
    }
}

impl Op {
    #[inline(always)]
    fn past_limit(&self) -> Option<(Limit, u64)> {
        match self {
            _ if self.key().is_some_and(Key::is_too_long) => Some((Limit::Key, MAX_KEY_LEN)),
            Self::Copy { to, .. } | Self::Move { to, .. } if to.is_too_long() => {
                Some((Limit::Key, MAX_KEY_LEN))
            }
            Self::Set { value, .. } if !value.is_stream() && value.size() > MAX_VALUE_LEN => {
                Some((Limit::Value, MAX_VALUE_LEN))
            }
            _ => None,
        }
    }

    #[inline(always)]
    pub(crate) fn is_within_limits(&self) -> bool {
        self.past_limit().is_none()
    }

    #[inline]
    pub(crate) fn check_limits(&self) -> Result<(), Error> {
        self.past_limit().map_or(Ok(()), |(limit, max)| Err(Error::TooLarge { limit, max }))
    }
}
