/* What the runs reached. A fault or a path that stays at 0 is one that they do not test. */
#pragma once

#include <stdint.h>

// clang-format off
#define COUNTERS(X) \
    X(seeds) X(standalone_seeds) X(virtual_ms) X(events) X(frames) X(commits) X(resets) \
    X(partitions) X(freezes) X(crashes) X(power_losses) X(crashes_of_all) \
    X(commits_kept_in_crash) X(commits_lost_in_crash) X(clean_stops) X(clock_jumps) \
    X(full_disks) X(wiped_disks) X(lost_machines) X(flipped_keys) X(flipped_values) \
    X(later_disk_losses) X(stores_set_aside) X(damaged_blocks_found) X(metadata_outages) \
    X(swaps) X(swap_conflicts) X(unknown_swaps_applied) X(unknown_swaps_dropped) \
    X(unknown_swaps_applied_late) X(joins) X(drains) X(removes) X(reweights) X(reseeds) \
    X(rehashes) X(cancels) X(changes_refused) X(epochs) X(replacements) X(nodes_removed) \
    X(crashes_during_change) X(takeovers) X(rolls) X(segment_switches) X(recovery_writes) \
    X(takeovers_that_cut) X(copies) X(trims) X(sheds) X(drops) X(reads) X(confirms) X(audits) \
    X(refusals_by_seal) X(refusals_by_store_id) X(broker_failures) X(messages_enqueued) \
    X(messages_refused) X(dedup_hits) X(messages_dequeued) X(messages_leased) X(redeliveries) \
    X(acks) X(nacks) X(extends) X(stale_receipts) X(empty_answers) X(peeks) X(dead_letters) \
    X(seeds_with_wrong_clocks) X(delayed_deliveries) X(delayed_nacks) X(messages_expired) \
    X(expired_dead_letters) X(dedup_ids_reused) X(drops_after_retention) X(purges) \
    X(messages_purged) X(messages_skipped) X(seeks) X(messages_replayed) X(takes_across_seeks) \
    X(pauses) X(takes_while_paused) X(changes_repeated) X(groups_deleted) X(clients_killed) \
    X(suspensions) X(calls_outliving_sessions) X(enqueues_unknown) X(unknown_yet_stored) \
    X(takes_unknown) X(deliveries_unseen) X(messages_forfeited) \
    X(backups) X(messages_exported) X(imported_messages_taken) \
    X(messages_redriven) X(queues_deleted) X(surveys_answered) \
    X(scrapes_with_stale_epochs) X(scrapes_with_stale_terms) \
    X(hung_disks) X(stores_condemned) X(old_copies) X(old_copies_of_running_nodes) \
    X(double_disk_losses) X(partitions_recovered) X(messages_skipped_as_lost) X(upgrades_finalized) \
    X(rewrites) X(index_spills) X(runs_spilled) X(runs_merged) X(merges_ambushed) \
    X(takeovers_with_pages) X(takeovers_in_merges) X(second_acts) X(yielding_steps) \
    X(steps_put_off) X(evictions) \
    X(reasons_given) X(reasons_dropped) X(reasons_shown) X(reasons_imported) \
    X(dead_letters_counted) X(dead_letters_with_reasons) X(blocked_keys_listed) \
    X(finds) X(finds_refused) X(messages_found) X(selected_skips) X(selected_redrives) \
    X(messages_redriven_by_selector) X(group_pauses) X(deliveries_beside_pauses) \
    X(mirrored_seeds) X(mirrors_killed) X(mirror_link_faults) X(takeovers_of_copies) \
    X(messages_mirrored) X(copy_states_checked) X(copy_states_behind) X(copies_level) \
    X(mirrors_out_of_keep) X(mirrors_out_of_disk) X(copies_begun_anew) X(planned_switches) \
    X(switches_called_off) X(switches_under_faults) X(switches_given_up) X(forced_promotions) \
    X(enqueues_refused_by_switch) X(messages_after_promotion) X(messages_lost_by_force) \
    X(acks_lost_by_force) X(dead_letters_in_both_copies) X(dedup_hits_after_promotion)
// clang-format on

struct counters {
#define COUNTER_FIELD(name) uint64_t name;
    COUNTERS(COUNTER_FIELD)
#undef COUNTER_FIELD
};
