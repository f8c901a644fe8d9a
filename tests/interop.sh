#!/usr/bin/env bash
# Checks kittyclaw against the real programs that it works with, and installs those that are missing.
# For that it needs apt and micromamba. It takes some minutes, and installs from the last commit.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
cd "$root"
cache=${CARGO_TARGET_DIR:-$root/target}/interop
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'echo "interop: line $LINENO failed" >&2' ERR
# The scratch repositories stand for machines that keep their clones, even if a CI service runs this script.
unset CI GITHUB_ACTIONS GITLAB_CI TF_BUILD JENKINS_URL TEAMCITY_VERSION CODEBUILD_BUILD_ID
step() { printf '\ninterop: %s\n' "$*"; }
skip() { printf 'interop: SKIPPED: %s\n' "$*"; }

step "tools"
missing=()
for need in chromium:chromium promtool:prometheus strace:strace npm:npm jq:jq shellcheck:shellcheck ssh-keygen:openssh-client \
    git-crypt:git-crypt git-lfs:git-lfs systemd-analyze:systemd curl:curl openssl:openssl readelf:binutils \
    tinyproxy:tinyproxy-bin rsync:rsync; do
    command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
done
python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
if [ ${#missing[@]} -gt 0 ]; then
    [ "$(id -u)" -eq 0 ] && sudo=() || sudo=(sudo)
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
fi
PATH=$PATH:$cache/python/bin:$cache/conda/bin
[ -x "$cache/python/bin/pre-commit" ] || { python3 -m venv "$cache/python" && "$cache/python/bin/pip" install -q pre-commit; }
command -v actionlint >/dev/null || micromamba create -qy -p "$cache/conda" -c conda-forge actionlint
# gitlab-ci-local needs a newer Node.js than a distribution may have.
[ -x "$cache/engines/bin/act" ] || micromamba create -qy -p "$cache/engines" -c conda-forge act 'nodejs>=22' || true
engines=$cache/engines/bin:$cache/node_modules/.bin
for package in gitlab-ci-local twitter-text; do
    [ -d "$cache/node_modules/$package" ] || npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$cache" $package || true
done


step "the tests that need a new git, or root"
if printf '2.45\n%s\n' "$(git version | cut -d' ' -f3)" | sort -CV; then
    cargo test -q --locked --test cli -- --ignored reftable
else skip "git is older than 2.45, and has no reftable"; fi
if [ "$(id -u)" -eq 0 ]; then
    cargo test -q --locked --test cli -- --ignored another_users
else skip "only root can give a repository away"; fi

step "the largest queue is sent within a gigabyte"
cargo test -q --locked --test cli -- --ignored within_a_gigabyte

# These builds test the packaging, not the speed, and share their dependencies.
export CARGO_TARGET_DIR=$cache/target CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_LTO=off
export GIT_AUTHOR_NAME=interop GIT_AUTHOR_EMAIL=interop@example.com
export GIT_COMMITTER_NAME=interop GIT_COMMITTER_EMAIL=interop@example.com

step "the binary from cargo package plays the tour"
cargo package -q --locked --no-verify --allow-dirty
tar -xzf "$CARGO_TARGET_DIR"/package/kittyclaw-*.crate -C "$scratch"
cargo install -q --locked --path "$scratch"/kittyclaw-* --root "$scratch/packaged"
KITTYCLAW=$scratch/packaged/bin/kittyclaw docs/tour.sh "$scratch/report.html" >"$scratch/tour" 2>&1 || { cat "$scratch/tour"; false; }

step "so does the one from cargo install --git"
cargo install -q --locked --git "file://$root" --rev "$(git rev-parse HEAD)" --root "$scratch/cloned" kittyclaw
KITTYCLAW=$scratch/cloned/bin/kittyclaw docs/tour.sh >"$scratch/tour" 2>&1 || { cat "$scratch/tour"; false; }
kittyclaw=$scratch/packaged/bin/kittyclaw

step "Chromium loads the report"
[ "$(id -u)" -eq 0 ] && sandbox=(--no-sandbox) || sandbox=()
chromium --headless "${sandbox[@]}" --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --user-data-dir="$scratch/profile" --enable-logging=stderr \
    --dump-dom "file://$scratch/report.html" >"$scratch/dom" 2>"$scratch/console"
grep -q '<polyline' "$scratch/dom"
grep -q '50.8 h behind' "$scratch/dom"
if grep CONSOLE "$scratch/console"; then false; fi

git init -q -b main "$scratch/repo"
cd "$scratch/repo"
row() { printf '{"id":"%s","plannedFor":"2099-01-0%sT09:00:00Z","text":"%s"%s}\n' "$1" "$1" "$2" "${3:-}"; }
printf '[channel."a \\"b\\" \\\\ \\n\\u001b 日本"]\nmax_age = "1h"\n[queue.posts]\npath = "q.jsonl"\nslots = ["09:00"]\n' >kittyclaw.toml
row 1 first >q.jsonl
git add -A
git commit -qm Start

step "promtool accepts the metrics"
"$kittyclaw" receipt write -q
"$kittyclaw" watchdog check -q
"$kittyclaw" metrics | promtool check metrics
git clone -q --bare . "$scratch/repo.git"
printf '%s\n' repo repo.git >"$scratch/fleet"
"$kittyclaw" metrics --fleet "$scratch/fleet" | promtool check metrics

step "a failed or killed system call loses no acknowledged receipt"
acknowledged=()
for fault in {write,fdatasync,fsync,ftruncate,flock,pread64}:{error=EIO,error=ENOSPC,signal=KILL}:when={1,2,1+}; do
    (strace -qq -o /dev/null -e inject="$fault" "$kittyclaw" receipt write -q --run "$fault"; exit) 2>/dev/null && acknowledged+=("$fault")
    "$kittyclaw" journal verify -q
done
[ ${#acknowledged[@]} -gt 0 ]
for run in "${acknowledged[@]}"; do
    "$kittyclaw" receipt show -q "$run"
    if [[ $run == *sync:*when=1* ]]; then false; fi
done

step "real SSH keys sign, also through an agent, and ssh-keygen accepts our signatures"
"$root/tests/interop/ssh.sh" "$kittyclaw"

step "clones race through Gitea"
if [ -x "$cache/gitea/bin/gitea" ] || micromamba create -qy -p "$cache/gitea" -c conda-forge gitea; then
    "$root/tests/interop/gitea.sh" "$cache/gitea/bin/gitea" "$kittyclaw"
else skip "Gitea cannot be had from conda-forge"; fi

step "pre-commit runs the hook manifest"
export PRE_COMMIT_HOME=$scratch/pre-commit
for id in kittyclaw kittyclaw-system; do
    printf 'repos:\n- {repo: "%s", rev: "%s", hooks: [{id: %s}]}\n' "$root" "$(git -C "$root" rev-parse HEAD)" $id >.pre-commit-config.yaml
    [ $id = kittyclaw ] || PATH=${kittyclaw%/*}:$PATH
    pre-commit install -t pre-commit -t pre-merge-commit >/dev/null
    { row 1 first; row 2 "$id" ',"image":"a.png"'; } >q.jsonl
    git add -A
    git commit -qm Fine
    { row 1 first; row 2 second; } >q.jsonl
    if git commit -qam Break >"$scratch/said" 2>&1; then false; fi
    grep -q 'two text-only posts' "$scratch/said"
    "$kittyclaw" hook status -q
done

step "hook install and doctor are right under lefthook, husky and pre-commit, and the gate reads through filters"
"$root/tests/interop/hooks.sh" "$kittyclaw"

step "a rollback works with git-crypt, git-lfs, a private submodule and Docker Compose"
[ -x "$cache/compose/bin/docker-compose" ] || micromamba create -qy -p "$cache/compose" -c conda-forge docker-compose || true
PATH=$cache/compose/bin:$PATH "$root/tests/interop/rollbacks.sh" "$kittyclaw"

step "deps check agrees with npm ci"
"$root/tests/interop/npm.sh" "$kittyclaw"

step "probes go through tinyproxy as curl's requests do"
"$root/tests/interop/proxy.sh" "$kittyclaw"

step "the manual's recipe carries notices through Apprise"
"$root/tests/interop/apprise.sh" "$kittyclaw"

step "the posters post once, to a real PDS and to a stand-in for Mastodon"
"$root/tests/interop/posters.sh" "$kittyclaw"

step "lengths agree with twitter-text"
if [ -d "$cache/node_modules/twitter-text" ]; then
    NODE_PATH=$cache/node_modules node "$root/tests/interop/lengths.js" "$kittyclaw"
else skip "twitter-text cannot be had from npm"; fi

step "the static binary plays the tour"
cd "$root"
.github/package.sh "$(rustc -vV | sed -n 's/^host: //p')" "$scratch/release" >"$scratch/tour" 2>&1 || { cat "$scratch/tour"; false; }

step "the recipes run with it"
PATH=$engines:$PATH tests/interop/recipes.sh "$scratch"/release/kittyclaw-*.tar.gz

step "actionlint accepts the workflows, and shellcheck the scripts"
awk -v dir="$scratch" '/^```yaml/ { file = dir "/workflow" ++n ".yml"; next } /^```/ { file = "" } file { print >file }' docs/ci.md
actionlint "$scratch"/workflow[1-7].yml .github/workflows/*.yml
shellcheck hooks/* docs/tour.sh tests/interop.sh tests/interop/*.sh .github/*.sh .github/actions/*/*.sh

step "ok"
