//! The settings of a store.

use std::time::Duration;

use super::{database::Database, pool::Pool, schema, service::Postgres, target::Target};
use crate::protocol::Error;

/// The cap on each duration, so that their sums cannot overflow.
const LONGEST: Duration = Duration::from_secs(365 * 86_400);

/// The settings of a [`Postgres`] store.
///
/// ```no_run
/// use tower_ttl::store::Postgres;
///
/// # #[tokio::main] async fn main() -> Result<(), tower_ttl::Error> {
/// let builder = Postgres::builder().schema("sessions").max_connections(4);
/// let postgres = builder.connect("postgres://app@localhost/shop").await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct PostgresBuilder {
    schema: String,
    max_connections: u16,
    timeout: Duration,
    stream_grace: Duration,
    root_pem: Option<Vec<u8>>,
}

impl Postgres {
    /// Connects with the default settings. See [`PostgresBuilder::connect`].
    ///
    /// # Errors
    ///
    /// As for [`PostgresBuilder::connect`].
    pub async fn connect(url: &str) -> Result<Self, Error> {
        Self::builder().connect(url).await
    }

    /// Starts from the default settings.
    pub fn builder() -> PostgresBuilder {
        PostgresBuilder {
            schema: "tower_ttl".into(),
            max_connections: 6,
            timeout: Duration::from_secs(10),
            stream_grace: Duration::from_secs(600),
            root_pem: None,
        }
    }
}

impl PostgresBuilder {
    /// The schema that holds the store's tables and functions, whose names all start with `ttl_`.
    /// The default is `tower_ttl`. Stores in different schemas share nothing.
    pub fn schema(mut self, name: impl Into<String>) -> Self {
        self.schema = name.into();
        self
    }

    /// How many connections the store opens at most, as it needs them. The default is 6.
    pub fn max_connections(mut self, count: u16) -> Self {
        self.max_connections = count;
        self
    }

    /// How long a call waits for a connection, and then for its answer. The default is 10 seconds.
    /// A large value gets half a second more for each MiB.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout.min(LONGEST);
        self
    }

    /// How long a stream's chunks stay after their last entry has gone. The default is 10 minutes.
    /// An upload or a download takes as long as it needs, but may fail if it stalls for three
    /// quarters of this.
    pub fn stream_grace(mut self, grace: Duration) -> Self {
        self.stream_grace = grace.min(LONGEST);
        self
    }

    /// Trusts the certificates in `pem` and no others, as `sslrootcert` does with those in a file.
    /// With no `sslmode` in the URL, it means `verify-full`.
    #[cfg(feature = "postgres-tls")]
    pub fn root_certificate(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.root_pem = Some(pem.into());
        self
    }

    /// The SQL that creates the schema and all that is in it, for an app whose role may not create
    /// them.
    ///
    /// ```
    /// let sql = tower_ttl::store::Postgres::builder().schema("sessions").setup_sql()?;
    /// assert!(sql.contains(r#"CREATE SCHEMA IF NOT EXISTS "sessions""#));
    /// # Ok::<_, tower_ttl::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::InvalidSetting`] if Postgres cannot have a schema of that name.
    pub fn setup_sql(&self) -> Result<String, Error> {
        Ok(format!("BEGIN;\n{}COMMIT;\n", schema::statements(&schema::quote(&self.schema)?, true)))
    }

    /// Connects to `url`, such as `postgres://user:password@host/database?sslmode=verify-full` or
    /// `postgresql:///database?host=/var/run/postgresql`, and creates the tables if there are none.
    ///
    /// # Errors
    ///
    /// - [`Error::InvalidSetting`] for a bad URL or setting, and for a role that lacks a right.
    /// - [`Error::Unavailable`] if the server cannot be reached, turns the role away, or is a standby.
    /// - [`Error::Unsupported`] for a server older than 15.
    /// - [`Error::UnknownFormat`] for the tables of a later release.
    pub async fn connect(&self, url: &str) -> Result<Postgres, Error> {
        let shortest = self.timeout.min(self.stream_grace);
        if self.max_connections == 0 || shortest < Duration::from_millis(10) {
            return Err(Error::invalid_setting(
                "`max_connections` must be 1 or more, and `timeout` and `stream_grace` 10 ms or more",
            ));
        }
        let (schema, target) =
            (schema::quote(&self.schema)?, Target::parse(url, self.root_pem.clone())?);
        let pool = Pool::new(target, self.max_connections, self.timeout)?;
        let database = Database { pool, schema, grace: self.stream_grace };
        schema::establish(&database, &self.schema).await?;
        Ok(Postgres::new(database))
    }
}
