#!/usr/bin/env bash
# In a container with the Debian package: installs it, runs the unit's command as the unit's user and
# uses that node, then reinstalls and purges the package.
set -euo pipefail
here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
setting() { sed --quiet "s/^$1=//p" /usr/lib/systemd/system/shardq.service; }

dpkg --install /shardq_*.deb
complaints=$(systemd-analyze verify --man=no shardq.service 2>&1)
[[ -z $complaints ]] || { echo "$complaints" && exit 1; }
user=$(setting User)
install --directory --owner "$user" --mode 700 "/var/lib/$(setting StateDirectory)"
read -ra command <<<"$(setting ExecStart)"
setpriv --reuid "$user" --regid "$user" --init-groups "${command[@]}" &
"$here/use.sh"
kill $!
wait $!

echo 'zone = edited' >>/etc/shardq/shardq.conf
dpkg --install /shardq_*.deb
grep --quiet edited /etc/shardq/shardq.conf
dpkg --purge shardq
diff <(find /etc /usr -name '*shardq*') /dev/null
ls /var/lib/shardq/identity
echo "The package keeps its settings when reinstalled, and its messages when purged."
