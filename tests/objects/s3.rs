//! An S3 server on loopback. It is s3s-fs, unless `S3_PORT` names the port of another.

use std::{env, net::TcpListener, sync::Arc, thread};

use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use object_store::{ObjectStore, prefix::PrefixStore};
use s3s::{auth::SimpleAuth, service::S3ServiceBuilder};
use tempfile::TempDir;
use tokio::{runtime::Builder, sync::oneshot};

use crate::s3_client::{self, BUCKET, SECRET, USER};

pub(crate) struct S3 {
    /// The port and a fresh folder in the bucket, for [`connect`].
    pub(crate) place: String,
    _stop: oneshot::Sender<()>,
}

impl S3 {
    pub(crate) fn start() -> Self {
        let (stop, stopped) = oneshot::channel();
        let port = env::var("S3_PORT").unwrap_or_else(|_| {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let port = listener.local_addr().unwrap().port();
            thread::spawn(move || {
                let (dir, runtime) =
                    (TempDir::new().unwrap(), Builder::new_current_thread().enable_all().build());
                runtime.unwrap().block_on(async {
                    tokio::select! { () = serve(listener, &dir) => {}, _ = stopped => {} }
                });
            });
            port.to_string()
        });
        Self { place: format!("{port}/{}", uuid::Uuid::new_v4()), _stop: stop }
    }

    pub(crate) fn objects(&self) -> Arc<dyn ObjectStore> {
        connect(&self.place)
    }
}

async fn serve(listener: TcpListener, dir: &TempDir) {
    std::fs::create_dir(dir.path().join(BUCKET)).unwrap();
    let mut service = S3ServiceBuilder::new(s3s_fs::FileSystem::new(dir.path()).unwrap());
    service.set_auth(SimpleAuth::from_single(USER, SECRET));
    listener.set_nonblocking(true).unwrap();
    let (service, listener) =
        (service.build(), tokio::net::TcpListener::from_std(listener).unwrap());
    loop {
        let (socket, _) = listener.accept().await.unwrap();
        socket.set_nodelay(true).unwrap();
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service.clone()));
    }
}

pub(crate) fn connect(place: &str) -> Arc<dyn ObjectStore> {
    let (port, folder) = place.split_once('/').unwrap();
    let client = s3_client::builder(port.parse().unwrap());
    Arc::new(PrefixStore::new(client.build().unwrap(), folder))
}
