use std::collections::HashMap;

use super::{Server, cluster::QUICK_REPLICATION, wait_until};

/// A primary, its replica, and Sentinels that know both.
pub(crate) struct Sentinels {
    pub(crate) primary: Server,
    pub(crate) replica: Server,
    pub(crate) sentinels: Vec<Server>,
}

impl Sentinels {
    /// What the Sentinels call the primary.
    pub(crate) const NAME: &str = "main";

    /// The Sentinels fail over by themselves only after [`Self::be_impatient`].
    pub(crate) fn start(count: usize) -> Self {
        let primary = Server::start(&QUICK_REPLICATION);
        let replica = Server::start(&QUICK_REPLICATION);
        replica.run(("REPLICAOF", "127.0.0.1", primary.port()));
        wait_until("the replica has its copy", || replica.reports("master_link_status:up"));
        let sentinels: Vec<_> = (0..count).map(|_| Self::watch(&primary, count / 2 + 1)).collect();
        wait_until("the Sentinels know the replica and each other", || {
            sentinels.iter().all(|sentinel| {
                let list = |what| -> Vec<HashMap<String, String>> {
                    sentinel.query(("SENTINEL", what, Self::NAME))
                };
                list("SENTINELS").len() == count - 1
                    && list("REPLICAS").iter().any(|replica| replica["master-link-status"] == "ok")
            })
        });
        Self { primary, replica, sentinels }
    }

    /// Starts a Sentinel that takes `primary` for the primary.
    pub(crate) fn watch(primary: &Server, quorum: usize) -> Server {
        let sentinel = Server::start(&["--sentinel"]);
        sentinel.run(("SENTINEL", "MONITOR", Self::NAME, "127.0.0.1", primary.port(), quorum));
        sentinel
    }

    pub(crate) fn urls(&self) -> Vec<String> {
        self.sentinels.iter().map(Server::url).collect()
    }

    /// Makes the Sentinels replace a silent primary soon, and soon vote again after a tie.
    pub(crate) fn be_impatient(&self) {
        let settings = ("down-after-milliseconds", 1500, "failover-timeout", 3000);
        self.sentinels.iter().for_each(|each| each.run(("SENTINEL", "SET", Self::NAME, settings)));
    }

    /// Promotes the replica while the primary is well.
    pub(crate) fn fail_over(&self) {
        self.sentinels[0].run(("SENTINEL", "FAILOVER", Self::NAME));
        self.wait_for_failover();
    }

    pub(crate) fn wait_for_failover(&self) {
        wait_until("a Sentinel names the replica", || {
            self.sentinels.iter().any(|sentinel| {
                let (_, port): (String, u16) =
                    sentinel.query(("SENTINEL", "GET-MASTER-ADDR-BY-NAME", Self::NAME));
                port == self.replica.port()
            })
        });
    }
}
