#!/bin/sh
# Plays kittyclaw's main job in a scratch repository, and checks each exit code on the way.
#
#   docs/tour.sh [REPORT.html]     also keeps the HTML report
#   KITTYCLAW=/path/to/binary      skips the build
set -eu

if [ -z "${KITTYCLAW:-}" ]; then
    source_dir=$(cd "$(dirname "$0")/.." && pwd)
    cargo build --locked --manifest-path "$source_dir/Cargo.toml"
    KITTYCLAW=${CARGO_TARGET_DIR:-$source_dir/target}/debug/kittyclaw
fi
PATH=$(cd "$(dirname "$KITTYCLAW")" && pwd):$PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
report=${1:-$scratch/report.html}
case $report in /*) ;; *) report=$PWD/$report ;; esac

# Nothing of your own git setup is read or changed.
# shellcheck disable=SC2046
unset KITTYCLAW_JOURNAL $(git rev-parse --local-env-vars)
# The tour plays a machine that keeps its clone, even if it is run by a CI service.
unset CI GITHUB_ACTIONS GITLAB_CI TF_BUILD JENKINS_URL TEAMCITY_VERSION CODEBUILD_BUILD_ID
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
export GIT_AUTHOR_NAME=tour GIT_AUTHOR_EMAIL=tour@example.com GIT_COMMITTER_NAME=tour GIT_COMMITTER_EMAIL=tour@example.com

say() { printf '\n# %s\n' "$*"; }
at() { export KITTYCLAW_NOW="$1" GIT_AUTHOR_DATE="$1" GIT_COMMITTER_DATE="$1"; }
# show CODE COMMAND...: runs the command aloud, and stops the tour unless it exits with CODE.
show() {
    expected=$1
    shift
    printf '$ %s\n' "$*"
    "$@" && code=0 || code=$?
    [ "$code" -eq "$expected" ] || { echo "tour: expected exit $expected, got $code" >&2; exit 1; }
}

git init -q -b main "$scratch/site"
cd "$scratch/site"
at 2026-08-24T00:00:00Z
cat >kittyclaw.toml <<'TOML'
[channel.daily]
schedule = "0 0 * * *"
grace = "8h"

[queue.posts]
path = "posts.jsonl"
slots = ["09:00"]
TOML
day=24
kind=media
while read -r text; do
    if [ $kind = media ]; then media=",\"media\":[\"$day.png\"]" kind=text; else media='' kind=media; fi
    if [ $day -le 31 ]; then date=08-$day; else date=09-0$((day - 31)); fi
    printf '{"id":"p%s","plannedFor":"2026-%sT09:00:00Z","text":"%s"%s}\n' $day "$date" "$text" "$media"
    day=$((day + 1))
done >posts.jsonl <<'TEXTS'
Three ways to read a diff
A cap in a prompt is only a request
What a worktree shares, and what it keeps
Why timestamps lose their Z
Backoff, drawn to scale
Silence is a failure mode
The life of an incident
Labels are not calendars
A hash chain in forty lines
Exit codes worth agreeing on
TEXTS
git add -A
git commit -qm 'Stock the queue'
git worktree add -q -b hotfix ../hotfix

say "One line records a deploy. Every worktree writes to the same journal."
at 2026-08-24T00:04:00Z
show 0 kittyclaw receipt write
show 0 kittyclaw -C ../hotfix journal path
for day in 24 25 26 27 28 29; do
    at "2026-08-${day}T00:05:00Z"
    [ $day -eq 24 ] || kittyclaw --quiet receipt write
    at "2026-08-${day}T09:00:20Z"
    # The posting job works, except on two days.
    case $day in 26 | 28) continue ;; esac
    kittyclaw --quiet queue 'done' "$(kittyclaw queue next --output "$scratch/post.json")"
    git commit -qam Post >/dev/null
done

say "On the 30th nothing deploys. At 08:00, cron's check turns the silence into one incident."
at 2026-08-30T08:00:00Z
show 2 kittyclaw watchdog check --channel daily
say "Ten minutes later nothing has changed, so cron has nothing to mail."
at 2026-08-30T08:10:00Z
show 2 kittyclaw watchdog check --channel daily --quiet

say "Someone deploys from a worktree that is days behind. That would undo what is live, so it is refused."
at 2026-08-30T11:30:34Z
show 75 kittyclaw -C ../hotfix run -- true
say "Once it has caught up it deploys, and the next check resolves the incident."
git -C ../hotfix merge -q main
show 0 kittyclaw -C ../hotfix run -- true
at 2026-08-30T11:40:00Z
show 0 kittyclaw watchdog check --channel daily

say "A change fails to deploy. The alert says why."
cat >>kittyclaw.toml <<'TOML'

[channel.api]
max_age = "7d"
command = ["sh", "deploy-api.sh"]
share_output = true

[notify.pager]
type = "command"
command = ["sh", "-c", 'printf "%s\n" "$KITTYCLAW_TITLE" "$KITTYCLAW_TEXT" >../page']
subjects = ["channel/api"]
TOML
echo 'echo "uploading"' >deploy-api.sh
git add -A
git commit -qm 'Deploy the API too'
kittyclaw --quiet run --channel api >/dev/null 2>&1
echo 'echo "rsync: no space left on device" >&2; exit 11' >>deploy-api.sh
git commit -qam 'Upload the source maps'
kittyclaw run --channel api --run ci-7 >/dev/null 2>&1 || true
show 1 kittyclaw watchdog check --channel api --quiet
show 0 cat ../page
grep -q 'no space left' ../page
say "After the fix, live says what is running, and what to roll back to."
git revert --no-edit HEAD >/dev/null
at 2026-08-30T11:45:00Z
show 0 kittyclaw run --channel api
show 0 kittyclaw live --channel api

say "A hotfix goes out from a branch. Main may not replace it until main has it."
git switch -qc urgent
echo 'escape the name' >login
git add login
git commit -qm 'Mend the login'
show 0 kittyclaw run --channel api
git switch -q main
show 75 kittyclaw run --channel api
git merge -q urgent

say "The next deploy succeeds, and is bad. One command takes it back."
echo 'echo "with the new checkout"' >>deploy-api.sh
git commit -qam 'Rewrite the checkout'
show 0 kittyclaw run --channel api
show 0 kittyclaw rollback --channel api --message 'orders fail'
say "An unrelated merge would ship the bug again, so it is refused. The revert ships by itself."
git switch -q -
echo 'about us' >about
git add about
git commit -qm 'Add the about page'
show 75 kittyclaw run --channel api --if-changed
git revert --no-edit HEAD~ >/dev/null
show 0 kittyclaw run --channel api --if-changed

say "Meanwhile the queue has slid. Its lag is rebuilt from git history."
show 0 kittyclaw queue history
show 2 kittyclaw watchdog check --quiet
show 2 kittyclaw status
kittyclaw --quiet report --output "$report"

say "The hook stops a commit that puts two text-only posts together."
show 0 kittyclaw hook install
grep -v '"p32"' posts.jsonl >"$scratch/edited"
cp "$scratch/edited" posts.jsonl
show 1 git commit -am 'Drop a post'
git checkout -q posts.jsonl

say "Realigning makes the labels true again."
show 0 kittyclaw queue realign
show 0 git commit -qam 'Realign the queue'
show 0 kittyclaw watchdog check
show 0 kittyclaw journal verify
say "That was the tour."
