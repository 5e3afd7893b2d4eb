#include "tests/sim/history.h"

#include "tests/sim/copy_model.h"

#include <xxhash.h>

void history_create(struct world *world)
{
    world->history = NEW(struct history);
}

void history_destroy(struct world *world)
{
    VECTOR_EACH (each, &world->history->pasts) {
        struct past *past = *each;
        VECTOR_EACH (moment, &past->moments)
            moment_free(moment);
        VECTOR_FREE(&past->moments);
        VECTOR_FREE(&past->messages);
        free(past);
    }
    VECTOR_FREE(&world->history->pasts);
    free(world->history);
    world->history = NULL;
}

/* ---- Owners */

static void take_over(struct world *world, struct past *past, const struct partition_state *state)
{
    uint64_t kept = log_commit(state->journal.log);
    REQUIRE(world, kept >= past->journal_commit && state->commit >= past->commit,
            "partition %lx has gone back in a takeover", past->partition);
    world->counters->takeovers_of_copies += past->term && state_is_copy(state);
    past->term = ledger_term(state->ledger);
    while (VECTOR_LAST(&past->moments).entry > kept)
        moment_free(&past->moments.items[--past->moments.count]);
    past->whole_entry = past->whole_entry > kept ? 0 : past->whole_entry;
}

/* NULL if this owner is still loading, or has been replaced by one that has loaded. */
static struct past *past_of(struct world *world, const struct partition_state *state)
{
    if (!world->history || state->loading.stage != LOADED)
        return NULL;
    struct past *past = history_find(world->history, state->partition);
    if (!past) {
        past = NEW(struct past);
        past->partition = state->partition;
        if (state->queue->copy)
            past->source = state->queue->copy->source_id + (state->partition - state->queue->id);
        VECTOR_PUSH(&past->moments, (struct moment){0});
        VECTOR_PUSH(&world->history->pasts, past);
    }
    uint64_t term = ledger_term(state->ledger);
    if (term > past->term) {
        take_over(world, past, state);
        moment_add(past, state, NULL, &(struct bitmap){0});
    }
    return term == past->term ? past : NULL;
}

/* ---- Messages */

static uint64_t digest_of(const struct stored_message *message)
{
    struct message_origin origin =
        message->has_origin ? message->origin : (struct message_origin){0};
    const uint64_t numbers[] = {message->delay_ms, message->for_one_group ? message->only_group : 0,
                                origin.partition,  origin.seq,
                                origin.group,      origin.reason,
                                origin.deliveries};
    const struct slice texts[] = {message->body, message->key,      message->dedup_id,
                                  origin.queue,  origin.group_name, origin.failure};
    uint64_t digest = XXH3_64bits(numbers, sizeof(numbers));
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        digest = XXH3_64bits_withSeed(texts[i].data, texts[i].size, digest);
    return digest;
}

/* A seq_id is given out again only if a takeover has cut it off. So once it is committed, it holds
 * what the last owner to append it put there. */
void history_log_grows(struct world *world)
{
    struct history *history = world->history;
    if (!history || !history->appended.size)
        return;
    const struct partition_state *state = history->stepping;
    struct stored_message message;
    /* The entries with which a log passes over a hole are no messages. */
    struct past *past = message_parse(history->appended, &message) ? past_of(world, state) : NULL;
    history->appended.size = 0;
    if (!past)
        return;
    uint64_t seq = history->appended_seq;
    while (past->messages.count < seq)
        VECTOR_PUSH(&past->messages, (struct past_message){0});
    past->messages.items[seq - 1] =
        (struct past_message){.id = message_id_of(&message, state->partition, seq),
                              .time_ms = message.time_ms,
                              .digest = digest_of(&message),
                              .ends_batch = history->appended_ends_batch};
    if (state_is_copy(state))
        copy_model_appended(world, past, state, seq);
}

void history_appended(struct world *world, const struct log *log, struct slice entry,
                      bool ends_batch)
{
    struct history *history = world->history;
    if (!history || !history->stepping || log != history->stepping->messages)
        return;
    history->appended = entry;
    history->appended_seq = log_tail(log);
    history->appended_ends_batch = ends_batch;
}

/* ---- Progress */

/* A dead letter keeps its id, by which it is found in the queue that it has gone to. Those that
 * moved in the first format are in the cut of any copy of that queue. */
static void note_dead_letters(struct world *world, struct past *past,
                              const struct transfer *transfer)
{
    const struct past *target = history_find(world->history, transfer->target);
    struct arrival *reach = &VECTOR_LAST(&past->moments).dead_letters;
    reach->partition = target->partition;
    BITMAP_EACH (seq, &transfer->seqs) {
        struct message_id id = past->messages.items[seq - 1].id;
        for (uint64_t at = reach->seq + 1; at <= target->commit; at++) {
            struct message_id other = target->messages.items[at - 1].id;
            if (other.birth == id.birth && other.seq == id.seq) {
                reach->seq = at;
                break;
            }
        }
    }
}

void history_changed(struct world *world, const struct partition_state *state,
                     const Journal__Change *change, const struct bitmap *seqs)
{
    struct past *past = moment_follows(change) ? past_of(world, state) : NULL;
    if (past && moment_add(past, state, change, seqs) && !past->source &&
        state->env->format >= FORMAT_OF_MIRRORS && change->dead_lettered &&
        seqs == &state->transfer.seqs)
        note_dead_letters(world, past, &state->transfer);
}

/* ---- Steps */

void history_step_begins(struct world *world, const struct partition_state *state)
{
    if (world->history)
        world->history->stepping = state;
}

void history_step_ends(struct world *world)
{
    if (!world->history)
        return;
    history_log_grows(world);
    const struct partition_state *state = world->history->stepping;
    struct past *past = past_of(world, state);
    if (past) {
        past->commit = greater(past->commit, state->commit);
        past->journal_commit = greater(past->journal_commit, log_commit(state->journal.log));
    }
    if (past && state_is_copy(state))
        copy_model_stepped(world, past, state);
    world->history->stepping = NULL;
}
