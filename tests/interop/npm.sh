#!/usr/bin/env bash
# npm.sh KITTYCLAW: `deps check` accepts whatever real `npm ci` leaves, and nothing less.
set -euo pipefail
PATH=${1%/*}:$PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'echo "$0: line $LINENO failed" >&2' ERR
cd "$scratch"
unset NODE_ENV
quietly=(--silent --no-audit --no-fund --ignore-scripts)
stale() { { kittyclaw deps check --json || true; } | jq -r '[.stale[].name] | join(" ")'; }

# react-dom has a peer, esbuild a binary for each platform, and rollup one for each C library too.
mkdir -p packages/own
echo '{"name":"own","version":"1.0.0","dependencies":{"ms":"2.0.0"}}' >packages/own/package.json
echo '{"private":true,"workspaces":["packages/*"],"optionalDependencies":{"fsevents":"2.3.3"},"devDependencies":{"is-number":"7.0.0"},
  "dependencies":{"debug":"4.3.1","ms":"2.1.3","pad":"npm:left-pad@1.3.0","react-dom":"18.3.1","esbuild":"0.21.5","rollup":"4.24.0"}}' >package.json
npm install --package-lock-only "${quietly[@]}"
for omit in dev peer optional; do
    echo "omit=$omit" >.npmrc
    npm ci "${quietly[@]}"
    kittyclaw deps check
done
rm .npmrc
[[ $(stale) == *@esbuild/*@rollup/* ]]
npm ci --omit=dev --omit=peer "${quietly[@]}"
kittyclaw deps check
npm ci "${quietly[@]}"
kittyclaw deps check
rm -r packages/own/node_modules/ms
cp node_modules/ms/package.json node_modules/debug/node_modules/ms/
sed -i.old 's/"left-pad"/"other-pad"/' node_modules/pad/package.json
[ "$(stale)" = "ms pad ms" ]

mkdir "$scratch/tools"
cd "$scratch/tools"
echo '{"private":true,"devDependencies":{"is-number":"7.0.0"}}' >package.json
npm install --package-lock-only "${quietly[@]}"
NODE_ENV=production npm ci "${quietly[@]}"
NODE_ENV=production kittyclaw deps check
[ "$(stale)" = is-number ]
