//! The stream of bytes to a server: TCP, TLS or a Unix socket.

use std::io;

use futures_util::future::select_ok;
use redis::ConnectionAddr;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpStream, lookup_host},
};

use super::connection_config::ConnectionConfig;

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Socket for S {}

impl ConnectionConfig {
    pub(super) async fn open_socket(&self) -> io::Result<Box<dyn Socket>> {
        Ok(match self.info.addr() {
            ConnectionAddr::Tcp(host, port) => Box::new(tcp(host, *port).await?),
            #[cfg(feature = "redis-tls")]
            ConnectionAddr::TcpTls { host, port, .. } if let Some(tls) = &self.tls => {
                Box::new(tls.handshake(host, tcp(host, *port).await?).await?)
            }
            #[cfg(unix)]
            ConnectionAddr::Unix(path) => Box::new(tokio::net::UnixStream::connect(path).await?),
            _ => return Err(io::ErrorKind::Unsupported.into()),
        })
    }

    /// What to do if the URL asks for TLS and the server speaks none, or the other way round.
    ///
    /// Either mistake looks like an outage, so this tries the other way. It sends no password.
    pub(crate) async fn wrong_scheme(&self) -> Option<&'static str> {
        match self.info.addr() {
            ConnectionAddr::TcpTls { host, port, .. } => {
                let mut socket = tcp(host, *port).await.ok()?;
                socket.write_all(b"*1\r\n$4\r\nPING\r\n").await.ok()?;
                let is_plain = matches!(socket.read_u8().await, Ok(b'+' | b'-'));
                is_plain.then_some("the Redis server speaks no TLS on this port: use `redis://`")
            }
            #[cfg(feature = "redis-tls")]
            ConnectionAddr::Tcp(host, port) => {
                use super::tls::{Tls, TlsSettings, wrong_setting};
                let any_server = Tls::new(&TlsSettings::default(), true).ok()?;
                let shaken = any_server.handshake(host, tcp(host, *port).await.ok()?).await;
                let is_tls = shaken.err().is_none_or(|error| wrong_setting(&error).is_some());
                is_tls.then_some("the Redis server speaks only TLS on this port: use `rediss://`")
            }
            _ => None,
        }
    }
}

/// Tries all addresses of `host` at once, so that one which hangs does not use up the time-out.
async fn tcp(host: &str, port: u16) -> io::Result<TcpStream> {
    let addresses = lookup_host((host, port)).await?;
    let tries = Vec::from_iter(addresses.map(|address| Box::pin(TcpStream::connect(address))));
    if tries.is_empty() {
        return Err(io::ErrorKind::AddrNotAvailable.into());
    }
    let (socket, _) = select_ok(tries).await?;
    socket.set_nodelay(true)?;
    Ok(socket)
}
