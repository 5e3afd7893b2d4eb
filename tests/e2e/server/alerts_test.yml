# For `promtool test rules`. Instance "ill" has every trouble, and "well" comes near to each.
rule_files: [../../../packaging/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="shardq",instance="ill"}', values: 0x70}
      - {series: 'up{job="shardq",instance="well"}', values: 1x69 0}
      - {series: 'up{job="other",instance="well"}', values: 0x70}
      - {series: 'shardq_ready{instance="ill"}', values: 0x70}
      - {series: 'shardq_ready{instance="well"}', values: 1x68 0 0}
      - {series: 'shardq_cluster_member_up{instance="well",member="ill"}', values: 0x70}
      - {series: 'shardq_cluster_member_up{instance="ill",member="ill"}', values: 1x70}
      - {series: 'shardq_cluster_member_up{instance="well",member="well"}', values: 1x70}
      - {series: 'shardq_metadata_up{instance="ill"}', values: 0x70}
      - {series: 'shardq_metadata_up{instance="well"}', values: 1x70}
      - {series: 'shardq_unready_partitions{instance="ill"}', values: 2x70}
      - {series: 'shardq_unready_partitions{instance="well"}', values: 0x68 5 5}

      - {series: 'shardq_cluster_under_replicated_shards{job="ill"}', values: 9x70}
      - {series: 'shardq_cluster_ring_changing{job="ill"}', values: 0x70}
      - {series: 'shardq_cluster_under_replicated_shards{job="well"}', values: 9x70}
      - {series: 'shardq_cluster_ring_changing{job="well"}', values: 1x70}
      - {series: 'shardq_migrated_bytes_total{job="well"}', values: 0+1000x70}
      - {series: 'shardq_cluster_ring_changing{job="stalled"}', values: 1x70}
      - {series: 'shardq_migrated_bytes_total{job="stalled"}', values: 1000x70}
      - {series: 'shardq_takeovers_total{instance="ill"}', values: 0+1x70}
      - {series: 'shardq_takeovers_total{instance="well"}', values: 0x60 3000x9}
      - {series: 'shardq_cluster_skew_ratio{job="ill",of="shards"}', values: 1.5x70}
      - {series: 'shardq_cluster_skew_ratio{job="well",of="shards"}', values: 1.1x70}
      - {series: 'shardq_cluster_skew_ratio{job="ill",of="requests"}', values: 2.5x70}
      - {series: 'shardq_broker_requests_total{job="ill"}', values: 0+9000x70}
      - {series: 'shardq_cluster_skew_ratio{job="well",of="requests"}', values: 2.5x70}
      - {series: 'shardq_broker_requests_total{job="well"}', values: 0+3000x70}
      - {series: 'shardq_ring_epoch{job="shardq",instance="ill"}', values: 1x70}
      - {series: 'shardq_ring_epoch{job="shardq",instance="first"}', values: 2x67 3x2}
      - {series: 'shardq_ring_epoch{job="shardq",instance="well"}', values: 2x70}

      - {series: 'shardq_store_available_bytes{instance="ill"}', values: 10000-100x70}
      - {series: 'shardq_store_available_bytes{instance="brim"}', values: 50x70}
      - {series: 'shardq_store_used_bytes{instance="brim"}', values: 950x70}
      - {series: 'shardq_store_available_bytes{instance="well"}', values: 10000-1x70}
      - {series: 'shardq_store_used_bytes{instance="well"}', values: 10000+1x70}
      - {series: 'shardq_certificate_expiry_timestamp_seconds{instance="ill"}', values: 1209600x70}
      - {series: 'shardq_certificate_expiry_timestamp_seconds{instance="well"}', values: 1220000x70}
      - {series: 'shardq_store_full{instance="ill"}', values: 1x70}
      - {series: 'shardq_store_full{instance="well"}', values: 0x70}
      - {series: 'shardq_store_damaged_blocks_total{instance="ill"}', values: 0x60 1x9}
      - {series: 'shardq_store_damaged_blocks_total{instance="well"}', values: 0 1x69}
      - {series: 'shardq_fsync_duration_seconds_bucket{instance="ill",le="0.5"}', values: 0+90x70}
      - {series: 'shardq_fsync_duration_seconds_bucket{instance="ill",le="1"}', values: 0+100x70}
      - {series: 'shardq_fsync_duration_seconds_bucket{instance="ill",le="+Inf"}', values: 0+100x70}
      - {series: 'shardq_fsync_duration_seconds_bucket{instance="well",le="0.5"}', values: 0+999x70}
      - {series: 'shardq_fsync_duration_seconds_bucket{instance="well",le="+Inf"}', values: 0+1000x70}
      - {series: 'shardq_disk_hung{instance="ill"}', values: 1x70}
      - {series: 'shardq_disk_hung{instance="well"}', values: 0x69 1}
      - {series: 'shardq_store_condemned{instance="ill"}', values: 1x70}
      - {series: 'shardq_store_condemned{instance="well"}', values: 0x68 1 1}
      - {series: 'shardq_cluster_member_clock_skew_seconds{member="ill"}', values: 60x70}
      - {series: 'shardq_cluster_member_clock_skew_seconds{member="well"}', values: 1.5x70}
      - {series: 'shardq_memory_used_bytes{instance="ill",use="tables"}', values: 74x70}
      - {series: 'shardq_memory_limit_bytes{instance="ill",use="tables"}', values: 100x70}
      - {series: 'shardq_memory_used_bytes{instance="well",use="cache"}', values: 100x70}
      - {series: 'shardq_memory_limit_bytes{instance="well",use="cache"}', values: 100x70}
      - {series: 'shardq_refusals_total{instance="ill",status="unavailable"}', values: 0+10x70}
      - {series: 'shardq_requests_total{instance="ill",op="take"}', values: 0+100x70}
      - {series: 'shardq_refusals_total{instance="well",status="busy"}', values: 0+50x70}
      - {series: 'shardq_requests_total{instance="well",op="take"}', values: 0+100x70}

      # A hold has a series only while it lasts. The first one here comes and goes.
      - {series: 'shardq_queue_held{queue="ill",limit="max_bytes"}', values: _x62 1 stale 1 stale 1 stale 1 stale 1}
      - {series: 'shardq_queue_held{queue="well",limit="max_bytes"}', values: _x68 1 1 1}
      - {series: 'shardq_queue_held{queue="well",limit="disk_full"}', values: 1x70}
      - {series: 'shardq_queue_held{queue="ill",limit="tenant_rate"}', values: 1x70}
      - {series: 'shardq_queue_held{queue="well",limit="rate"}', values: _x50 1x20}
      - {series: 'shardq_queue_stored_bytes{queue="ill"}', values: 95x70}
      - {series: 'shardq_queue_max_bytes{queue="ill"}', values: 100x70}
      - {series: 'shardq_queue_stored_bytes{queue="well"}', values: 85x70}
      - {series: 'shardq_queue_max_bytes{queue="well"}', values: 100x70}
      - {series: 'shardq_queue_oldest_message_age_seconds{queue="ill"}', values: 0+60x70}
      - {series: 'shardq_queue_oldest_message_age_seconds{queue="well"}', values: 3000x70}
      - {series: 'shardq_queue_stuck_keys{queue="ill"}', values: 1x70}
      - {series: 'shardq_queue_stuck_keys{queue="well"}', values: 0x70}
      - {series: 'shardq_queue_dead_lettered_messages_total{queue="ill"}', values: 0x60 1x9}
      - {series: 'shardq_queue_dead_lettered_messages_total{queue="well"}', values: 0 7x69}
    promql_expr_test:
      - eval_time: 70m
        expr: count by (alertname, job, instance, member, queue) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="ShardqUnreachable",job="shardq",instance="ill"}', value: 1}
          - {labels: '{alertname="ShardqNotReady",instance="ill"}', value: 1}
          - {labels: '{alertname="ShardqMemberDown",member="ill"}', value: 1}
          - {labels: '{alertname="ShardqEtcdDown",instance="ill"}', value: 1}
          - {labels: '{alertname="ShardqPartitionsStopped",instance="ill"}', value: 1}
          - {labels: '{alertname="ShardqUnderReplicated",job="ill"}', value: 1}
          - {labels: '{alertname="ShardqMigrationStalled",job="stalled"}', value: 1}
          - {labels: '{alertname="ShardqFrequentTakeovers",instance="ill"}', value: 1}
          - {labels: '{alertname="ShardqSkewed",job="ill"}', value: 1}
          - {labels: '{alertname="ShardqRequestsSkewed",job="ill"}', value: 1}
          - {labels: '{alertname="ShardqRingStale",job="shardq",instance="ill"}', value: 1}
          - {labels: '{alertname="ShardqStoreFilling",instance="ill"}', value: 1}
          - {labels: '{alertname="ShardqStoreFilling",instance="brim"}', value: 1}
          - {labels: '{alertname="ShardqStoreFull",instance="ill"}', value: 1}
          - {labels: '{alertname="ShardqStoreDamaged",instance="ill"}', value: 1}
          - {labels: '{alertname="ShardqSlowDisk",instance="ill"}', value: 1}
          - {labels: '{alertname="ShardqDiskHung",instance="ill"}', value: 1}
          - {labels: '{alertname="ShardqStoreCondemned",instance="ill"}', value: 1}
          - {labels: '{alertname="ShardqClockOff",member="ill"}', value: 1}
          - {labels: '{alertname="ShardqCertificateExpiring",instance="ill"}', value: 1}
          - {labels: '{alertname="ShardqMemoryShort",instance="ill"}', value: 1}
          - {labels: '{alertname="ShardqRefusing",instance="ill"}', value: 1}
          - {labels: '{alertname="ShardqQueueHeld",queue="ill"}', value: 1}
          - {labels: '{alertname="ShardqQueueThrottled",queue="ill"}', value: 1}
          - {labels: '{alertname="ShardqQueueFilling",queue="ill"}', value: 1}
          - {labels: '{alertname="ShardqQueueBehind",queue="ill"}', value: 1}
          - {labels: '{alertname="ShardqKeysStuck",queue="ill"}', value: 1}
          - {labels: '{alertname="ShardqDeadLetters",queue="ill"}', value: 1}
