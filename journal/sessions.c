#include "journal/sessions.h"

#include "base/ranges.h"

#include <utlist.h>

enum {
    ANSWER_OVERHEAD_BYTES = 2 * sizeof(struct kept_answer) + 16
};

struct session_state *sessions_find(const struct sessions *sessions, uint64_t id)
{
    struct session_state *session;
    HASH_FIND(hh, sessions->by_id, &id, sizeof(id), session);
    return session;
}

void sessions_open(struct sessions *sessions, uint64_t id, uint64_t access_key, struct slice client,
                   uint64_t now_ms)
{
    struct session_state *session = NEW(struct session_state);
    session->id = id;
    session->access_key = access_key;
    session->heard_ms = now_ms;
    session->client_size = (uint8_t)lesser(client.size, sizeof(session->client));
    if (client.size)
        memcpy(session->client, client.data, session->client_size);
    HASH_ADD(hh, sessions->by_id, id, sizeof(id), session);
    DL_APPEND(sessions->quietest, session);
    *sessions->used_bytes += sizeof(*session);
    for (size_t i = 0; i < SESSION_WALKS; i++)
        if (sessions->walks[i].begun && !sessions->walks[i].next)
            sessions->walks[i].next = session;
}

void sessions_close(struct sessions *sessions, struct session_state *session)
{
    answers_settle(sessions, &session->enqueues, UINT64_MAX);
    answers_settle(sessions, &session->others, UINT64_MAX);
    for (size_t i = 0; i < SESSION_WALKS; i++)
        if (sessions->walks[i].next == session)
            sessions->walks[i].next = session->hh.next;
    HASH_DEL(sessions->by_id, session);
    DL_DELETE(sessions->quietest, session);
    *sessions->used_bytes -= sizeof(*session);
    free(session->refusal_error);
    free(session);
}

void sessions_hear(struct sessions *sessions, struct session_state *session, uint64_t now_ms)
{
    session->heard_ms = now_ms;
    DL_DELETE(sessions->quietest, session);
    DL_APPEND(sessions->quietest, session);
}

struct session_state *sessions_walk(struct sessions *sessions, enum session_walk walk)
{
    struct session_state *session =
        sessions->walks[walk].begun ? sessions->walks[walk].next : sessions->by_id;
    sessions->walks[walk].begun = true;
    sessions->walks[walk].next = session ? session->hh.next : NULL;
    return session;
}

void sessions_end_walk(struct sessions *sessions, enum session_walk walk)
{
    sessions->walks[walk].begun = false;
    sessions->walks[walk].next = NULL;
}

/* The index of the first answer at or above `number`. Most are looked for near the end. */
static size_t position_of(const struct answers *answers, uint64_t number)
{
    size_t index = answers->kept.count;
    while (index && answers->kept.items[index - 1].number >= number)
        index--;
    return index;
}

const struct kept_answer *answers_find(const struct answers *answers, uint64_t number)
{
    size_t index = position_of(answers, number);
    bool found = index < answers->kept.count && answers->kept.items[index].number == number;
    return found ? &answers->kept.items[index] : NULL;
}

static void forget(struct sessions *sessions, struct answers *answers, size_t index, size_t count)
{
    for (size_t i = index; i < index + count; i++) {
        *sessions->used_bytes -= answers->kept.items[i].size + ANSWER_OVERHEAD_BYTES;
        free(answers->kept.items[i].encoded);
    }
    VECTOR_REMOVE(&answers->kept, index, count);
}

void answers_keep(struct sessions *sessions, struct answers *answers, uint64_t number,
                  struct slice encoded, bool journalled)
{
    if (number <= answers->settled)
        return;
    struct kept_answer answer = {number, memory_copy(encoded.data, encoded.size),
                                 (uint32_t)encoded.size, journalled};
    size_t index = position_of(answers, number);
    if (index < answers->kept.count && answers->kept.items[index].number == number)
        forget(sessions, answers, index, 1);
    VECTOR_INSERT(&answers->kept, index, answer);
    *sessions->used_bytes += answer.size + ANSWER_OVERHEAD_BYTES;
}

void answers_settle(struct sessions *sessions, struct answers *answers, uint64_t settled)
{
    answers->settled = greater(answers->settled, settled);
    size_t count = 0;
    while (count < answers->kept.count && answers->kept.items[count].number <= settled)
        count++;
    forget(sessions, answers, 0, count);
    if (!answers->kept.count)
        VECTOR_FREE(&answers->kept);
}

uint64_t answers_highest(const struct answers *answers)
{
    return answers->kept.count ? VECTOR_LAST(&answers->kept).number : answers->settled;
}

ProtobufCBinaryData answer_encode(const Journal__Answer *answer)
{
    size_t size = journal__answer__get_packed_size(answer);
    ProtobufCBinaryData encoded = {size, memory_resize(NULL, size)};
    journal__answer__pack(answer, encoded.data);
    return encoded;
}

const Journal__Answer *answer_decode(struct arena *arena, const struct kept_answer *kept)
{
    return memory_must(
        arena_decode(arena, &journal__answer__descriptor, kept->encoded, kept->size));
}
