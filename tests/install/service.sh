#!/usr/bin/env bash
# In a container with the Debian package: installs it, runs each unit's command as that unit's user,
# uses the node and its mirror, then reinstalls and purges the package.
set -euo pipefail
here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
setting() { sed --quiet "s/^$2=//p" "/usr/lib/systemd/system/$1.service"; }
start() {
    local user command
    user=$(setting "$1" User)
    read -ra command <<<"$(setting "$1" ExecStart)"
    setpriv --reuid "$user" --regid "$user" --init-groups "${command[@]}" &
}

dpkg --install /shardq_*.deb
complaints=$(systemd-analyze verify --man=no shardq.service shardq-mirror.service 2>&1)
[[ -z $complaints ]] || { echo "$complaints" && exit 1; }
install --directory --owner "$(setting shardq User)" --mode 700 \
    "/var/lib/$(setting shardq StateDirectory)"
start shardq
servers=($!)
"$here/use.sh"

shardq serve --data "$(mktemp --directory)" --listen 127.0.0.1:7472 --http 127.0.0.1:7473 &
servers+=($!)
echo 'to = 127.0.0.1:7472' >>/etc/shardq/mirror.conf
start shardq-mirror
servers+=($!)
shardq enqueue mirrored copied
timeout 60 sh -c 'until shardq peek mirrored --server 127.0.0.1:7472; do sleep 0.5; done'
kill "${servers[@]}"
for server in "${servers[@]}"; do wait "$server"; done

echo 'zone = edited' >>/etc/shardq/shardq.conf
dpkg --install /shardq_*.deb
grep --quiet edited /etc/shardq/shardq.conf
grep --quiet '^to = ' /etc/shardq/mirror.conf
dpkg --purge shardq
diff <(find /etc /usr -name '*shardq*') /dev/null
ls /var/lib/shardq/identity
echo "The package keeps its settings when reinstalled, and its messages when purged."
