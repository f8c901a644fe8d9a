#!/usr/bin/env bash
# apprise.sh KITTYCLAW: the manual's recipe carries notices through the real Apprise to a server on loopback.
set -euo pipefail
kittyclaw=$1
root=$(cd "$(dirname "$0")/../.." && pwd)
venv=${CARGO_TARGET_DIR:-$root/target}/interop/apprise
scratch=$(mktemp -d)
trap 'jobs -p | xargs -r kill; rm -rf "$scratch"' EXIT
trap 'echo "$0: line $LINENO failed" >&2' ERR
[ -x "$venv/bin/apprise" ] || { python3 -m venv "$venv" && "$venv/bin/pip" install -q apprise; }
PATH=$(cd "$venv/bin" && pwd):$PATH
# Apprise must find none of the services of whoever runs this.
export HOME=$scratch
unset "${!APPRISE_@}" {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
git init -q "$scratch/repo"
cd "$scratch/repo"

# The server keeps each body as a line of `heard`, and fails while there is a file `down`.
python3 - <<'PYTHON' &
import http.server, os, pathlib

class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        is_down = os.path.exists("../down")
        if not is_down:
            with open("../heard", "ab") as heard:
                heard.write(body + b"\n")
        self.send_response(500 if is_down else 200)
        self.end_headers()

    def log_message(self, *_):
        pass

server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
pathlib.Path("../port").write_text(str(server.server_port))
server.serve_forever()
PYTHON
timeout 30 bash -c 'until [ -s ../port ]; do sleep 0.1; done'
port=$(<../port)
export APPRISE_URLS=json://127.0.0.1:$port/s3cr3t-path

# shellcheck disable=SC2016 # The channel's name must reach the server as it is written.
name='$(touch ran) "日本" %s'
printf "[channel.'%s']\nmax_age = '1h'\n" "$name" >kittyclaw.toml
awk '/^```/ { on = 0 } $0 == "[notify.apprise]" { on = 1 } on' "$root/docs/notifications.md" >>kittyclaw.toml
check_at() { KITTYCLAW_NOW=2026-08-30T$1:00Z "$kittyclaw" watchdog check >../said 2>&1 || [ $? -le 2 ]; }
last_heard() { tail -n 1 ../heard | jq -r ".$1"; }

"$kittyclaw" notify test -q apprise
[[ $(last_heard message) == *"Nothing is wrong."* ]]

touch ../down
check_at 12:00
grep -q 'cannot notify apprise' ../said
if grep s3cr3t ../said; then false; fi

rm ../down
check_at 12:05
[[ $(last_heard title) == "ALERT channel/$name: "* ]]
[[ $(last_heard message) == "kittyclaw incident "*$'\n'* ]]

KITTYCLAW_NOW=2026-08-30T12:10:00Z "$kittyclaw" receipt write -q
check_at 12:15
[[ $(last_heard title) == RESOLVED* ]]
[ "$(wc -l <../heard)" -eq 3 ]
[ ! -e ran ]

# With no service set, a notice must not count as delivered.
if env -u APPRISE_URLS "$kittyclaw" notify test apprise >/dev/null 2>&1; then false; fi
