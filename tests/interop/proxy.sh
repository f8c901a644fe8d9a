#!/usr/bin/env bash
# proxy.sh KITTYCLAW: probes a loopback site through tinyproxy, which wants a password, and compares with curl.
set -euo pipefail
kittyclaw=$1
scratch=$(mktemp -d)
trap 'jobs -p | xargs -r kill; rm -rf "$scratch"' EXIT
trap 'echo "$0: line $LINENO failed" >&2' ERR
unset {http,https,all,no}_proxy {HTTP,HTTPS,ALL,NO}_PROXY
git init -q "$scratch"
cd "$scratch"
free_port() { python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'; }
plain=$(free_port) secure=$(free_port) port=$(free_port)

openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=site -keyout key.pem -out site.pem \
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:false 2>/dev/null
export SSL_CERT_FILE=$scratch/site.pem CURL_CA_BUNDLE=$scratch/site.pem
printf 'Port %s\nListen 127.0.0.1\nConnectPort %s\nBasicAuth me secret\nLogLevel Connect\nLogFile "%s/log"\n' "$port" "$secure" "$scratch" >proxy.conf
python3 -m http.server -b 127.0.0.1 "$plain" >/dev/null 2>&1 &
openssl s_server -accept "127.0.0.1:$secure" -cert site.pem -key key.pem -www >/dev/null 2>&1 &
tinyproxy -d -c proxy.conf >/dev/null 2>&1 &
for each in "$plain" "$secure" "$port"; do
    timeout 30 bash -c "until : 2>/dev/null </dev/tcp/127.0.0.1/$each; do sleep 0.1; done" 2>/dev/null
done

# outcome COMMAND...: whether it worked, and how the proxy was asked.
outcome() {
    local before
    before=$(wc -l <log)
    if "$@" >/dev/null 2>&1; then echo worked; else echo failed; fi
    tail -n "+$((before + 1))" log | sed -n 's/.*Request (.*): \([A-Z]*\) .*/\1/p' | sort -u
}
proxy=http://me:secret@127.0.0.1:$port
[ "$(outcome env "https_proxy=$proxy" "$kittyclaw" receipt write --probe "https://127.0.0.1:$secure/" | xargs)" = "worked CONNECT" ]
for url in "http://127.0.0.1:$plain/" "https://127.0.0.1:$secure/"; do
    for variables in "http_proxy=$proxy" "HTTPS_PROXY=$proxy" "all_proxy=${proxy#http://}" "all_proxy=${proxy/secret/wrong}" \
        "all_proxy=http://127.0.0.1:1;https_proxy=$proxy" "all_proxy=$proxy;no_proxy=localhost, 127.0.0.1"; do
        IFS=';' read -ra set <<<"$variables"
        ours=$(outcome env "${set[@]}" "$kittyclaw" receipt write --probe "$url")
        theirs=$(outcome env "${set[@]}" curl -fsS --max-time 20 "$url")
        [ "$ours" = "$theirs" ] || { echo "$url with $variables: $ours, but curl $theirs"; false; }
    done
done
