#!/bin/sh
# reload-on-change.sh FOLDER COMMAND... becomes COMMAND, and sends it SIGHUP whenever a file in one
# of FOLDER's folders changes. Kubernetes updates a mounted Secret, but tells no process of it.
set -eu
folder=$1
shift

contents() {
    cat "$folder"/*/* 2>/dev/null | sha256sum
}

last=$(contents)
while sleep 5; do
    now=$(contents)
    [ "$now" = "$last" ] || kill -HUP $$
    last=$now
done &
exec "$@"
