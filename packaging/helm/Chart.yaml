apiVersion: v2
name: shardq
description: A sharded, replicated message queue
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
