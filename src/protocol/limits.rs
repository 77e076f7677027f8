use super::{Error, Limit, Op};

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
    #[inline]
    pub(crate) fn check_limits(&self) -> Result<(), Error> {
        if let Some(key) = self.key() {
            Limit::Key.check(key.len() as u64, MAX_KEY_LEN)?;
        }
        match self {
            Self::Set { value, .. } if !value.is_stream() => {
                Limit::Value.check(value.size(), MAX_VALUE_LEN)
            }
            Self::Copy { to, .. } | Self::Move { to, .. } => {
                Limit::Key.check(to.len() as u64, MAX_KEY_LEN)
            }
            _ => Ok(()),
        }
    }
}
