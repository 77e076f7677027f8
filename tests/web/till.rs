//! Handlers that count how often they have charged a card.

use axum::{
    Router,
    extract::State,
    http::{StatusCode, request::Parts},
    routing::{any, post},
};
use tokio::sync::watch;

#[derive(Clone, Default)]
pub(crate) struct Till {
    charges: watch::Sender<usize>,
    finished: watch::Sender<bool>,
}

impl Till {
    /// Each route charges at once. `/slow` then waits for [`Self::finish`], and `/panic` panics.
    pub(crate) fn routes(&self) -> Router {
        let slow = async |till: State<Self>| {
            let receipt = till.charge();
            till.finished.subscribe().wait_for(|&finished| finished).await.unwrap();
            receipt
        };
        let panic = async |till: State<Self>| assert_eq!(till.charge().1, "", "a planned panic");
        Router::new()
            .route("/pay", any(async |till: State<Self>| till.charge()))
            .route("/slow", post(slow))
            .route("/panic", post(panic))
            .with_state(self.clone())
    }

    fn charge(&self) -> (StatusCode, String) {
        self.charges.send_modify(|charges| *charges += 1);
        (StatusCode::CREATED, format!("charge {}", self.charges()))
    }

    pub(crate) fn charges(&self) -> usize {
        *self.charges.borrow()
    }

    /// Waits for the first charge.
    pub(crate) async fn charged(&self) {
        self.charges.subscribe().wait_for(|&charges| charges > 0).await.unwrap();
    }

    pub(crate) fn finish(&self) {
        self.finished.send_replace(true);
    }
}

/// The header `user`, or else ada.
pub(crate) fn caller(request: &Parts) -> Option<String> {
    let user = request.headers.get("user").map_or("ada", |user| user.to_str().unwrap());
    (user != "nobody").then(|| user.into())
}
