//! Three instances of an app on one store, over real HTTP. Each scenario runs on each shared store.

mod charges;
mod fleet;
mod limits;
mod logins;

/// Makes a test of each scenario. `$start` gives a server to keep alive, and a way to connect to it.
macro_rules! scenarios {
    ($start:path) => {
        scenarios!($start:
            limits::exactly_10_of_1000_concurrent_requests_pass,
            charges::fifty_concurrent_duplicates_charge_once,
            charges::a_client_that_hangs_up_is_charged_once,
            charges::a_handler_that_outlasts_its_lease_charges_once,
            charges::a_handler_that_panics_is_not_run_again,
            charges::an_instance_that_is_killed_leaves_the_outcome_unknown,
            logins::revoke_all_ends_a_users_sessions_everywhere_and_no_others,
            logins::no_request_in_flight_undoes_revoke_all,
            logins::sessions_that_keep_cycling_do_not_escape_revoke_all
        );
    };
    ($start:path: $($topic:ident::$name:ident),*) => {$(
        #[tokio::test]
        async fn $name() {
            let (_server, connect) = $start();
            super::$topic::$name(&connect).await;
        }
    )*};
}

mod memory {
    use tower_ttl::store::Memory;

    use super::fleet::Connect;

    fn start() -> ((), Connect) {
        let memory = Memory::new();
        ((), Connect::new(move || std::future::ready(memory.clone())))
    }

    scenarios!(start);
}

#[cfg(feature = "redis")]
mod redis {
    use tower_ttl::store::Redis;

    use super::fleet::Connect;
    use crate::redis_servers::Server;

    fn start() -> (Server, Connect) {
        let server = Server::start(&[]);
        let url = server.url();
        let connect = move || {
            let url = url.clone();
            async move { Redis::connect(&url).await.unwrap() }
        };
        (server, Connect::new(connect))
    }

    scenarios!(start);
}

#[cfg(feature = "postgres")]
mod postgres {
    use tower_ttl::store::Postgres;

    use super::fleet::Connect;
    use crate::postgres_servers::{Server, fresh_name};

    fn start() -> ((), Connect) {
        let (builder, url) = (Postgres::builder().schema(fresh_name()), Server::shared().url());
        let connect = move || {
            let (builder, url) = (builder.clone(), url.clone());
            async move { builder.connect(&url).await.unwrap() }
        };
        ((), Connect::new(connect))
    }

    scenarios!(start);
}
