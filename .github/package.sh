#!/bin/sh
# package.sh TARGET DIR: builds the release binary for TARGET, plays the tour with it, and packs it into DIR.
# On Linux the binary is static, so it runs on any distribution and in any container that has git.
set -eu
target=$1
mkdir -p "$2"
out=$(cd "$2" && pwd)
cd "$(dirname "$0")/.."
case $target in *-linux-*) export RUSTFLAGS="-C target-feature=+crt-static" ;; esac
cargo build --release --locked --target "$target"
built=${CARGO_TARGET_DIR:-$PWD/target}/$target/release
case $target in *-linux-*) if readelf --dynamic "$built/kittyclaw" | grep NEEDED; then exit 1; fi ;; esac
KITTYCLAW=$built/kittyclaw docs/tour.sh
tar -czf "$out/kittyclaw-$target.tar.gz" -C "$built" kittyclaw
