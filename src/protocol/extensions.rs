use std::{
    any::{Any, TypeId},
    fmt,
    sync::Arc,
    time::Duration,
};

use super::{Capabilities, Error, Expiry, Staged, Timestamp, Token, timestamp::millis};

/// What travels beside an operation: its expiry, and any values of your own types.
#[derive(Default)]
pub struct Extensions {
    /// The usual kinds of expiry. The others are in `rare`.
    kind: Kind,
    millis: u64,
    /// Whether a layer above has a span and counts for this request.
    pub(crate) observed: bool,
    /// Whether only this crate ever writes the key.
    #[cfg_attr(not(feature = "redis"), allow(dead_code))]
    pub(crate) private_key: bool,
    /// Boxed, so that the usual request stays small and allocates nothing.
    rare: Option<Box<Rare>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Kind {
    #[default]
    Unset,
    After,
    At,
    Rare,
}

#[derive(Clone, Default)]
struct Rare {
    expiry: Option<Expiry>,
    vars: Option<Arc<serde_json::Value>>,
    staged: Option<Staged>,
    binding: Option<Token>,
    /// The share to take off a relative TTL.
    jitter: f64,
    custom: Vec<(TypeId, Token)>,
}

impl Rare {
    #[inline(never)]
    fn forget_expiry(&mut self) {
        (self.vars, self.staged) = (None, None);
    }
}

impl Extensions {
    /// The expiry that the caller asked for: the typed one, or else that of the variables. It is
    /// rounded to the millisecond.
    #[inline]
    pub fn expiry(&self) -> Result<Option<Expiry>, Error> {
        match (self.kind, &self.rare) {
            (Kind::After, _) => Ok(Some(Expiry::After(Duration::from_millis(self.millis)))),
            (Kind::At, _) => Ok(Some(
                Timestamp::from_millis(self.millis)
                    .to_system_time()
                    .map_or(Expiry::Never, Expiry::At),
            )),
            (_, None) => Ok(None),
            (Kind::Rare, Some(rare)) => Ok(rare.expiry),
            (Kind::Unset, Some(rare)) => rare.vars.as_deref().map_or(Ok(None), Expiry::from_vars),
        }
    }

    /// Sets the typed expiry.
    #[inline]
    pub fn set_expiry(&mut self, expiry: impl Into<Expiry>) {
        (self.kind, self.millis) = match expiry.into() {
            Expiry::After(ttl) => (Kind::After, millis(ttl)),
            Expiry::At(time) => (Kind::At, Timestamp::from(time).as_millis()),
            Expiry::Never => (Kind::At, Timestamp::NEVER.as_millis()),
            expiry => {
                self.rare().expiry = Some(expiry);
                (Kind::Rare, 0)
            }
        };
    }

    /// The untyped variables.
    #[inline]
    pub fn vars(&self) -> Option<&serde_json::Value> {
        self.rare.as_ref()?.vars.as_deref()
    }

    /// Sets the untyped variables: a JSON object that may hold `ttl` or `expiresAt`.
    pub fn set_vars(&mut self, vars: serde_json::Value) {
        self.rare().vars = Some(Arc::new(vars));
    }

    /// The expiry that the layers above have resolved.
    #[inline]
    pub fn staged(&self) -> Option<Staged> {
        self.rare.as_ref()?.staged
    }

    /// The value of type `T`, if there is one.
    pub fn get<T: Any>(&self) -> Option<&T> {
        let mut custom = self.rare.as_ref()?.custom.iter();
        custom.find_map(|(_, value)| value.downcast_ref())
    }

    /// Adds a value, in place of any other of its type.
    pub fn insert<T: Any + Send + Sync>(&mut self, value: T) {
        let custom = &mut self.rare().custom;
        custom.retain(|(id, _)| *id != TypeId::of::<T>());
        custom.push((TypeId::of::<T>(), Arc::new(value)));
    }

    #[inline]
    pub(crate) fn has_expiry(&self) -> bool {
        self.kind != Kind::Unset || self.vars().is_some()
    }

    /// For a plain store: an expiry that is still here has come through no layer.
    #[inline]
    pub(crate) fn refuse_expiry(&self) -> Result<(), Error> {
        if !self.has_expiry() {
            return Ok(());
        }
        match self.expiry()? {
            None | Some(Expiry::Never) => Ok(()),
            Some(_) => Err(Error::unsupported(
                "a TTL that nothing would enforce; wrap the store in a `TtlLayer`",
            )),
        }
    }

    /// What a layer sends on to a plain store: no expiry, since that is in the value by then.
    #[inline(always)]
    pub(crate) fn without_expiry(mut self) -> Self {
        self.kind = Kind::Unset;
        if let Some(rare) = &mut self.rare {
            rare.forget_expiry();
        }
        self
    }

    pub(crate) fn shorten_by(&mut self, share: f64) {
        if share > 0.0 {
            self.rare().jitter = share;
        }
    }

    #[inline]
    pub(crate) fn jitter(&self) -> Option<f64> {
        self.rare.as_ref().map(|rare| rare.jitter).filter(|&share| share > 0.0)
    }

    pub(crate) fn stage(&mut self, staged: Staged) {
        self.rare().staged = Some(staged);
    }

    /// Adds what `store` asked to be sent with each request.
    #[inline]
    pub(crate) fn bind(&mut self, store: &Capabilities) {
        if let Some(binding) = &store.binding {
            self.rare().binding = Some(Arc::clone(binding));
        }
    }

    pub(crate) fn take_binding(&mut self) -> Option<Token> {
        self.rare.as_mut()?.binding.take()
    }

    fn rare(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }
}

impl fmt::Debug for Extensions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Extensions")
            .field("expiry", &self.expiry().ok().flatten())
            .field("staged", &self.staged())
            .finish_non_exhaustive()
    }
}

impl Clone for Extensions {
    #[inline(always)]
    fn clone(&self) -> Self {
        #[cold]
        fn clone_rare(rare: &Rare) -> Box<Rare> {
            Box::new(rare.clone())
        }
        Self { rare: self.rare.as_deref().map(clone_rare), ..*self }
    }
}
