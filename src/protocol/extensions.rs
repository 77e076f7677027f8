use std::{
    any::{Any, TypeId},
    fmt,
    sync::Arc,
};

use super::{Capabilities, Error, Expiry, Staged, Token};

/// What travels beside an operation: its expiry, and any values of your own types.
#[derive(Clone, Default)]
pub struct Extensions {
    expiry: Option<Expiry>,
    /// Whether a layer above has a span and counts for this request.
    pub(crate) observed: bool,
    /// Boxed, so that the usual request stays small and allocates nothing.
    rare: Option<Box<Rare>>,
}

#[derive(Clone, Default)]
struct Rare {
    vars: Option<Arc<serde_json::Value>>,
    staged: Option<Staged>,
    binding: Option<Token>,
    /// The share to take off a relative TTL.
    jitter: f64,
    custom: Vec<(TypeId, Token)>,
}

impl Extensions {
    /// The expiry that the caller asked for: the typed one, or else that of the variables.
    #[inline]
    pub fn expiry(&self) -> Result<Option<Expiry>, Error> {
        match (self.expiry, self.vars()) {
            (None, Some(vars)) => Expiry::from_vars(vars),
            (typed, _) => Ok(typed),
        }
    }

    /// Sets the typed expiry.
    #[inline]
    pub fn set_expiry(&mut self, expiry: impl Into<Expiry>) {
        self.expiry = Some(expiry.into());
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
        self.expiry.is_some() || self.vars().is_some()
    }

    /// For a plain store: an expiry that is still here has come through no layer.
    #[inline]
    pub(crate) fn refuse_expiry(&self) -> Result<(), Error> {
        match self.expiry()? {
            None | Some(Expiry::Never) => Ok(()),
            Some(_) => Err(Error::unsupported(
                "a TTL that nothing would enforce; wrap the store in a `TtlLayer`",
            )),
        }
    }

    /// What a layer sends on to a plain store: no expiry, since that is in the value by then.
    #[inline]
    pub(crate) fn without_expiry(mut self) -> Self {
        self.expiry = None;
        if let Some(rare) = &mut self.rare {
            (rare.vars, rare.staged) = (None, None);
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
            .field("expiry", &self.expiry)
            .field("staged", &self.staged())
            .finish_non_exhaustive()
    }
}
