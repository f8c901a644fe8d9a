#!/usr/bin/env bash
# download.sh RELEASE-URL DIR [SHA256]: puts this machine's released binary into DIR.
# If there is none, it sets the step's output `source` to a digest of the source, for the build's cache.
# An archive with the wrong checksum is an error, and so is a missing one whose checksum was given.
set -euo pipefail
release=$1 dir=$2 expected=${3:-}
case $(uname -s) in
    Linux) system=unknown-linux-musl ;;
    Darwin) system=apple-darwin ;;
    *) system=unknown ;;
esac
archive=kittyclaw-$(uname -m | sed s/arm64/aarch64/)-$system.tar.gz
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
fetch() { curl --fail --silent --show-error --location --retry 3 --max-time 120 --output "$scratch/$1" "$release/$1"; }
digest() { openssl dgst -sha256 -r | cut -d' ' -f1; }

if ! fetch "$archive"; then
    [ -z "$expected" ] || exit 1
    echo "There is no released $archive here, so kittyclaw is built from source, once."
    cd "$(dirname "$0")/../../.."
    source=$(find Cargo.toml Cargo.lock hooks src -type f -print0 | LC_ALL=C sort -z | xargs -0 cat | digest)
    echo "source=$source" >>"$GITHUB_OUTPUT"
    exit
fi
if [ -z "$expected" ]; then
    fetch SHA256SUMS
    expected=$(awk -v name="$archive" '$2 == name { print $1 }' "$scratch/SHA256SUMS")
fi
if [ "$(digest <"$scratch/$archive")" != "$expected" ]; then
    echo "::error::$archive does not have the checksum that it should" >&2
    exit 1
fi
mkdir -p "$dir"
tar -xzf "$scratch/$archive" -C "$dir" kittyclaw
