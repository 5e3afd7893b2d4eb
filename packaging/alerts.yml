# Prometheus alert rules for shardq. docs/monitoring.md says what to do for each.
# They take one job to be one cluster, and its name to begin with "shardq".
groups:
  - name: shardq
    rules:
      - alert: ShardqUnreachable
        expr: up{job=~"shardq.*"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: ShardqNotReady
        expr: shardq_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot serve; its /readyz says why."

      - alert: ShardqMemberDown
        expr: min by (job, member) (shardq_cluster_member_up) == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.member }} is not heard by some or all of the others."

      - alert: ShardqEtcdDown
        expr: shardq_metadata_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use etcd, so it takes no partition over."

      - alert: ShardqPartitionsStopped
        expr: shardq_unready_partitions > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.instance }} do not serve."

      - alert: ShardqUnderReplicated
        expr: |
          max by (job) (shardq_cluster_under_replicated_shards) > 0
          unless max by (job) (shardq_cluster_ring_changing) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} shards are short of a replica."

      - alert: ShardqMigrationStalled
        expr: |
          max by (job) (shardq_cluster_ring_changing) == 1
          and sum by (job) (rate(shardq_migrated_bytes_total[5m])) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A ring change is under way, and nothing is being copied."

      - alert: ShardqFrequentTakeovers
        expr: changes(shardq_takeovers_total[30m]) >= 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps taking partitions over."

      - alert: ShardqSkewed
        expr: max by (job) (shardq_cluster_skew_ratio{of="shards"}) > 1.3
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "One broker has {{ $value }} times its share of the shards."

      - alert: ShardqRequestsSkewed
        expr: |
          max by (job) (shardq_cluster_skew_ratio{of="requests"}) > 2
          and max by (job) (rate(shardq_broker_requests_total[5m])) > 100
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "One broker gets {{ $value }} times its share of the requests."

      # An old snapshot is no fault while it is the latest, so this compares epochs and not ages.
      - alert: ShardqRingStale
        expr: shardq_ring_epoch < on (job) group_left max by (job) (shardq_ring_epoch)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is still on epoch {{ $value }} of the ring."

      - alert: ShardqStoreFilling
        expr: |
          predict_linear(shardq_store_available_bytes[1h], 4 * 3600) < 0
          or shardq_store_available_bytes < shardq_store_used_bytes / 9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The store of {{ $labels.instance }} is nearly full, or will be within four hours."

      - alert: ShardqStoreFull
        expr: shardq_store_full == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The store of {{ $labels.instance }} is full, and enqueues are refused."

      - alert: ShardqStoreDamaged
        expr: increase(shardq_store_damaged_blocks_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A scrub found damage in the store of {{ $labels.instance }}."

      - alert: ShardqSlowDisk
        expr: histogram_quantile(0.99, rate(shardq_fsync_duration_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One commit in a hundred on {{ $labels.instance }} takes over half a second."

      - alert: ShardqDiskHung
        expr: shardq_disk_hung == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.instance }} neither finishes its work nor fails it."

      - alert: ShardqStoreCondemned
        expr: shardq_store_condemned == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The store of {{ $labels.instance }} is damaged, and cannot be replaced yet."

      - alert: ShardqClockOff
        expr: max by (job, member) (shardq_cluster_member_clock_skew_seconds) > 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The clock of node {{ $labels.member }} is {{ $value }} s from the others'."

      - alert: ShardqCertificateExpiring
        expr: shardq_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A certificate in --{{ $labels.file }} of {{ $labels.instance }} has under 14 days left."

      - alert: ShardqMemoryShort
        expr: shardq_memory_used_bytes{use=~"indexes|tables"} / shardq_memory_limit_bytes > 0.7
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.use }} of {{ $labels.instance }} are near their share of --max-memory."

      - alert: ShardqRefusing
        expr: |
          sum without (status) (rate(shardq_refusals_total{status=~"unavailable|full|damaged"}[5m]))
          / sum without (op) (rate(shardq_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} turns away over 5% of its requests."

      # A full disk holds every queue back, and ShardqStoreFull says so once. A queue that is read-only
      # has no consumers, so this rule and the next few leave out what only consumers could mend.
      - alert: ShardqQueueHeld
        expr: |
          max by (job, queue, limit)
            (max_over_time(shardq_queue_held{limit!~"disk_full|rate|tenant_rate|tenant_leases|indexing"}[2m]))
          unless on (job, queue, limit) (
            max_over_time(shardq_queue_held{limit=~"max_bytes|max_deliveries|dead_letter_.*"}[2m])
            and on (job, queue) shardq_queue_read_only
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Queue {{ $labels.queue }} is held back by {{ $labels.limit }}."

      - alert: ShardqQueueThrottled
        expr: |
          max by (job, queue, limit)
            (max_over_time(shardq_queue_held{limit=~"rate|tenant_rate|tenant_leases|indexing"}[2m]))
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Queue {{ $labels.queue }} has been at its {{ $labels.limit }} for half an hour."

      - alert: ShardqQueueFilling
        expr: |
          max by (job, queue) (shardq_queue_stored_bytes / shardq_queue_max_bytes) > 0.9
          unless on (job, queue) shardq_queue_read_only
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Queue {{ $labels.queue }} has used over 90% of its --max-bytes."

      - alert: ShardqQueueBehind
        expr: |
          max by (job, queue, group) (shardq_queue_oldest_message_age_seconds) > 3600
          unless on (job, queue) shardq_queue_read_only
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} of queue {{ $labels.queue }} is over an hour behind."

      - alert: ShardqKeysStuck
        expr: |
          sum by (job, queue, group) (shardq_queue_stuck_keys) > 0
          unless on (job, queue) shardq_queue_read_only
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} keys of queue {{ $labels.queue }} wait for an operator."

      - alert: ShardqDeadLetters
        expr: sum by (job, queue, group) (increase(shardq_queue_dead_lettered_messages_total[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: "Messages of queue {{ $labels.queue }} went to its dead-letter queue."

      # A copy's lag includes its mirror's silence, so this fires for a mirror that has died too.
      - alert: ShardqMirrorLagging
        expr: max by (job, queue, role) (shardq_mirror_lag_seconds) > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The copy of queue {{ $labels.queue }} is {{ $value | humanizeDuration }} behind, as the {{ $labels.role }} sees it."

      - alert: ShardqMirrorNearBreaking
        expr: max by (job, queue) (shardq_mirror_kept_bytes / shardq_mirror_keep_bytes) > 0.5
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A mirror of queue {{ $labels.queue }} has used over half of its --keep."

      - alert: ShardqMirrorBroken
        expr: max by (job, queue, role) (shardq_mirror_state{state="broken"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A mirror of queue {{ $labels.queue }} is broken, and its copy follows no more."

      - alert: ShardqMirrorSourceDeleted
        expr: max by (job, queue) (shardq_mirror_state{state="source_deleted"})
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Queue {{ $labels.queue }} has been deleted at its source, and its copy is kept."

      - alert: ShardqMirrorSwitchStalled
        expr: max by (job, queue) (shardq_mirror_state{state="switching"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The switch to the copy of queue {{ $labels.queue }} has not ended."
