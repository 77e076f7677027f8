#!/usr/bin/env bash
# Runs all tests. Arguments go to `cargo test`.
set -euo pipefail
cd "$(dirname "$0")"

cargo test --locked --all-features "$@"
