#!/usr/bin/env bash
# posters.sh KITTYCLAW: the manual's posters, against a real Bluesky PDS and a stand-in for Mastodon, both on loopback.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
cache=${CARGO_TARGET_DIR:-$root/target}/interop/posters
PATH=$cache/node/bin:$(cd "$(dirname "$1")" && pwd):$PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
skip() { printf 'interop: SKIPPED: %s\n' "$*"; }
export npm_config_audit=false npm_config_fund=false npm_config_update_notifier=false npm_config_prefer_offline=true

# once NAME COMMAND...: runs an installation, unless it has succeeded before.
once() { [ -e "$cache/$1.done" ] || { "${@:2}" && touch "$cache/$1.done"; }; }
install() { npm install --silent --ignore-scripts --prefix "$cache/$1" "${@:2}"; }
# The PDS's SQLite is compiled here, since its ready-made build is not on npm. Without optimisation that takes seconds.
install_pds() {
    install pds @atproto/dev-env@0.6.7 &&
        npm_config_nodedir=$cache/node npm_config_build_from_source=true CFLAGS=-O0 CXXFLAGS=-O0 JOBS=2 \
            npm rebuild --silent --prefix "$cache/pds" better-sqlite3
}

mkdir -p "$cache"
if ! once node micromamba create -qy -p "$cache/node" -c conda-forge nodejs=24; then
    skip "the posters need a Node.js that cannot be had from conda-forge"
    exit
fi

# check NETWORK: runs that network's tests, in a folder where they and the poster find the cached packages.
check() {
    mkdir "$scratch/$1"
    cp "$root"/tests/interop/posters/*.mjs "$root/docs/post-$1.mjs" "$root/docs/report.png" "$scratch/$1"
    ln -s "$cache/$2/node_modules" "$scratch/$1"
    (cd "$scratch/$1" && KITTYCLAW_SOURCE=$root TMPDIR=$scratch node --test-reporter=spec --test-force-exit "$1.mjs")
}

if once pds install_pds; then check bluesky pds; else skip "the Bluesky PDS cannot be had from npm, or be built"; fi
if once masto install masto masto; then check mastodon masto; else skip "masto cannot be had from npm"; fi
