use std::{
    io,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::{JoinHandle, JoinSet},
};

use super::Server;

/// A TCP proxy in front of a [`Server`]. It forwards everything until it is told otherwise, and
/// ends with its connections on drop.
pub(crate) struct Proxy {
    port: u16,
    faults: Arc<Mutex<Faults>>,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct Faults {
    /// How many more replies it takes to drop one, or 0 if none is to be dropped.
    countdown: usize,
    /// What the countdown starts again from.
    period: usize,
    dropped: usize,
    black_hole: bool,
    /// How many black holes there have been. A connection stays dead if it lives through one.
    era: usize,
    /// A connection stays dead once it has been idle for this long.
    idle_limit: Option<Duration>,
    replacement: Option<(&'static str, &'static str)>,
}

impl Faults {
    fn drops_reply(&mut self) -> bool {
        let drops = self.countdown == 1;
        self.countdown = if drops { self.period } else { self.countdown.saturating_sub(1) };
        self.dropped += usize::from(drops);
        drops
    }
}

impl Proxy {
    pub(crate) async fn start(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, target) = (listener.local_addr().unwrap().port(), server.port());
        let faults = Arc::<Mutex<Faults>>::default();
        let shared = Arc::clone(&faults);
        let task = tokio::spawn(async move {
            let mut relays = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                relays.spawn(relay(client, target, Arc::clone(&shared)));
                while relays.try_join_next().is_some() {}
            }
        });
        Self { port, faults, task }
    }

    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    pub(crate) fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Forwards the next request, and cuts its connection in place of the reply.
    pub(crate) fn drop_next_reply(&self) {
        self.change(|faults| (faults.countdown, faults.period) = (1, 0));
    }

    /// Does the same to one in `period` reads from the server. A read may hold several replies.
    pub(crate) fn drop_one_reply_in(&self, period: usize) {
        self.change(|faults| (faults.countdown, faults.period) = (period, period));
    }

    /// Swallows all that is sent either way, and closes nothing.
    pub(crate) fn black_hole(&self) {
        self.change(|faults| (faults.black_hole, faults.era) = (true, faults.era + 1));
    }

    /// Swallows all that is sent on a connection once it has been idle for `limit`, as a NAT does.
    pub(crate) fn forget_idle_connections(&self, limit: Duration) {
        self.change(|faults| faults.idle_limit = Some(limit));
    }

    /// Replaces some text in short requests and replies, to stand in for another kind of server.
    pub(crate) fn replace(&self, from: &'static str, to: &'static str) {
        self.change(|faults| faults.replacement = Some((from, to)));
    }

    /// Ends all faults, but the connections that were in a black hole stay silent.
    pub(crate) fn heal(&self) {
        self.change(|faults| {
            *faults = Faults { dropped: faults.dropped, era: faults.era, ..Faults::default() }
        });
    }

    /// How many times a connection was cut in place of a reply.
    pub(crate) fn dropped_replies(&self) -> usize {
        self.faults.lock().unwrap().dropped
    }

    fn change(&self, change: impl FnOnce(&mut Faults)) {
        change(&mut self.faults.lock().unwrap());
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn relay(mut client: TcpStream, target: u16, faults: Arc<Mutex<Faults>>) -> io::Result<()> {
    let (era, mut is_dead) = faults.lock().map(|faults| (faults.era, faults.black_hole)).unwrap();
    let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut request, mut reply) = (vec![0; 64 << 10], vec![0; 64 << 10]);
    loop {
        let idle_since = Instant::now();
        let (bytes, to, is_reply) = tokio::select! {
            read = client.read(&mut request) => (&request[..read?], &mut server, false),
            read = server.read(&mut reply) => (&reply[..read?], &mut client, true),
        };
        if bytes.is_empty() {
            return Ok(());
        }
        let Faults { idle_limit, replacement, .. } = *faults.lock().unwrap();
        is_dead |= idle_limit.is_some_and(|limit| idle_since.elapsed() > limit);
        if is_dead || faults.lock().unwrap().era != era {
            continue;
        }
        if is_reply && faults.lock().unwrap().drops_reply() {
            return Ok(());
        }
        match replacement
            .and_then(|(from, with)| Some(str::from_utf8(bytes).ok()?.replace(from, with)))
        {
            Some(replaced) => to.write_all(replaced.as_bytes()).await?,
            None => to.write_all(bytes).await?,
        }
    }
}
