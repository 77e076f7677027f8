#!/usr/bin/env bash
# Runs all tests. Arguments go to `cargo test`.
# The Redis tests start servers of their own, from $REDIS_SERVER or else redis-server.
# The Postgres tests start clusters of their own, from $POSTGRES_BIN, Debian's folder or the PATH.
set -euo pipefail
cd "$(dirname "$0")"

# Takes Debian's package, and what to say where there is no apt-get.
install_server() {
    if ! command -v apt-get >/dev/null; then
        echo "${@:2}" >&2
        exit 1
    fi
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
    echo "Installing $1 with apt-get." >&2
    "${as_root[@]}" apt-get update
    "${as_root[@]}" apt-get install -y --no-install-recommends "$1"
    # The package starts a system service, which the tests do not use.
    if [ -d /run/systemd/system ]; then
        "${as_root[@]}" systemctl disable --now "$1"
    fi
}

[ -n "${REDIS_SERVER:-}" ] || command -v redis-server >/dev/null || install_server redis-server \
    "The tests need Redis 7.0 or later, or Valkey. Install it (brew install redis," \
    "dnf install valkey, apk add redis), and if it is not on the PATH as redis-server," \
    "set REDIS_SERVER to the server's path."

[ -n "${POSTGRES_BIN:-}" ] || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null ||
    command -v initdb >/dev/null || install_server postgresql \
    "The tests need Postgres 15 or later. Install it (brew install postgresql," \
    "dnf install postgresql-server, apk add postgresql), and if initdb is not on the PATH," \
    "set POSTGRES_BIN to its folder."

cargo test --locked --all-features "$@"
