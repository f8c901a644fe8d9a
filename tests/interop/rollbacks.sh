#!/usr/bin/env bash
# rollbacks.sh KITTYCLAW: rolls back with real git-crypt, git-lfs, a private submodule and Docker Compose.
set -euo pipefail
kittyclaw=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'echo "$0: line $LINENO failed" >&2' ERR
export HOME=$scratch GIT_CONFIG_NOSYSTEM=1
git config --global user.name interop
git config --global user.email interop@example.com
git config --global init.defaultBranch main
git config --global protocol.file.allow always

# begin NAME COMMAND: a new repository, whose deploy notes what COMMAND prints.
begin() {
    git init -q "$scratch/$1"
    cd "$scratch/$1"
    printf '#!/bin/sh\n%s >>%s\n' "$2" "$scratch/served" >deploy.sh
    chmod +x deploy.sh
    printf '[channel.site]\ncommand = ["./deploy.sh"]\n' >kittyclaw.toml
    : >"$scratch/served"
}
ship() { git add -A && git commit -qm Change && "$kittyclaw" run -q; }
has_served() { [ "$(xargs <"$scratch/served")" = "$1" ]; }

begin encrypted 'cat prod.env'
git-crypt init >/dev/null 2>&1
echo 'prod.env filter=git-crypt' >.gitattributes
for value in good bad; do echo "KEY=$value" >prod.env && ship; done
if git cat-file blob HEAD:prod.env | grep -q KEY; then false; fi
"$kittyclaw" rollback -q
has_served "KEY=good KEY=bad KEY=good"

begin large 'cat video.bin'
git lfs install --local >/dev/null
git lfs track '*.bin' >/dev/null
for value in good bad; do echo $value >video.bin && ship; done
cp -a . ../pointers
"$kittyclaw" rollback -q
has_served "good bad good"
# Where git-lfs cannot fill a file in, its pointer must not be deployed.
cd ../pointers
git update-index -q --refresh
if GIT_LFS_SKIP_SMUDGE=1 "$kittyclaw" rollback -q 2>"$scratch/said"; then false; fi
grep -q 'git lfs pull' "$scratch/said"
has_served "good bad good"

# Once they are cloned, neither submodule's remote can be reached. The clone uses the theme, and has never had the notes.
for name in theme notes; do
    git init -q "$scratch/$name"
    git -C "$scratch/$name" commit -q --allow-empty -m Start
done
begin modular 'cat theme/style'
for name in theme notes; do git submodule -q add "$scratch/$name" $name; done
git commit -qm 'Add the submodules'
git submodule -q deinit notes
rm -rf "$scratch/theme" "$scratch/notes" .git/modules/notes
for value in good bad; do
    echo $value >theme/style
    git -C theme add -A
    git -C theme commit -qm $value
    ship
done
"$kittyclaw" rollback -q
has_served "good bad good"

if command -v docker-compose >/dev/null; then
    begin shop "docker-compose config --format json | jq -r '[.name, .volumes.data.name, .services.web.image] | join(\",\")'"
    for value in good bad; do
        printf 'services: {web: {image: %s, volumes: ["data:/data"]}}\nvolumes: {data: {}}\n' $value >compose.yaml
        ship
    done
    "$kittyclaw" rollback -q
    has_served "shop,shop_data,good shop,shop_data,bad shop,shop_data,good"
else echo "interop: SKIPPED: docker-compose cannot be had"; fi
