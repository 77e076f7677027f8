use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use redis::Value;

use super::{Proxy, Server};

const SLOTS: usize = 16_384;

/// Makes a replica copy its primary at once, and show in the slot map soon after.
pub(super) const QUICK_REPLICATION: [&str; 4] =
    ["--repl-diskless-sync-delay", "0", "--repl-ping-replica-period", "1"];

/// Blocks until the servers have reached some state.
#[track_caller]
pub(crate) fn wait_until(what: &str, mut reached: impl FnMut() -> bool) {
    let start = Instant::now();
    while !reached() {
        assert!(start.elapsed() < Duration::from_secs(60), "waited in vain until {what}");
        sleep(Duration::from_millis(20));
    }
}

impl Server {
    /// Whether `INFO replication` has this line.
    pub(crate) fn reports(&self, line: &str) -> bool {
        self.query::<String>(("INFO", "replication")).lines().any(|each| each == line)
    }

    pub(crate) fn is_primary(&self) -> bool {
        self.reports("role:master")
    }

    /// Waits until a replica has all that this server has acknowledged.
    pub(crate) fn replicate(&self) {
        let mut raw = self.raw();
        // `WAIT` covers only what precedes its own connection's last write.
        redis::cmd("PUBLISH").arg(("mark", "")).exec(&mut raw).unwrap();
        assert_eq!(redis::cmd("WAIT").arg((1, 60_000)).query(&mut raw), Ok(1));
    }

    fn node_id(&self) -> String {
        self.query(("CLUSTER", "MYID"))
    }
}

/// A Cluster whose primaries have equal runs of slots, in order.
pub(crate) struct Cluster {
    pub(crate) primaries: Vec<Server>,
}

impl Cluster {
    pub(crate) fn start(primaries: usize) -> Self {
        Self::join((0..primaries).map(|_| start_node()).collect())
    }

    pub(crate) async fn behind_proxies(primaries: usize) -> (Self, Vec<Proxy>) {
        Self::behind(primaries, Proxy::start, Proxy::port).await
    }

    /// Each node names its proxy's port as its own, so that clients keep to the proxies.
    pub(crate) async fn behind<P>(
        primaries: usize,
        start_proxy: impl AsyncFn(&Server) -> P,
        port: impl Fn(&P) -> u16,
    ) -> (Self, Vec<P>) {
        let (nodes, mut proxies) = (Vec::from_iter((0..primaries).map(|_| start_node())), vec![]);
        for node in &nodes {
            let proxy = start_proxy(node).await;
            node.run(("CONFIG", "SET", "cluster-announce-port", port(&proxy)));
            proxies.push(proxy);
        }
        (Self::join(nodes), proxies)
    }

    fn join(primaries: Vec<Server>) -> Self {
        let first_slot = |index| index * SLOTS / primaries.len();
        for (index, node) in primaries.iter().enumerate() {
            node.run(("CLUSTER", "SET-CONFIG-EPOCH", index + 1));
            node.run(("CLUSTER", "ADDSLOTSRANGE", first_slot(index), first_slot(index + 1) - 1));
            meet(node, &primaries[..index]);
        }
        wait_until("the Cluster is up", || primaries.iter().all(is_up));
        Self { primaries }
    }

    pub(crate) fn urls(&self) -> Vec<String> {
        self.primaries.iter().map(Server::url).collect()
    }

    /// Starts a replica that takes over soon after the primary at `index` falls silent.
    pub(crate) fn add_replica(&self, index: usize) -> Server {
        let (replica, primary) = (start_node(), self.primaries[index].node_id());
        let nodes = || self.primaries.iter().chain([&replica]);
        nodes().for_each(|node| node.run(("CONFIG", "SET", "cluster-node-timeout", 1500)));
        meet(&replica, &self.primaries);
        wait_until("the replica knows the Cluster", || is_up(&replica));
        replica.run(("CLUSTER", "REPLICATE", &primary));
        wait_until("the replica has its copy", || replica.reports("master_link_status:up"));
        wait_until("the replica is in every map", || {
            nodes().all(|node| {
                let ranges: Vec<Vec<Value>> = node.query(("CLUSTER", "SLOTS"));
                ranges.iter().any(|range| range.len() > 3)
            })
        });
        replica
    }

    /// Moves `slot` between two primaries, a few keys at a time. `midway` runs after the first few.
    pub(crate) fn migrate(&self, slot: usize, from: usize, to: usize, midway: impl FnOnce()) {
        let (source, target) = (&self.primaries[from], &self.primaries[to]);
        target.run(("CLUSTER", "SETSLOT", slot, "IMPORTING", source.node_id()));
        source.run(("CLUSTER", "SETSLOT", slot, "MIGRATING", target.node_id()));
        let move_some = || {
            let keys: Vec<Vec<u8>> = source.query(("CLUSTER", "GETKEYSINSLOT", slot, 10));
            if !keys.is_empty() {
                source.run(("MIGRATE", "127.0.0.1", target.port(), "", 0, 60_000, "KEYS", &keys));
            }
            !keys.is_empty()
        };
        move_some();
        midway();
        while move_some() {}
        for node in [target, source].into_iter().chain(&self.primaries) {
            node.run(("CLUSTER", "SETSLOT", slot, "NODE", target.node_id()));
        }
    }
}

/// The bus is 10,000 above the port. If that is taken, the server ends and another port is tried.
fn start_node() -> Server {
    Server::start(&[&["--cluster-enabled", "yes"][..], &QUICK_REPLICATION].concat())
}

fn meet(node: &Server, others: &[Server]) {
    others.iter().for_each(|other| node.run(("CLUSTER", "MEET", "127.0.0.1", other.port())));
}

fn is_up(node: &Server) -> bool {
    node.query::<String>(("CLUSTER", "INFO")).contains("cluster_state:ok")
}
