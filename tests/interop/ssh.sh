#!/usr/bin/env bash
# Seals a repository with keys that ssh-keygen made, of each type and through an agent.
#
#   tests/interop/ssh.sh KITTYCLAW
set -euo pipefail
kittyclaw=$1
scratch=$(mktemp -d)
trap 'ssh-agent -k >/dev/null; rm -rf "$scratch"' EXIT
cd "$scratch"
eval "$(ssh-agent -s -a "$scratch/agent")" >/dev/null
git init -q .
echo 'channel.site = { command = ["true"], retry.max_per_day = 9 }' >kittyclaw.toml
for type in ed25519 ecdsa rsa; do ssh-keygen -q -t $type -N '' -f $type; done
ssh-keygen -q -t ed25519 -N '' -f held
ssh-add -q held
rm held

"$kittyclaw" -q seal --key ed25519 --trust ecdsa.pub --trust rsa.pub --trust held.pub
if "$kittyclaw" -q retry reset 2>/dev/null; then false; fi
for key in ed25519 ecdsa rsa held.pub; do "$kittyclaw" -q retry reset --key $key; done
"$kittyclaw" journal verify

head -n 1 "$("$kittyclaw" journal path)" >record
echo "owner $(cat ed25519.pub)" >allowed
jq -j .signature record >record.sig
jq -cjS 'del(.id, .signature)' record | ssh-keygen -Y verify -f allowed -I owner -n kittyclaw -s record.sig
