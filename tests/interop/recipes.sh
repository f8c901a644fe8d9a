#!/usr/bin/env bash
# recipes.sh ARCHIVE: runs the manual's recipes under act and gitlab-ci-local, each job in a new clone of a
# local remote, with the binary from a local release.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)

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
[channel.staging]
schedule = "@daily"
command = ["sh", "-c", "echo staging-\$(cat version) >>$scratch/done"]
[queue.posts]
path = "q.jsonl"
slots = ["00:00"]
command = ["sh", "-c", "echo posted >>$scratch/done"]
[notify.ops]
type = "command"
command = ["true"]
TOML
echo 1 >version
printf '{"id":"%s","plannedFor":"2020-01-01T00:00:00Z","text":"%s","image":"https://example.com/a.png"}\n' 1 first 2 another >q.jsonl
git add -A
git commit -qm Start
git clone -q --bare . ../remote.git
"$kittyclaw" journal sync --create -q ../remote.git
git config --global url."$scratch/remote.git".insteadOf https://oauth2:token@gitlab.example.com/team/site.git

# block LANGUAGE N: the Nth block of code on the manual's page.
block() { awk -v fence="\`\`\`$1" -v n="$2" '/^```/ { on = $0 == fence && ++seen == n; next } on' "$root/docs/ci.md"; }
quietly() { "$@" >"$scratch/said" 2>&1 </dev/null || { cat "$scratch/said"; false; }; }
has_done() { [ "$(xargs <"$scratch/done")" = "$1" ] && : >"$scratch/done"; }
push() { git commit -qam Change && git pull -q --rebase ../remote.git main && git push -q ../remote.git main; }

if gitlab-ci-local --version >/dev/null 2>&1; then
    git clone -q ../remote.git ../gitlab
    block yaml 8 >../gitlab/.gitlab-ci.yml
    # Each pipeline runs twice, as one that is started again would.
    for _ in 1 2; do
        (cd ../gitlab && quietly gitlab-ci-local --force-shell-executor --shell-isolation --no-artifacts-to-source \
            --variable={CI_PIPELINE_SOURCE=schedule,CI_SERVER_FQDN=gitlab.example.com,CI_PROJECT_PATH=team/site,JOURNAL_TOKEN=token} \
            --variable={KITTYCLAW_RELEASE="file://$scratch/release",KITTYCLAW_NOW=2026-08-29T12:00:00Z})
    done
    has_done staging-1
else echo "interop: SKIPPED: gitlab-ci-local cannot be had"; fi

# action NAME INPUTS SCRIPT: a stand-in for an action that would be downloaded.
action() {
    mkdir -p "$scratch/$1"
    printf 'inputs: {%s}\nruns: {using: composite, steps: [{shell: bash, run: "%s"}]}\n' "$2" "$3" >"$scratch/$1/action.yml"
}
# workflow N EVENT [FLAG...]: runs the manual's Nth workflow.
workflow() {
    block yaml "$1" >"$scratch/workflow.yml"
    ACT_DISABLE_VERSION_CHECK=1 quietly act "${@:2}" -W "$scratch/workflow.yml" -P ubuntu-latest=-self-hosted --no-skip-checkout \
        --action-offline-mode --no-cache-server --container-daemon-socket - --env KITTYCLAW_NOW=2026-08-30T12:00:00Z \
        --local-repository "actions/checkout@v5=$scratch/checkout" --local-repository "OWNER/kittyclaw@v0.1.0=$scratch/ours"
}
if command -v act >/dev/null; then
    action checkout 'ref: {}, fetch-depth: {default: "1"}' "git clone -q --depth \$((\${{ inputs.fetch-depth }} ? 1 : 99)) file://$scratch/remote.git ."
    action ours/.github/actions/setup '' "echo $scratch/bin >>\$GITHUB_PATH"
    for _ in 1 2; do workflow 2 schedule; workflow 6 schedule; done
    has_done "staging-1 posted"
    echo 2 >version && push
    for _ in 1 2; do workflow 1 push; done
    workflow 5 schedule
    workflow 7 pull_request
    has_done staging-2
    printf '[channel.production]\nrequires = "staging"\ncommand = ["sh", "-c", "echo production >>%s/done"]\n' "$scratch" >>kittyclaw.toml && push
    for _ in 1 2; do workflow 3 schedule; done
    for _ in 1 2; do workflow 4 workflow_dispatch --input channel=staging --input why='it is "broken"'; done
    has_done "production staging-1"
else echo "interop: SKIPPED: act cannot be had"; fi

block ini 1 | sed "s|/usr/local/bin/kittyclaw|$kittyclaw|; s|/srv/site|$scratch/timed|" >"$scratch/kittyclaw-watchdog.service"
git clone -q ../remote.git ../timed
block ini 2 >"$scratch/kittyclaw-watchdog.timer"
complaints=$(systemd-analyze verify "$scratch"/kittyclaw-watchdog.{service,timer} 2>&1)
if grep kittyclaw <<<"$complaints"; then false; fi
sh -c "$(sed -n 's/^ExecStart=//p' "$scratch/kittyclaw-watchdog.service")" >/dev/null
