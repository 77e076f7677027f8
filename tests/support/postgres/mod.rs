//! Real Postgres clusters for tests and benchmarks.
//!
//! The programs come from the folder `POSTGRES_BIN`, or else from Debian's newest, or the `PATH`. With
//! `PGBOUNCER` set to that program's path, the shared cluster is reached through it.

#![allow(dead_code, reason = "each program that includes this uses a part of it")]

use std::{
    env,
    fs::{self, Permissions},
    hash::{BuildHasher, RandomState},
    io::Write,
    net::TcpListener,
    os::unix::{
        fs::{MetadataExt, PermissionsExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering},
    },
};

/// Postgres refuses to run as root.
const NOBODY: u32 = 65_534;

/// Runs once its input closes, so also if the tests are killed, and for a cluster in a `static`.
const CLEAN_UP: &str = r#"trap '' INT TERM; read _
[ ! -f pgbouncer.pid ] || kill -QUIT "$(cat pgbouncer.pid)"
"$0" stop -D data -m immediate; rm -rf "$1""#;

/// A cluster on a free loopback port, with its files in a temporary folder. The superuser `postgres`
/// needs no password. It is stopped on drop.
pub(crate) struct Server {
    dir: PathBuf,
    user: Option<u32>,
    port: u16,
    pooler_port: Option<u16>,
    cleaner: Option<Child>,
}

impl Server {
    /// The cluster for all tests that need none of their own. Give each a [`fresh_name`] as its schema.
    pub(crate) fn shared() -> &'static Self {
        static SHARED: LazyLock<Server> = LazyLock::new(|| {
            let mut server = Server::start(&["fsync = off", "max_connections = 600"]);
            if let Some(program) = env::var_os("PGBOUNCER") {
                server.start_pooler(program.as_ref());
            }
            server
        });
        &SHARED
    }

    /// `settings` are lines of `postgresql.conf`.
    pub(crate) fn start(settings: &[&str]) -> Self {
        Self::start_with(settings, &[])
    }

    /// As [`Self::start`], with `files` put into the data folder first, by their names.
    pub(crate) fn start_with(settings: &[&str], files: &[(&str, &str)]) -> Self {
        let dir = tempfile::tempdir().unwrap().keep();
        let user = (dir.metadata().unwrap().uid() == 0).then_some(NOBODY);
        chown(&dir, user, user).unwrap();
        let mut server = Self { dir, user, port: 0, pooler_port: None, cleaner: None };
        let mut cleaner = server.command("sh".as_ref());
        cleaner.args(["-c", CLEAN_UP]).arg(program("pg_ctl")).arg(&server.dir);
        cleaner.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        server.cleaner = Some(cleaner.spawn().unwrap());

        let init =
            ["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"];
        server.run(&program("initdb"), &init).unwrap();
        files.iter().for_each(|(name, text)| server.write(&format!("data/{name}"), text));
        let mut started = Ok(());
        // Another process may take the port before the server does.
        for _ in 0..5 {
            server.port = free_port();
            let (port, dir, settings) = (server.port, server.dir.display(), settings.join("\n"));
            let config = format!(
                "listen_addresses = '127.0.0.1'\nport = {port}\nunix_socket_directories = '{dir}'\n\
                 {settings}\n"
            );
            server.write("data/postgresql.conf", &config);
            started = server.launch();
            if started.is_ok() {
                break;
            }
        }
        started.unwrap();
        server
    }

    /// The port of the server itself, with no pooler.
    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    /// The folder of its socket.
    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    pub(crate) fn url(&self) -> String {
        self.url_of("postgres")
    }

    /// `user` may end in a colon and a password.
    pub(crate) fn url_of(&self, user: &str) -> String {
        format!("postgres://{user}@127.0.0.1:{}/postgres", self.pooler_port.unwrap_or(self.port))
    }

    /// Runs `sql` as the superuser. Gives a line for each row, with `|` between the columns.
    #[track_caller]
    pub(crate) fn query(&self, sql: &str) -> String {
        let mut psql = Command::new(program("psql"));
        psql.args([
            "-XqAt",
            "-v",
            "ON_ERROR_STOP=1",
            "-U",
            "postgres",
            "-p",
            &self.port.to_string(),
        ]);
        psql.arg("-h").arg(&self.dir);
        let mut psql = psql
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        psql.stdin.take().unwrap().write_all(sql.as_bytes()).unwrap();
        let output = psql.wait_with_output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
    }

    /// Ends the server with no checkpoint, so that its next start recovers as from a crash.
    pub(crate) fn kill(&self) {
        self.run(&program("pg_ctl"), &["stop", "-D", "data", "-m", "immediate"]).unwrap();
    }

    /// Starts the server again after [`Self::kill`], on the same port.
    pub(crate) fn restart(&self) {
        self.launch().unwrap();
    }

    fn launch(&self) -> Result<(), String> {
        let started = self.run(&program("pg_ctl"), &["start", "-w", "-D", "data", "-l", "log"]);
        started.map_err(|said| said + &fs::read_to_string(self.dir.join("log")).unwrap_or_default())
    }

    fn start_pooler(&mut self, program: &Path) {
        let (port, server) = (*self.pooler_port.insert(free_port()), self.port);
        let config = format!(
            "[databases]\n* = host=127.0.0.1 port={server}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\npool_mode = transaction\nauth_type = trust\n\
             auth_file = users\nmax_client_conn = 900\npidfile = pgbouncer.pid\nlogfile = pgbouncer.log\n"
        );
        self.write("pgbouncer.ini", &config);
        self.write("users", "\"postgres\" \"\"\n\"app\" \"\"\n\"guest\" \"\"\n");
        self.run(program, &["-d", "pgbouncer.ini"]).unwrap();
        let listens = |_| {
            std::thread::sleep(std::time::Duration::from_millis(20));
            std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
        };
        assert!((0..1500).any(listens), "PgBouncer does not start");
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.dir.join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        chown(&path, self.user, self.user).unwrap();
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.dir);
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    fn run(&self, program: &Path, args: &[&str]) -> Result<(), String> {
        let output = self.command(program).args(args).output().unwrap_or_else(|error| {
            panic!(
                "cannot run {program:?}: {error}. Install Postgres 15 or later (`apt-get install \
                 postgresql`, `brew install postgresql`), or set POSTGRES_BIN to the folder of initdb"
            )
        });
        if output.status.success() {
            Ok(())
        } else {
            Err(String::from_utf8_lossy(&output.stderr).into())
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes its input.
        _ = self.cleaner.take().map(|mut cleaner| cleaner.wait());
    }
}

/// A name for a schema that no other test of this program has.
pub(crate) fn fresh_name() -> String {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    format!("test_{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

fn program(name: &str) -> PathBuf {
    let debian = || {
        let versions = fs::read_dir("/usr/lib/postgresql").ok()?.flatten();
        versions
            .map(|version| version.path().join("bin"))
            .filter(|bin| bin.join("initdb").exists())
            .max()
    };
    env::var_os("POSTGRES_BIN").map(PathBuf::from).or_else(debian).unwrap_or_default().join(name)
}

/// The ports come from below those that the system hands out, and those of the Redis tests, so
/// nothing takes the port of a server that is to restart.
fn free_port() -> u16 {
    let mut ports = (0..1000).map(|_| 10_000 + (RandomState::new().hash_one(()) % 2000) as u16);
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).expect("no free port")
}
