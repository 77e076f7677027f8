use std::{fmt, sync::Arc};

use http::request::Parts;

type Function = dyn Fn(&Parts) -> Option<String> + Send + Sync;

/// The app's function that names the caller of a request.
#[derive(Clone)]
pub(super) struct NameCaller(Arc<Function>);

impl NameCaller {
    pub(super) fn new(function: impl Fn(&Parts) -> Option<String> + Send + Sync + 'static) -> Self {
        Self(Arc::new(function))
    }

    pub(super) fn of(&self, request: &Parts) -> Option<String> {
        (self.0)(request)
    }
}

impl fmt::Debug for NameCaller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NameCaller").finish_non_exhaustive()
    }
}
