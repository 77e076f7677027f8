//! The default caller: the address at the other end of the connection.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use axum::extract::{ConnectInfo, connect_info::MockConnectInfo};
use http::request::Parts;

pub(super) fn address(request: &Parts) -> Option<IpAddr> {
    let found = &request.extensions;
    let peer = (found.get().map(|ConnectInfo::<SocketAddr>(peer)| peer))
        .or_else(|| found.get().map(|MockConnectInfo::<SocketAddr>(peer)| peer))
        .or_else(|| found.get());
    peer.map(SocketAddr::ip)
}

/// One subscriber has a whole /64 of IPv6, and could take a new address for each request.
pub(super) fn network(address: IpAddr) -> IpAddr {
    // A dual-stack listener shows IPv4 peers as `::ffff:a.b.c.d`, which are all in one /64.
    match address.to_canonical() {
        IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() & (u128::MAX << 64)).into(),
        v4 @ IpAddr::V4(_) => v4,
    }
}
