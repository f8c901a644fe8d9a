#!/usr/bin/env bash
# hooks.sh KITTYCLAW: under real hook managers, kittyclaw says that a bad commit would be stopped only
# if it is; and the gate reads through real git-crypt and LFS.
set -euo pipefail
PATH=${1%/*}:$PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'echo "$0: line $LINENO failed" >&2' ERR
# lefthook's install script would put hooks into whatever repository this is started from.
cd "$scratch"
npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$scratch" lefthook husky
PATH=$scratch/node_modules/.bin:$PATH
export PRE_COMMIT_HOME=$scratch/pre-commit-home

row() { printf '{"id":"%s","plannedFor":"2099-01-0%sT09:00:00Z","text":"%s"%s}\n' "$1" "$1" "$2" "${3:-}"; }
start() {
    git init -q -b main "$scratch/$1"
    cd "$scratch/$1"
    printf '[queue.posts]\npath = "q.jsonl"\n' >kittyclaw.toml
    row 1 first >q.jsonl
}
# expect stops|passes: what becomes of a bad commit, and what kittyclaw says will.
expect() {
    git add -A
    git commit -q --no-verify --allow-empty -m Fine
    row 2 second >>q.jsonl
    said=$({ kittyclaw doctor --json || true; } | jq -r '.checks[] | select(.name == "hook") | if .status == "ok" then "stops" else "passes" end')
    if git commit -qam Break >"$scratch/said" 2>&1; then real=passes; else real=stops; fi
    [ "$said $real" = "$1 $1" ] || { echo "$PWD: expected $1, doctor said $said, and git $real" >&2; cat "$scratch/said"; false; }
    [ "$1" = passes ] || grep -q 'two text-only posts' "$scratch/said"
    row 1 first >q.jsonl
}
# The lines that `hook install` prints as it refuses.
advice() { { kittyclaw hook install --json "$@" || true; } | jq -r .message | tail -n +2; }

start lefthook
echo 'pre-commit: { commands: { other: { run: "true" } } }' >lefthook.yml
lefthook install >/dev/null
expect passes
advice --chain >lefthook.yml
lefthook install >/dev/null
expect stops
kittyclaw hook install -q
sed -i.old 's/--staged/--staged || true/' lefthook.yml
expect passes

start husky
husky
expect passes
advice | tee .husky/pre-commit >.husky/pre-merge-commit
expect stops
HUSKY=0 expect passes
echo 'kittyclaw queue check --staged || exit 0' >.husky/pre-commit
expect passes

start pre-commit
echo 'repos: []' >.pre-commit-config.yaml
pre-commit install -t pre-commit -t pre-merge-commit >/dev/null
expect passes
entry=$(advice)
printf 'repos:\n%s\n' "$entry" >.pre-commit-config.yaml
expect stops
SKIP=kittyclaw expect passes
sed -i.old 's/always_run: true/stages: [manual]/' .pre-commit-config.yaml
expect passes

# pre-commit moves a hook that it finds aside, and goes on running it.
start migrated
echo 'repos: []' >.pre-commit-config.yaml
kittyclaw hook install -q
pre-commit install -t pre-commit -t pre-merge-commit >/dev/null
expect stops

start crypt
git-crypt init 2>/dev/null
echo 'q.jsonl filter=git-crypt' >.gitattributes
kittyclaw hook install -q
expect stops
git clone -q . ../locked
{ kittyclaw -C ../locked queue check --rev HEAD 2>&1 || true; } | grep -q 'git-crypt unlock'

start lfs
git lfs install --local >/dev/null
git lfs track q.jsonl >/dev/null
kittyclaw hook install -q
expect stops
