use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
};

use super::Server;

/// Records the commands that clients send to a server. Those that a script calls are left out.
pub(crate) struct Monitor<'a> {
    server: &'a Server,
    feed: BufReader<TcpStream>,
}

impl<'a> Monitor<'a> {
    pub(crate) fn start(server: &'a Server) -> Self {
        let mut feed = BufReader::new(TcpStream::connect(("127.0.0.1", server.port())).unwrap());
        feed.get_mut().write_all(b"MONITOR\r\n").unwrap();
        feed.read_line(&mut String::new()).unwrap();
        Self { server, feed }
    }

    /// The name of each command since the start. The test's own go by a Unix socket, and do not count.
    pub(crate) fn finish(self) -> Vec<String> {
        self.server.run(("ECHO", "the end"));
        let lines = self.feed.lines().map(Result::unwrap).take_while(|it| !it.contains("the end"));
        let sent = lines.filter(|line| line.contains(" 127.0.0.1:"));
        sent.map(|line| line.split('"').nth(1).unwrap().to_owned()).collect()
    }
}
