//! A proxy that makes a real server run on a test's clock.
//!
//! It puts that time in place of each script's `TIME`, and applies it to a plain read or `SET`.
//! The clock must be far in the future, so that the server itself expires nothing.

use std::{io, sync::Arc};

use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy},
    net::{TcpListener, TcpStream},
    task::{JoinHandle, JoinSet},
};

use super::Server;

/// The start of the year 2200, in epoch milliseconds.
pub(crate) const FAR_FUTURE: u64 = 7_258_118_400_000;

/// What the server does on the read in `ARGV[2]`, at the time in `ARGV[1]`.
const READ: &str = "for _, key in ipairs(KEYS) do
  local deadline = redis.call('PEXPIRETIME', key)
  if deadline >= 0 and deadline <= tonumber(ARGV[1]) then redis.call('DEL', key) end
end
local args = { unpack(KEYS) }
for at = 3, #ARGV do args[#args + 1] = ARGV[at] end
return redis.pcall(ARGV[2], unpack(args))";

type Command = Vec<Vec<u8>>;

pub(crate) struct ClockProxy {
    port: u16,
    task: JoinHandle<()>,
}

impl ClockProxy {
    /// `now` gives epoch milliseconds.
    pub(crate) async fn start(
        server: &Server,
        now: impl Fn() -> u64 + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, target, now) =
            (listener.local_addr().unwrap().port(), server.port(), Arc::new(now));
        let task = tokio::spawn(async move {
            let mut relays = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                relays.spawn(relay(client, target, Arc::clone(&now)));
            }
        });
        Self { port, task }
    }

    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    pub(crate) fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }
}

impl Drop for ClockProxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn relay(mut client: TcpStream, target: u16, now: Arc<impl Fn() -> u64>) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), server.split());
    let mut from_client = BufReader::new(from_client);
    let requests = async {
        loop {
            let command = at_time(read_command(&mut from_client).await?, now());
            let packed = redis::Cmd::new().arg(command).get_packed_command();
            to_server.write_all(&packed).await?;
        }
    };
    tokio::select! {
        ended = requests => ended,
        ended = copy(&mut from_server, &mut to_client) => ended.map(drop),
    }
}

/// A changed script has another hash, so each `EVALSHA` of it fails and the store sends its source.
fn at_time(mut command: Command, now: u64) -> Command {
    let text = |bytes: &[u8]| String::from_utf8(bytes.into()).unwrap();
    match &mut command[..] {
        [name, source, ..] if name == b"EVAL" => {
            let time = format!("{{ {}, {} }}", now / 1000, now % 1000 * 1000);
            *source = text(source).replace("redis.call('TIME')", &time).into();
        }
        [name, args @ ..] if name == b"GET" || name == b"MGET" || name == b"HMGET" => {
            let (keys, fields) = args.split_at(if name == b"HMGET" { 1 } else { args.len() });
            let eval = ["EVAL".into(), READ.into(), keys.len().to_string().into()];
            return [&eval[..], keys, &[now.to_string().into(), name.clone()], fields].concat();
        }
        [name, _, _, options @ ..] if name == b"SET" => {
            if let Some(at) = options.iter().position(|option| option == b"PX") {
                let deadline = now + text(&options[at + 1]).parse::<u64>().unwrap();
                (options[at], options[at + 1]) = ("PXAT".into(), deadline.to_string().into());
            }
        }
        _ => {}
    }
    command
}

async fn read_command(client: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Command> {
    let mut command = Vec::new();
    for _ in 0..read_length(client).await? {
        let length = read_length(client).await?;
        let mut arg = vec![0; length + 2];
        client.read_exact(&mut arg).await?;
        arg.truncate(length);
        command.push(arg);
    }
    Ok(command)
}

/// Reads a line such as `*3` or `$5`.
async fn read_length(client: &mut (impl AsyncBufRead + Unpin)) -> io::Result<usize> {
    let mut line = String::new();
    client.read_line(&mut line).await?;
    line.trim_matches(['*', '$', '\r', '\n']).parse().map_err(io::Error::other)
}
