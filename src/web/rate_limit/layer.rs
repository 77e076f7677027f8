use std::{net::IpAddr, sync::Arc, time::Duration};

use http::request::Parts;
use tower_layer::Layer;

use super::{RateLimit, limiter::Limiter, peer, policy::Policy};
use crate::{client::Kv, web::caller::NameCaller};

/// Admits `limit` requests from each caller in a window that starts with the caller's first request.
///
/// An admitted request costs one store call. A caller who has nothing left costs none until the window
/// ends. Each counted response has the headers `RateLimit` and `RateLimit-Policy`.
///
/// ```
/// use std::{net::SocketAddr, time::Duration};
/// use axum::{Router, routing::post};
/// use tower::Layer;
/// use tower_ttl::{Expiry, Kv, TtlLayer, store::Memory, web::RateLimitLayer};
///
/// let kv = Kv::new(TtlLayer::new(Expiry::Never).layer(Memory::new()));
/// let app = Router::new()
///     .route("/login", post(async || "welcome"))
///     .layer(RateLimitLayer::new(kv, "login", 10, Duration::from_secs(60)))
///     .into_make_service_with_connect_info::<SocketAddr>();
/// ```
///
/// # Refusals
///
/// | Status | When |
/// |---|---|
/// | 429, with `Retry-After` | The caller has used up the limit. |
/// | 400 | The function of [`key`](Self::key) gives `None`. |
/// | 500 | The peer's address is not known, or the window is zero or longer than the store's `max_ttl`. |
/// | 503 | The store fails. |
#[derive(Clone, Debug)]
pub struct RateLimitLayer(Arc<Limiter>);

impl RateLimitLayer {
    /// Limits with the same `name` on the same store share their counts. Clients see the name.
    ///
    /// The caller is the peer's address, or its /64 for IPv6. That comes from axum's
    /// `ConnectInfo<SocketAddr>`, or else from a `SocketAddr` in the request's extensions.
    pub fn new(kv: Kv, name: impl Into<String>, limit: u64, window: Duration) -> Self {
        Self(Arc::new(Limiter::new(kv, Policy::new(name.into(), limit, window))))
    }

    /// Names the caller with `caller`, in place of the peer's address. Use only what a client cannot
    /// choose freely, such as the user that an outer layer has authenticated.
    ///
    /// ```
    /// # use tower_ttl::web::RateLimitLayer;
    /// #[derive(Clone)]
    /// struct User(u64);
    ///
    /// # fn by_user(layer: RateLimitLayer) -> RateLimitLayer {
    /// layer.key(|request| Some(request.extensions.get::<User>()?.0.to_string()))
    /// # }
    /// ```
    #[must_use]
    pub fn key(
        mut self,
        caller: impl Fn(&Parts) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.0).name_caller = Some(NameCaller::new(caller));
        self
    }

    /// As [`key`](Self::key), for the address that a proxy reports. IPv6 counts by its /64.
    ///
    /// ```
    /// # use tower_ttl::web::RateLimitLayer;
    /// # fn behind_a_proxy(layer: RateLimitLayer) -> RateLimitLayer {
    /// // The proxy must overwrite this header, and be the only way to the app.
    /// layer.address(|request| request.headers.get("x-real-ip")?.to_str().ok()?.parse().ok())
    /// # }
    /// ```
    #[must_use]
    pub fn address(
        self,
        address: impl Fn(&Parts) -> Option<IpAddr> + Send + Sync + 'static,
    ) -> Self {
        self.key(move |request| Some(peer::network(address(request)?).to_string()))
    }

    /// Lets a request with no known caller pass, uncounted.
    #[must_use]
    pub fn allow_unknown_callers(mut self) -> Self {
        Arc::make_mut(&mut self.0).allow_unknown_callers = true;
        self
    }

    /// Lets requests pass while the store fails, and logs each failure. Callers who are known to have
    /// nothing left are still refused.
    #[must_use]
    pub fn fail_open(mut self) -> Self {
        Arc::make_mut(&mut self.0).fail_open = true;
        self
    }
}

impl<S> Layer<S> for RateLimitLayer {
    type Service = RateLimit<S>;

    fn layer(&self, inner: S) -> RateLimit<S> {
        RateLimit::new(inner, Arc::clone(&self.0))
    }
}
