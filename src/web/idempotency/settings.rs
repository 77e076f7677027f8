use std::{
    sync::{Arc, Once},
    time::Duration,
};

use crate::{client::Kv, web::caller::NameCaller};

/// Each is described at its method of [`IdempotencyLayer`](super::IdempotencyLayer).
#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) kv: Kv,
    pub(super) name_caller: NameCaller,
    pub(super) retention: Duration,
    pub(super) lease: Duration,
    pub(super) max_request_len: usize,
    pub(super) max_response_len: usize,
    pub(super) require_key: bool,
    pub(super) rerun_unknown: bool,
    /// The layer checks only once whether the store cuts the retention short.
    pub(super) retention_check: Arc<Once>,
}

impl Settings {
    pub(super) fn new(kv: Kv, name_caller: NameCaller) -> Self {
        Self {
            kv,
            name_caller,
            retention: Duration::from_secs(24 * 3600),
            lease: Duration::from_secs(30),
            max_request_len: 2 << 20,
            max_response_len: 1 << 20,
            require_key: false,
            rerun_unknown: false,
            retention_check: Arc::new(Once::new()),
        }
    }
}
