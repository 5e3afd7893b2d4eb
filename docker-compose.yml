# Three shardq nodes in three zones, on three etcd members. Any one container may be lost.
#
#   docker compose up --detach
#   shardq --server 127.0.0.1:7470,127.0.0.1:7472,127.0.0.1:7474 status
#   kcat -b 127.0.0.1:9092 -L      # Kafka's clients, on the host
#   docker compose down            # add --volumes to delete the data as well
#
# The nodes know each other by names that the host cannot resolve, so the node that a client on the
# host reaches forwards for it. Nothing asks for a password: the ports are on loopback only.
# docs/security.md shows how to add keys and TLS before you publish them further.
# BASE_IMAGE, NODE1_PORT, NODE1_HTTP_PORT and so on override the defaults below.

x-build: &build
  context: .
  args:
    BASE_IMAGE: ${BASE_IMAGE:-debian:12-slim}

x-container: &container
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-etcd: &etcd
  <<: *container
  build:
    <<: *build
    target: etcd
  environment:
    ETCD_INITIAL_CLUSTER: etcd-1=http://etcd-1:2380,etcd-2=http://etcd-2:2380,etcd-3=http://etcd-3:2380
    ETCD_LISTEN_PEER_URLS: http://0.0.0.0:2380
    ETCD_LISTEN_CLIENT_URLS: http://0.0.0.0:2379
    # A takeover that coincides with the loss of etcd's leader waits for the election.
    ETCD_HEARTBEAT_INTERVAL: "50"
    ETCD_ELECTION_TIMEOUT: "500"
    ETCD_PRE_VOTE: "true"
    # etcd keeps every old revision unless told otherwise, until its quota stops all writes.
    ETCD_AUTO_COMPACTION_RETENTION: 1h

x-node: &node
  <<: *container
  build:
    <<: *build
    target: shardq
  depends_on: [etcd-1, etcd-2, etcd-3]
  stop_grace_period: 30s
  environment:
    SHARDQ_ETCD: http://etcd-1:2379,http://etcd-2:2379,http://etcd-3:2379
    SHARDQ_KAFKA: 0.0.0.0:9092
    SHARDQ_ALLOW_ANONYMOUS: "true"

services:
  etcd-1:
    <<: *etcd
    command: --name etcd-1 --initial-advertise-peer-urls http://etcd-1:2380 --advertise-client-urls http://etcd-1:2379
    volumes: ["etcd-1:/data"]
  etcd-2:
    <<: *etcd
    command: --name etcd-2 --initial-advertise-peer-urls http://etcd-2:2380 --advertise-client-urls http://etcd-2:2379
    volumes: ["etcd-2:/data"]
  etcd-3:
    <<: *etcd
    command: --name etcd-3 --initial-advertise-peer-urls http://etcd-3:2380 --advertise-client-urls http://etcd-3:2379
    volumes: ["etcd-3:/data"]

  shardq-1:
    <<: *node
    command: serve --node-id shardq-1 --zone a --advertise shardq-1:7470 --kafka-advertise 127.0.0.1:${NODE1_KAFKA_PORT:-9092}
    ports: ["127.0.0.1:${NODE1_PORT:-7470}:7470", "127.0.0.1:${NODE1_HTTP_PORT:-7471}:7471", "127.0.0.1:${NODE1_KAFKA_PORT:-9092}:9092"]
    volumes: ["shardq-1:/data"]
  shardq-2:
    <<: *node
    command: serve --node-id shardq-2 --zone b --advertise shardq-2:7470 --kafka-advertise 127.0.0.1:${NODE2_KAFKA_PORT:-9093}
    ports: ["127.0.0.1:${NODE2_PORT:-7472}:7470", "127.0.0.1:${NODE2_HTTP_PORT:-7473}:7471", "127.0.0.1:${NODE2_KAFKA_PORT:-9093}:9092"]
    volumes: ["shardq-2:/data"]
  shardq-3:
    <<: *node
    command: serve --node-id shardq-3 --zone c --advertise shardq-3:7470 --kafka-advertise 127.0.0.1:${NODE3_KAFKA_PORT:-9094}
    ports: ["127.0.0.1:${NODE3_PORT:-7474}:7470", "127.0.0.1:${NODE3_HTTP_PORT:-7475}:7471", "127.0.0.1:${NODE3_KAFKA_PORT:-9094}:9092"]
    volumes: ["shardq-3:/data"]

volumes:
  etcd-1:
  etcd-2:
  etcd-3:
  shardq-1:
  shardq-2:
  shardq-3:
