#!/usr/bin/env bash
# Starts Gitea on loopback, and has clones race through it over HTTP with a token, on both kinds of ref.
#
#   tests/interop/gitea.sh GITEA KITTYCLAW
set -euo pipefail
gitea=$1 kittyclaw=$2
scratch=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server"; wait; rm -rf "$scratch"' EXIT
cd "$scratch"
export HOME=$scratch GIT_CONFIG_NOSYSTEM=1 NO_PROXY=127.0.0.1 no_proxy=127.0.0.1
port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')

cat >app.ini <<INI
RUN_USER = $(id -un)
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = $port
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[repository]
ENABLE_PUSH_CREATE_USER = true
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
INI
options=(--config "$scratch/app.ini" --work-path "$scratch/gitea")
"$gitea" "${options[@]}" migrate >log 2>&1 || { cat log; false; }
"$gitea" "${options[@]}" admin user create --username ci --email ci@example.com --random-password \
    --must-change-password=false >>log
token=$("$gitea" "${options[@]}" admin user generate-access-token --username ci --scopes all --raw | tail -n 1)
"$gitea" "${options[@]}" web >>log 2>&1 &
server=$!
curl -fs -o /dev/null --retry 60 --retry-delay 1 --retry-connrefused "http://127.0.0.1:$port/api/healthz" || { cat log; false; }

# race ARGUMENT...: runs kittyclaw in every clone at once, and prints how many exited 0.
race() {
    for clone in clone-*; do { "$kittyclaw" -q -C "$clone" "$@" >>said 2>&1 && echo; } & done | wc -l
}

for ref in refs/kittyclaw/journal refs/heads/ledger; do
    mkdir "$scratch/${ref##*/}"
    cd "$scratch/${ref##*/}"
    url=http://ci:$token@127.0.0.1:$port/ci/${ref##*/}.git
    git init -q -b main source
    cat >source/kittyclaw.toml <<TOML
sync = "origin"
sync_ref = "$ref"
sync_timeout = "5m"
channel.site = { max_age = "1d", command = ["sh", "-c", "echo deploy >>../effects"] }
queue.posts = { path = "q.jsonl", slots = "@yearly", command = ["sh", "-c", "echo post >>../effects"] }
notify.ops = { type = "command", command = ["sh", "-c", "echo notice >>../effects"] }
TOML
    printf '{"plannedFor":"2020-01-01","text":"%s"}\n' first second >source/q.jsonl
    git -C source add -A
    git -C source -c user.name=ci -c user.email=ci@example.com commit -qm Start
    git -C source push -q "$url" main
    for n in 1 2 3 4 5 6; do git clone -q --depth 1 "$url" clone-$n; done
    "$kittyclaw" -C clone-1 journal sync --create -q

    race watchdog check --channel site >/dev/null || true
    race run --run ci-7 >/dev/null || true
    winners="$(race receipt consume ci-7 || true) $(race queue send || true)"
    if [ "$winners $(xargs <effects)" != "1 1 notice deploy post" ] || grep -q "$token" said; then
        cat effects said
        false
    fi
    echo "$ref: one notice, one deploy, one consumer and one post"
done
