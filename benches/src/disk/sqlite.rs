//! SQLite in WAL mode, as an application would use it: one table with an index of deadlines, and one
//! connection on blocking threads. Each write is synced.

use std::{
    fs,
    path::Path,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use bytes::Bytes;
use rusqlite::{Connection, OptionalExtension};

use crate::harness::Dataset;

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    CREATE TABLE kv (key TEXT PRIMARY KEY, value BLOB NOT NULL, deadline INTEGER NOT NULL) WITHOUT ROWID;
    CREATE INDEX due ON kv (deadline);";
const SET: &str =
    "INSERT INTO kv VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET value = ?2, deadline = ?3";
const GET: &str = "SELECT value FROM kv WHERE key = ?1 AND deadline > ?2";

#[derive(Clone)]
pub struct Sqlite(Arc<Mutex<Connection>>);

impl Sqlite {
    pub fn holding(dir: &Path, data: &Dataset, cache: usize) -> Self {
        fs::create_dir_all(dir).expect("a folder");
        let mut connection = Connection::open(dir.join("kv.sqlite")).expect("SQLite opens");
        let settings = format!("PRAGMA cache_size = -{};", cache >> 10);
        connection.execute_batch(&(settings + SCHEMA)).expect("a table");
        let filling = connection.transaction().expect("a transaction");
        for (key, step) in data.fill(1)[0].iter() {
            set(&filling, key, &step.value, step.write.expect("a TTL")).expect("a write");
        }
        filling.commit().expect("a commit");
        Self(Arc::new(Mutex::new(connection)))
    }

    pub async fn set(&self, key: &str, value: Bytes, ttl: Duration) {
        let key = key.to_owned();
        self.call(move |connection| set(connection, &key, &value, ttl)).await;
    }

    pub async fn get(&self, key: &str) -> Option<Bytes> {
        let key = key.to_owned();
        let found = self.call(move |connection| {
            let mut get = connection.prepare_cached(GET)?;
            get.query_row((key, millis_in(Duration::ZERO)), |row| row.get::<_, Vec<u8>>(0))
                .optional()
        });
        found.await.map(Bytes::from)
    }

    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> T {
        let connection = Arc::clone(&self.0);
        let call = move || work(&connection.lock().expect("no call has panicked"));
        tokio::task::spawn_blocking(call).await.expect("a thread").expect("SQLite answers")
    }
}

fn set(connection: &Connection, key: &str, value: &[u8], ttl: Duration) -> rusqlite::Result<()> {
    connection.prepare_cached(SET)?.execute((key, value, millis_in(ttl))).map(drop)
}

fn millis_in(time: Duration) -> i64 {
    (SystemTime::now() + time).duration_since(UNIX_EPOCH).expect("a time after 1970").as_millis()
        as i64
}
