//! An indexed store on Postgres. All that runs on the server is in `sql/`, as functions: the server
//! keeps their plans, so the store needs no named statements, which a pooler may not pass on.
//!
//! | File | Job |
//! |---|---|
//! | `builder`, `target`, `tls` | The settings, the URL, and whom to trust |
//! | `schema` | Creating the tables, and checking their format |
//! | `service` | Which code answers each request |
//! | `entries`, `read`, `commit`, `batch` | `Read` and `Commit`, and how concurrent ones share a call |
//! | `bare` | `Get`, `Set` and `Delete`, for use without a layer |
//! | `listings`, `log`, `streams` | Keys by prefix, tag or deadline; events; chunks |
//! | `database`, `pool`, `outage`, `failure` | Calling a function, the connections, and what an error means |
//! | `columns` | Keys and numbers as they are stored |

mod bare;
mod batch;
mod builder;
mod columns;
mod commit;
mod database;
mod entries;
mod failure;
mod listings;
mod log;
mod outage;
mod pool;
mod read;
mod schema;
mod service;
mod stats;
mod streams;
mod target;
#[cfg(feature = "postgres-tls")]
mod tls;

#[cfg(any(test, fuzzing))]
pub(crate) use self::target::fuzz;
pub use self::{builder::PostgresBuilder, service::Postgres};
