use std::{
    env,
    fs::{self, File},
    hash::{BuildHasher, RandomState},
    net::TcpListener,
    path::Path,
    process::{Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering},
    },
    thread::sleep,
    time::{Duration, Instant},
};

use redis::{Client, Connection, FromRedisValue, ToRedisArgs};
use tempfile::TempDir;

const START_TIMEOUT: Duration = Duration::from_secs(30);

/// A server on a free loopback port, with its files in a temporary folder. It is killed on drop.
///
/// The program is the one that `REDIS_SERVER` names, or else `redis-server`.
pub(crate) struct Server {
    process: Option<Child>,
    port: u16,
    args: Vec<String>,
    dir: TempDir,
}

impl Server {
    /// Starts a server that saves nothing. `args` come last, so they override that.
    pub(crate) fn start(args: &[&str]) -> Self {
        Self::start_with(|_| args.iter().map(|&arg| arg.into()).collect())
    }

    /// As [`Self::start`], for arguments that depend on the port.
    pub(crate) fn start_with(args: impl Fn(u16) -> Vec<String>) -> Self {
        let mut log = String::new();
        // Another process may take the port before the server does.
        for _ in 0..10 {
            let (port, dir) = (free_port(), TempDir::new().unwrap());
            let mut server = Self { process: None, port, args: args(port), dir };
            File::create(server.dir().join("server.conf")).unwrap();
            match server.launch() {
                Ok(()) => return server,
                Err(failed) => log = failed,
            }
        }
        panic!("the Redis server does not start:\n{log}");
    }

    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    pub(crate) fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub(crate) fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// A blocking connection of the default user. It goes by a Unix socket, so it needs no TLS.
    pub(crate) fn raw(&self) -> Connection {
        let url = format!("redis+unix://{}", self.dir().join("socket").display());
        Client::open(url).unwrap().get_connection().unwrap()
    }

    /// Runs one command, given as a tuple or a slice of its words, as another program would.
    #[track_caller]
    pub(crate) fn query<T: FromRedisValue>(&self, command: impl ToRedisArgs) -> T {
        redis::Cmd::new().arg(command).query(&mut self.raw()).unwrap()
    }

    /// As [`Self::query`], for a command whose reply does not matter.
    #[track_caller]
    pub(crate) fn run(&self, command: impl ToRedisArgs) {
        self.query(command)
    }

    /// Shuts the server down in good order, so that it saves what it is set to save.
    pub(crate) fn stop(&mut self) {
        self.signal("-TERM");
        self.process.take().unwrap().wait().unwrap();
    }

    /// Ends the server as a crash would.
    pub(crate) fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = process.kill();
            _ = process.wait();
        }
    }

    /// Starts the server again on the same port and folder. If it still runs, it is killed first.
    pub(crate) fn restart(&mut self) {
        self.kill();
        self.launch().unwrap_or_else(|log| panic!("the Redis server does not restart:\n{log}"));
    }

    /// Suspends the server. Its connections stay open, and get no answer until [`Self::thaw`].
    pub(crate) fn freeze(&self) {
        self.signal("-STOP");
    }

    pub(crate) fn thaw(&self) {
        self.signal("-CONT");
    }

    fn signal(&self, signal: &str) {
        let id = self.process.as_ref().expect("the server is not running").id();
        // The shell has `kill` built in, and a slim system has no other.
        let sent = Command::new("sh").arg("-c").arg(format!("kill {signal} {id}")).status();
        assert!(sent.unwrap().success());
    }

    /// Readiness is read from the log: a reply on the port could be that of another server.
    fn launch(&mut self) -> Result<(), String> {
        let program = env::var("REDIS_SERVER").unwrap_or_else(|_| "redis-server".into());
        let log_path = self.dir().join("server.log");
        let log = File::create(&log_path).unwrap();
        let spawned = Command::new(&program)
            .current_dir(self.dir())
            .arg(self.dir().join("server.conf"))
            .args(["--bind", "127.0.0.1", "--port", &self.port.to_string()])
            .args(["--unixsocket", "socket", "--save", ""])
            .args(&self.args)
            .stdin(Stdio::null())
            .stderr(log.try_clone().unwrap())
            .stdout(log)
            .spawn();
        let process = self.process.insert(spawned.unwrap_or_else(|error| {
            panic!(
                "cannot run `{program}`: {error}. Install Redis 7.0 or later (`apt-get install \
                 redis-server`, `brew install redis`), or set REDIS_SERVER to the path of a \
                 redis-server or valkey-server"
            )
        }));
        let start = Instant::now();
        loop {
            let ended = process.try_wait().unwrap().is_some();
            let log = fs::read_to_string(&log_path).unwrap();
            if ended {
                return Err(log);
            }
            let said = log.to_lowercase();
            if said.contains("* ready to accept connections") || said.contains("sentinel id is") {
                return Ok(());
            }
            assert!(start.elapsed() < START_TIMEOUT, "the Redis server is not ready:\n{log}");
            sleep(Duration::from_millis(5));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The ports come in turn, from below those that the system hands out. So nothing takes the port of
/// a server that is to restart, and a Cluster's bus has room 10,000 higher.
fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| RandomState::new().hash_one(()).into());
    let mut ports =
        (0..10_000).map(|_| 12_000 + (NEXT.fetch_add(1, Ordering::Relaxed) % 10_000) as u16);
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).expect("no free port")
}
