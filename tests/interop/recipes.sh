#!/usr/bin/env bash
# recipes.sh ARCHIVE PYTHON: runs the shell lines of the manual's recipes, each job in a new clone of a
# local remote, with the binary from a local release. PYTHON must have PyYAML.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
python=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'echo "$0: line $LINENO failed" >&2' ERR
export HOME=$scratch/home GITHUB_OUTPUT=$scratch/output
mkdir "$HOME" "$scratch/release"

archive=kittyclaw-$(uname -m)-unknown-linux-musl.tar.gz
cp "$1" "$scratch/release/$archive"
(cd "$scratch/release" && sha256sum "$archive" >SHA256SUMS)
download() { "$root/.github/actions/setup/download.sh" "file://$scratch/$1" "$scratch/bin" "${2:-}" >/dev/null 2>&1; }
if download release 0123 || download nowhere 0123; then false; fi
download nowhere
grep -qx 'source=[0-9a-f]\{64\}' "$GITHUB_OUTPUT"
[ ! -e "$scratch/bin" ]
download release
kittyclaw=$scratch/bin/kittyclaw

git init -q -b main "$scratch/site"
cd "$scratch/site"
cat >kittyclaw.toml <<TOML
sync = "origin"
[channel.site]
schedule = "@daily"
command = ["sh", "-c", "echo deployed >>$scratch/done"]
[queue.posts]
path = "q.jsonl"
slots = ["00:00"]
command = ["sh", "-c", "echo posted >>$scratch/done"]
TOML
printf '{"id":"%s","plannedFor":"2020-01-01T00:00:00Z","text":"%s","image":"a.png"}\n' 1 first 2 another >q.jsonl
git add -A
git commit -qm Start
git clone -q --bare . ../remote.git
"$kittyclaw" journal sync --create -q ../remote.git
git config --global url."$scratch/remote.git".insteadOf https://oauth2:token@gitlab.example.com/team/site.git

# block PAGE LANGUAGE N: the Nth block of code on a page of the manual.
block() { awk -v fence="\`\`\`$2" -v n="$3" '/^```/ { on = $0 == fence && ++seen == n; next } on' "$root/docs/$1"; }
# job SCRIPT: runs it twice, as a service that starts a job again would.
job() {
    for _ in 1 2; do
        export CI_PROJECT_DIR=$scratch/job
        rm -rf "$CI_PROJECT_DIR"
        git clone -q "$scratch/remote.git" "$CI_PROJECT_DIR"
        (cd "$CI_PROJECT_DIR" && bash -eo pipefail -c "$1") >"$scratch/said" 2>&1 || { cat "$scratch/said"; false; }
    done
}
lines() { "$python" -c "import sys, yaml; file = yaml.safe_load(sys.stdin); print('\n'.join($1))"; }

export KITTYCLAW_NOW=2026-08-30T12:00:00Z BASE=HEAD^
for n in 1 2 3 4; do
    PATH=$scratch/bin:$PATH job "$(block github-actions.md yaml $n | lines "step['run'] for job in file['jobs'].values() for step in job['steps'] if 'run' in step")"
done
[ "$(xargs <"$scratch/done")" = "deployed posted" ]

export KITTYCLAW_NOW=2026-08-31T12:00:00Z KITTYCLAW_RELEASE=file://$scratch/release
export JOURNAL_TOKEN=token CI_SERVER_FQDN=gitlab.example.com CI_PROJECT_PATH=team/site
for name in deploy watchdog; do
    job "$(block timers.md yaml 1 | lines "file['default']['before_script'] + file['$name']['script']")"
done
[ "$(xargs <"$scratch/done")" = "deployed posted deployed" ]

block timers.md ini 1 | sed "s|/usr/local/bin/kittyclaw|$kittyclaw|; s|/srv/site|$CI_PROJECT_DIR|" >"$scratch/kittyclaw-watchdog.service"
block timers.md ini 2 >"$scratch/kittyclaw-watchdog.timer"
complaints=$(systemd-analyze verify "$scratch"/kittyclaw-watchdog.{service,timer} 2>&1)
if grep kittyclaw <<<"$complaints"; then false; fi
sh -c "$(sed -n 's/^ExecStart=//p' "$scratch/kittyclaw-watchdog.service")" >/dev/null || [ $? -lt 3 ]
