#!/usr/bin/env bash
# Runs all tests. Arguments go to `cargo test`.
# The Redis tests start servers of their own, from $REDIS_SERVER or else redis-server.
set -euo pipefail
cd "$(dirname "$0")"

install_redis() {
    if ! command -v apt-get >/dev/null; then
        echo "The tests need Redis 7.0 or later, or Valkey. Install it (brew install redis," \
            "dnf install valkey, apk add redis), and if it is not on the PATH as redis-server," \
            "set REDIS_SERVER to the server's path." >&2
        exit 1
    fi
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
    echo "Installing redis-server with apt-get." >&2
    "${as_root[@]}" apt-get update
    "${as_root[@]}" apt-get install -y --no-install-recommends redis-server
    # The package starts a system service, which the tests do not use.
    if [ -d /run/systemd/system ]; then
        "${as_root[@]}" systemctl disable --now redis-server
    fi
}

[ -n "${REDIS_SERVER:-}" ] || command -v redis-server >/dev/null || install_redis

cargo test --locked --all-features "$@"
