#include "journal/groups/attempts.h"

static size_t cost_of(const struct take_attempt *attempt)
{
    return sizeof(*attempt) + attempt->seqs.count * sizeof(struct chunk_run);
}

struct take_attempt *attempts_find(const struct attempts *attempts, uint64_t id)
{
    struct take_attempt *attempt;
    HASH_FIND(hh, attempts->by_id, &id, sizeof(id), attempt);
    return attempt;
}

static void forget(struct attempts *attempts, struct take_attempt *attempt)
{
    *attempts->used_bytes -= cost_of(attempt);
    HASH_DEL(attempts->by_id, attempt);
    bitmap_free(&attempt->seqs);
    free(attempt);
}

void attempts_add(struct attempts *attempts, uint64_t id, uint64_t token, const struct bitmap *seqs)
{
    struct take_attempt *attempt = attempts_find(attempts, id);
    if (!id || (attempt && attempt->token > token))
        return;
    if (attempt && attempt->token == token) {
        *attempts->used_bytes -= cost_of(attempt);
    } else {
        if (attempt)
            forget(attempts, attempt);
        attempt = NEW(struct take_attempt);
        *attempt = (struct take_attempt){.id = id, .token = token};
        HASH_ADD(hh, attempts->by_id, id, sizeof(id), attempt);
    }
    attempt->holders++;
    bitmap_unite(&attempt->seqs, seqs);
    *attempts->used_bytes += cost_of(attempt);
}

void attempts_remove(struct attempts *attempts, uint64_t id, uint64_t token)
{
    struct take_attempt *attempt = attempts_find(attempts, id);
    if (attempt && attempt->token == token && !--attempt->holders)
        forget(attempts, attempt);
}
