use std::{
    any::{Any, TypeId},
    fmt,
    sync::Arc,
    time::Duration,
};

use super::{Error, Labels, MAX_TAGS, StoreContext};
use crate::time::{Expiry, Staged, Terms, Timestamp, millis};

/// What travels beside an operation: its expiry, and any values of your own types.
#[derive(Default)]
pub struct Extensions {
    /// A kind of expiry with its milliseconds, and some flags. A request is moved many times,
    /// and fields of less than a word would stall the processor at each move.
    packed: u64,
    /// Boxed, so that the usual request stays small and allocates nothing.
    rare: Option<Box<Rare>>,
}

const MILLIS: u64 = (1 << 56) - 1;
const AFTER: u64 = 1 << 56;
const AT: u64 = 2 << 56;
/// Also the kind of an expiry that is in `rare`.
const KIND: u64 = 3 << 56;
const OBSERVED: u64 = 1 << 58;
const BYPASS_COPIES: u64 = 1 << 59;
const NO_FOREIGN_WRITERS: u64 = 1 << 60;
const KEEP_LABELS: u64 = 1 << 61;

#[derive(Clone, Default)]
struct Rare {
    expiry: Option<Expiry>,
    vars: Option<Arc<serde_json::Value>>,
    /// Takes the place of the layer's default.
    default_expiry: Option<Expiry>,
    staged: Option<Staged>,
    labels: Labels,
    context: Option<StoreContext>,
    /// The share to take off a relative TTL.
    jitter: f64,
    custom: Vec<(TypeId, Arc<dyn Any + Send + Sync>)>,
}

impl Rare {
    #[inline(never)]
    fn forget_expiry(&mut self) {
        (self.vars, self.default_expiry, self.staged) = (None, None, None);
        self.labels = Labels::default();
    }
}

impl Extensions {
    /// The expiry that the caller asked for: the typed one, or else that of the variables. It is
    /// rounded to the millisecond.
    #[inline]
    pub fn expiry(&self) -> Result<Option<Expiry>, Error> {
        let millis = self.packed & MILLIS;
        match (self.packed & KIND, &self.rare) {
            (AFTER, _) => Ok(Some(Expiry::After(Duration::from_millis(millis)))),
            (AT, _) => Ok(Some(
                Timestamp::from_millis(millis).to_system_time().map_or(Expiry::Never, Expiry::At),
            )),
            (_, None) => Ok(None),
            (KIND, Some(rare)) => Ok(rare.expiry),
            (_, Some(rare)) => rare.vars.as_deref().map_or(Ok(None), Expiry::from_vars),
        }
    }

    /// Sets the typed expiry.
    #[inline]
    pub fn set_expiry(&mut self, expiry: impl Into<Expiry>) {
        let expiry = match expiry.into() {
            Expiry::After(ttl) => AFTER | millis(ttl).min(MILLIS),
            Expiry::At(time) => AT | Timestamp::from(time).as_millis(),
            Expiry::Never => AT | Timestamp::NEVER.as_millis(),
            expiry => {
                self.rare().expiry = Some(expiry);
                KIND
            }
        };
        self.packed = self.packed & !(KIND | MILLIS) | expiry;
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

    /// Sets the expiry that takes the place of the layer's default, also for an [`Expiry::Keep`] that
    /// finds nothing to keep.
    pub fn set_default_expiry(&mut self, expiry: Expiry) {
        self.rare().default_expiry = Some(expiry);
    }

    /// Chooses the expiry of a write: the one that was asked for, or else `default`. It stays within
    /// `cap`, and within what the layers above have staged.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidTtl`] for bad variables.
    #[inline]
    pub fn choose_expiry(&self, default: Expiry, cap: Terms) -> Result<Staged, Error> {
        let Some(rare) = &self.rare else { return Ok(Staged::new(self.expiry()?, default, cap)) };
        let own = Staged::new(self.expiry()?, rare.default_expiry.unwrap_or(default), cap);
        let own = own.shortened(rare.jitter);
        Ok(rare.staged.map_or(own, |above| above.min(own)))
    }

    /// The labels, such as tags, that a `Set` gives to its value, unless there are none.
    #[inline]
    pub fn labels(&self) -> Option<&Labels> {
        Some(&self.rare.as_ref()?.labels).filter(|labels| !labels.is_empty())
    }

    /// Sets the [labels](Self::labels).
    pub fn set_labels(&mut self, labels: Labels) {
        self.rare().labels = labels;
    }

    /// Adds a tag to the [labels](Self::labels).
    pub fn add_tag(&mut self, tag: impl AsRef<[u8]>) {
        let labels = &mut self.rare().labels;
        // The write fails with one too many, so a longer list need not be built.
        if labels.tags().count() <= MAX_TAGS {
            *labels = labels.with_tag(tag.as_ref());
        }
    }

    /// Sets the content type among the [labels](Self::labels).
    pub fn set_content_type(&mut self, content_type: &str) {
        let labels = &mut self.rare().labels;
        *labels = labels.with_content_type(content_type);
    }

    /// Asks that a `Set` takes over the labels of the live value that it replaces. If there is no
    /// such value, it has the request's own.
    pub fn keep_labels(&mut self) {
        self.packed |= KEEP_LABELS;
    }

    /// Whether [`keep_labels`](Self::keep_labels) was asked for.
    #[inline]
    pub fn keeps_labels(&self) -> bool {
        self.packed & KEEP_LABELS != 0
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
        self.packed & KIND != 0
            || self
                .rare
                .as_ref()
                .is_some_and(|rare| rare.vars.is_some() || rare.default_expiry.is_some())
    }

    /// For a store that knows nothing of time: an expiry that is still here has come through no layer.
    ///
    /// # Errors
    ///
    /// [`Error::Unsupported`] if the request has a TTL.
    #[inline]
    pub fn refuse_expiry(&self) -> Result<(), Error> {
        if !self.has_expiry() {
            return Ok(());
        }
        match self.expiry()?.or(self.rare.as_ref().and_then(|rare| rare.default_expiry)) {
            None | Some(Expiry::Never) => Ok(()),
            Some(_) => Err(Error::unsupported(
                "a TTL that nothing would enforce; wrap the store in a `TtlLayer`",
            )),
        }
    }

    /// The same extensions without what a write stores beside its value: its expiry and its labels.
    #[inline]
    #[must_use]
    pub fn without_expiry(mut self) -> Self {
        self.forget_expiry();
        self
    }

    #[inline]
    pub(crate) fn forget_expiry(&mut self) {
        self.packed &= !(KIND | MILLIS | KEEP_LABELS);
        if let Some(rare) = &mut self.rare {
            rare.forget_expiry();
        }
    }

    /// Notes that the request has its span and its counts, and says whether it had them before.
    #[inline]
    pub(crate) fn mark_observed(&mut self) -> bool {
        let before = self.packed & OBSERVED != 0;
        self.packed |= OBSERVED;
        before
    }

    /// Asks that a read is answered by the store that has the last word, never from a copy.
    pub fn bypass_copies(&mut self) {
        self.packed |= BYPASS_COPIES;
    }

    /// Whether [`bypass_copies`](Self::bypass_copies) was asked for.
    pub fn bypasses_copies(&self) -> bool {
        self.packed & BYPASS_COPIES != 0
    }

    /// Promises that no other program writes the key, so that a native store need not look for
    /// another program's envelope under it.
    pub fn rule_out_foreign_writers(&mut self) {
        self.packed |= NO_FOREIGN_WRITERS;
    }

    /// Whether [`rule_out_foreign_writers`](Self::rule_out_foreign_writers) was promised.
    pub fn rules_out_foreign_writers(&self) -> bool {
        self.packed & NO_FOREIGN_WRITERS != 0
    }

    pub(crate) fn shorten_by(&mut self, share: f64) {
        if share > 0.0 {
            self.rare().jitter = share;
        }
    }

    /// Sets the [staged](Self::staged) expiry.
    pub fn stage(&mut self, staged: Staged) {
        self.rare().staged = Some(staged);
    }

    /// The [context](super::Capabilities::context) that the store gave to the layer above it.
    #[inline]
    pub fn context(&self) -> Option<&StoreContext> {
        self.rare.as_ref()?.context.as_ref()
    }

    /// A copy for a read, without the [context](Self::context) and what only a write needs. It
    /// allocates nothing unless there are variables or values of your own.
    #[inline]
    #[must_use]
    pub fn without_context(&self) -> Self {
        let kept = self.rare.as_ref().filter(|rare| rare.vars.is_some() || !rare.custom.is_empty());
        let rare = kept.map(|rare| {
            Box::new(Rare {
                vars: rare.vars.clone(),
                custom: rare.custom.clone(),
                ..Rare::default()
            })
        });
        Self { packed: self.packed & !(KIND | MILLIS | KEEP_LABELS), rare }
    }

    /// Sets the [context](Self::context) for the store below, in place of any other.
    #[inline]
    pub fn set_context(&mut self, context: Option<&StoreContext>) {
        if context.is_some() || self.rare.is_some() {
            self.rare().context = context.cloned();
        }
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
    #[inline]
    fn clone(&self) -> Self {
        #[cold]
        fn clone_rare(rare: &Rare) -> Box<Rare> {
            Box::new(rare.clone())
        }
        Self { rare: self.rare.as_deref().map(clone_rare), ..*self }
    }
}
