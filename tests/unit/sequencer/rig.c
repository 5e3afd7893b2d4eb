#include "tests/unit/sequencer/rig.h"

#include "base/invariant.h"
#include "broker/broker.h"
#include "broker/keys.h"
#include "proto/binary.h"

enum {
    PARTITION = 0x500,
    SHARDS = 16,
    FIRST_STORE_ID = 100,
    WIPED_STORE_ID = 200,
    RUN_MS = 5000,
    TEXT_BYTES = 128,
    PLENTY = 1 << 24,
};

static size_t index_of(unsigned broker)
{
    return (size_t)__builtin_ctz(broker);
}

static char *new_text(struct log_rig *rig)
{
    return memset(memory_must(arena_allocate(&rig->arena, TEXT_BYTES)), 0, TEXT_BYTES);
}

static void *decode(struct log_rig *rig, const ProtobufCMessageDescriptor *type, struct slice bytes)
{
    return memory_must(arena_decode(&rig->arena, type, bytes.data, bytes.size));
}

static void format(struct log_rig *rig, size_t index, uint64_t store_id)
{
    rig->stores[index] = memory_store_create();
    ck_assert(broker_format(&rig->stores[index]->txn, store_id));
}

struct log_rig *rig_create(void)
{
    struct log_rig *rig = NEW(struct log_rig);
    for (size_t i = 0; i < RIG_BROKERS; i++)
        format(rig, i, FIRST_STORE_ID + i);
    rig_change_ring(rig, A | B | C);
    return rig;
}

void rig_destroy(struct log_rig *rig)
{
    VECTOR_EACH (owner, &rig->owners) {
        ledger_destroy((*owner)->ledger);
        for (size_t i = 0; i < RIG_BROKERS; i++) {
            VECTOR_FREE(&(*owner)->channels[i].requests);
            VECTOR_FREE(&(*owner)->channels[i].replies);
        }
        free(*owner);
    }
    VECTOR_FREE(&rig->owners);
    for (size_t i = 0; i < RIG_BROKERS; i++)
        memory_store_destroy(rig->stores[i]);
    for (uint64_t epoch = 1; epoch <= rig->epoch; epoch++)
        snapshot_free(rig->rings[epoch]);
    buffer_free(&rig->record);
    arena_free(&rig->arena);
    free(rig);
}

static void step(struct owner *owner)
{
    owner->env.epoch = owner->rig->epoch;
    ledger_advance(owner->ledger);
    owner->wake_ms = ledger_flush(owner->ledger);
    ledger_check(owner->ledger);
}

void rig_change_ring(struct log_rig *rig, unsigned brokers)
{
    INVARIANT(rig->epoch < RIG_EPOCHS);
    struct snapshot_member members[RIG_BROKERS];
    struct snapshot_plan plan = {
        .epoch = ++rig->epoch, .shards = SHARDS, .vnodes = 16, .replicas = 3, .members = members};
    for (size_t i = 0; i < RIG_BROKERS; i++)
        if (brokers >> i & 1)
            members[plan.member_count++] = (struct snapshot_member){
                .id = {(char)('a' + i)}, .store_id = FIRST_STORE_ID + i, .weight = 1};
    const char *error = NULL;
    rig->rings[rig->epoch] = snapshot_build(&plan, &error);
    ck_assert_msg(rig->rings[rig->epoch], "%s", error);
    VECTOR_EACH (owner, &rig->owners)
        step(*owner);
}

const Wire__PartitionRecord *rig_record(struct log_rig *rig)
{
    return decode(rig, &wire__partition_record__descriptor, buffer_slice(&rig->record));
}

struct memory_store *rig_store(struct log_rig *rig, unsigned broker)
{
    return rig->stores[index_of(broker)];
}

void rig_wipe(struct log_rig *rig, unsigned broker)
{
    memory_store_destroy(rig_store(rig, broker));
    format(rig, index_of(broker), WIPED_STORE_ID);
}

void rig_damage(struct log_rig *rig, unsigned broker)
{
    struct memory_item *block = &VECTOR_LAST(&rig_store(rig, broker)->items);
    block->value[block->value_size - 1] ^= 1;
}

const char *rig_held(struct log_rig *rig, unsigned broker)
{
    char *text = new_text(rig);
    size_t count = 0;
    VECTOR_EACH (item, &rig_store(rig, broker)->items) {
        struct block block;
        if (!key_is_block((struct slice){item->key, item->key_size}) ||
            !block_open((struct slice){item->value, item->value_size}, &block))
            continue;
        for (struct block_entry entry; block_next(&block, &entry);)
            if (block_entry_intact(&block, &entry))
                text[count++] = (char)entry.whole.data[ENTRY_HEADER_BYTES];
    }
    return text;
}

static void host_send(void *context, struct link *link, Wire__BrokerRequest *request,
                      const struct payloads *blocks)
{
    struct owner *owner = context;
    ck_assert_uint_eq(blocks ? blocks->count : 0, request->n_blocks);
    struct buffer bytes = {0};
    binary_encode(&bytes, &request->base);
    VECTOR_PUSH(&owner->channels[link - owner->links].requests,
                decode(owner->rig, request->base.descriptor, buffer_slice(&bytes)));
    buffer_free(&bytes);
}

static const struct placement *host_placement(void *context, uint64_t epoch)
{
    struct owner *owner = context;
    const struct snapshot *ring = owner->rig->rings[epoch];
    for (size_t i = 0; i < ring->plan.member_count; i++)
        owner->members[epoch][i] = &owner->links[ring->plan.members[i].id[0] - 'a'];
    owner->placements[epoch] = (struct placement){ring, owner->members[epoch]};
    return &owner->placements[epoch];
}

static void host_swap(void *context, uint64_t partition, struct slice record, uint64_t revision,
                      uint64_t epoch)
{
    struct owner *owner = context;
    INVARIANT(partition == PARTITION && !owner->swap.record.size);
    owner->swap.record = record;
    owner->swap.revision = revision;
    owner->swap.epoch = epoch;
}

struct owner *owner_start(struct log_rig *rig)
{
    struct owner *owner = NEW(struct owner);
    VECTOR_PUSH(&rig->owners, owner);
    owner->rig = rig;
    owner->env = (struct ledger_env){
        .context = owner,
        .send = host_send,
        .placement = host_placement,
        .swap = host_swap,
        .node_id = "owner",
        .incarnation = rig->owners.count,
        .epoch = rig->epoch,
        .round_bytes = BLOCK_HEADER_BYTES + 2 * (ENTRY_HEADER_BYTES + 1),
        .uncommitted_limit_bytes = PLENTY,
        .lag_limit_bytes = PLENTY,
        .fetch_limit_bytes = PLENTY,
        .cache.limit_bytes = PLENTY,
        .move_bytes_per_second = PLENTY,
    };
    for (size_t i = 0; i < RIG_BROKERS; i++)
        owner->links[i] = (struct link){.id = {(char)('a' + i)}, .up = true};
    owner->ledger = ledger_create(&owner->env, PARTITION, rig_record(rig), rig->revision);
    owner->log = ledger_messages(owner->ledger);
    step(owner);
    return owner;
}

struct owner *owner_open(struct log_rig *rig, unsigned brokers)
{
    struct owner *owner = owner_start(rig);
    owner_run(owner, brokers | METADATA);
    EXPECT_PHASE(owner, OPEN);
    return owner;
}

void owner_append(struct owner *owner, const char *letters)
{
    for (const char *letter = letters; *letter; letter++)
        *log_append(owner->log, 1, !letter[1]) = (uint8_t)*letter;
    step(owner);
}

void owner_deliver(struct owner *owner, unsigned broker)
{
    step(owner);
    struct rig_channel *channel = &owner->channels[index_of(broker)];
    ck_assert_uint_gt(channel->requests.count, 0);
    struct broker_job *job = NEW(struct broker_job);
    job->request = channel->requests.items[0];
    job->writes = job->request->op <= WIRE__BROKER_REQUEST__OP__DROP ||
                  job->request->op == WIRE__BROKER_REQUEST__OP__REWRITE;
    VECTOR_REMOVE(&channel->requests, 0, 1);
    broker_run(job, &rig_store(owner->rig, broker)->txn);
    struct slice bytes = {job->reply->data + FRAME_PREFIX_BYTES,
                          job->reply->size - FRAME_PREFIX_BYTES};
    const Wire__PeerFrame *frame = decode(owner->rig, &wire__peer_frame__descriptor, bytes);
    VECTOR_PUSH(&channel->replies, frame->broker_reply);
    broker_job_free(job);
}

/* Gives the owner the broker's next reply. False if nothing is on its way. */
static bool exchange(struct owner *owner, size_t index)
{
    struct rig_channel *channel = &owner->channels[index];
    if (!channel->replies.count && !channel->requests.count)
        return false;
    if (!channel->replies.count)
        owner_deliver(owner, 1U << index);
    const Wire__BrokerReply *reply = channel->replies.items[0];
    VECTOR_REMOVE(&channel->replies, 0, 1);
    ledger_replied(owner->ledger, &owner->links[index], reply, NULL);
    return true;
}

static enum metadata_outcome compare_and_swap(struct owner *owner)
{
    struct log_rig *rig = owner->rig;
    if (owner->swap.revision != rig->revision ||
        (owner->swap.epoch && owner->swap.epoch < rig->epoch))
        return METADATA_CONFLICT;
    rig->record.size = 0;
    buffer_append(&rig->record, owner->swap.record.data, owner->swap.record.size);
    rig->revision++;
    return METADATA_DONE;
}

static void answer_swap(struct owner *owner, enum metadata_outcome outcome)
{
    struct metadata_item stored = {0};
    if (outcome != METADATA_UNKNOWN) {
        stored.value = buffer_slice(&owner->rig->record);
        stored.revision = owner->rig->revision;
    }
    owner->swap.record.size = 0;
    ledger_swapped(owner->ledger, outcome, stored);
}

void owner_lose_swap(struct owner *owner, bool applied)
{
    ck_assert_uint_gt(owner->swap.record.size, 0);
    if (applied)
        ck_assert_int_eq(compare_and_swap(owner), METADATA_DONE);
    answer_swap(owner, METADATA_UNKNOWN);
}

bool owner_carry(struct owner *owner, unsigned parties)
{
    step(owner);
    for (size_t i = 0; i < RIG_BROKERS; i++)
        if (parties >> i & 1 && exchange(owner, i))
            return true;
    if (!(parties & METADATA) || !owner->swap.record.size)
        return false;
    answer_swap(owner, compare_and_swap(owner));
    return true;
}

void owner_run(struct owner *owner, unsigned parties)
{
    uint64_t *now_ms = &owner->env.now_ms;
    for (uint64_t end_ms = *now_ms + RUN_MS; *now_ms < end_ms;)
        if (!owner_carry(owner, parties))
            *now_ms = greater(*now_ms + 1, lesser(owner->wake_ms, end_ms));
}

const char *owner_read(struct owner *owner)
{
    char *text = new_text(owner->rig);
    for (uint64_t seq = 1; seq <= log_commit(owner->log); seq++) {
        struct log_entry entry;
        if (!log_read(owner->log, seq, LOG_SINGLE, &entry))
            owner_run(owner, EVERYONE);
        bool found = log_read(owner->log, seq, LOG_SINGLE, &entry);
        text[seq - 1] = (char)(found ? entry.bytes.data[0] : '?');
    }
    return text;
}
