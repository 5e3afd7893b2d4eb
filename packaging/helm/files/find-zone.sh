#!/bin/sh
# find-zone.sh LABEL FILE writes a config file with the zone of the Kubernetes node $NODE_NAME.
# A pod cannot read its node's labels through the downward API, so this asks the API server.
set -eu
label=$1
account=/var/run/secrets/kubernetes.io/serviceaccount

host=$KUBERNETES_SERVICE_HOST
case $host in *:*) host="[$host]" ;; esac
# The token goes through a pipe, since the process list would show an argument.
node=$(printf 'Authorization: Bearer %s\n' "$(cat $account/token)" |
    curl --silent --show-error --fail --max-time 20 --noproxy '*' --header @- \
        --cacert $account/ca.crt \
        "https://$host:$KUBERNETES_SERVICE_PORT/api/v1/nodes/$NODE_NAME?pretty=false")

# No label's name or value can hold a quote, a comma or a brace.
zone=$(printf '%s' "$node" | grep -o '"labels":{[^}]*}' | tr '{,}' '[\n*]' |
    grep -F "\"$label\":" | cut -d '"' -f 4)
if [ -z "$zone" ]; then
    echo "the node $NODE_NAME has no label $label; label it, or change the value zones.label" >&2
    exit 1
fi
echo "zone = $zone" | tee "$2"
