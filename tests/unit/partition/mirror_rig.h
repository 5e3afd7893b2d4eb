/* A source and its copy, with the test as the mirror between them. */
#pragma once

#include "proto/copies.h"
#include "tests/unit/partition/rig.h"

enum {
    KEEP_BYTES = 1 << 20
};

static struct rig *source, *copy;
static Wire__Copy copy_record;
static uint64_t keep_bytes;

static inline void set_up(void)
{
    source = rig_create("source", SETTINGS(.dedup_window_ms = 3600000));
    copy = rig_create("copy", SETTINGS(.dedup_window_ms = 3600000));
    keep_bytes = KEEP_BYTES;
}

static inline void tear_down(void)
{
    rig_destroy(source);
    rig_destroy(copy);
}

/* ---- The mirror's part */

static inline Wire__Request follow_request(Wire__Follow follow)
{
    follow.source_id = source->queue.id;
    follow.copy_id = copy->queue.id;
    follow.keep_bytes = keep_bytes;
    return rig_request(source, WIRE__REQUEST__OP_FOLLOW, &follow);
}

#define FOLLOW(name, ...)                                                                        \
    rig_do(source, follow_request((Wire__Follow)WIRE(follow, .step = WIRE__FOLLOW__STEP__##name, \
                                                     __VA_ARGS__)))                              \
        ->feed

static inline Wire__Request apply_request(Wire__Feed *feed, uint64_t position)
{
    Wire__Apply asked = WIRE(apply, .copy_id = copy->queue.id, .feed = feed, .position = position);
    return rig_request(copy, WIRE__REQUEST__OP_APPLY, &asked);
}

static inline Wire__CopyState *apply(Wire__Feed *feed, uint64_t position)
{
    return rig_do(copy, apply_request(feed, position))->copy;
}

static inline Wire__CopyState *standing(void)
{
    return apply(NULL, 0);
}

static inline void make_copy(void)
{
    copy_record =
        (Wire__Copy)WIRE(copy, .source_id = source->queue.id, .source_version = UINT32_MAX);
    copy->queue.copy = &copy_record;
    copy->queue.archive = source->queue.id;
    rig_reconfigure(copy);
}

static inline void begin(void)
{
    make_copy();
    apply(FOLLOW(BEGIN, .site = 1), 0);
}

static inline Wire__Feed *read_messages(uint64_t after_seq, uint64_t last_seq)
{
    return FOLLOW(MESSAGES, .after_seq = after_seq, .last_seq = last_seq);
}

static inline Wire__Feed *poll(Wire__Follow__Handover handover)
{
    Wire__CopyState *state = standing();
    return FOLLOW(POLL, .copy = state, .position = state->position, .handover = handover);
}

static inline void copy_messages(void)
{
    for (;;) {
        Wire__CopyState *state = standing();
        const Wire__Feed *heard = FOLLOW(POLL, .copy = state);
        if (state->tail >= heard->cut_seq && !state->has_cut)
            apply(FOLLOW(CUT, .copy = state), 0);
        else if (state->tail < heard->tail)
            apply(read_messages(state->tail, heard->tail), 0);
        else
            return;
    }
}

static inline void catch_up(Wire__Follow__Handover handover)
{
    for (bool more = true; more;) {
        copy_messages();
        Wire__Feed *feed = poll(handover);
        more = !apply(feed, standing()->position)->ended &&
               (feed->changes->n_changes || feed->changes->more);
    }
    (void)FOLLOW(POLL, .copy = standing());
}

static inline void promote(void)
{
    copy_record.state = WIRE__COPY__STATE__FORCED;
    rig_reconfigure(copy);
}

static inline const Wire__MirrorState *mirror_state(void)
{
    return rig_describe(source)->mirrors[0];
}

#define GO_ON WIRE__FOLLOW__HANDOVER__GO_ON
#define STOP WIRE__FOLLOW__HANDOVER__STOP
