#include "backup/mirror/stream.h"

#include "backup/mirror/relay.h"

#include <stdio.h>

enum {
    STRETCH_BYTES = 512 << 10,
    FIRST_STRETCH = 512,
    LONGEST_STRETCH = 1 << 20,
    MOST_READS = 24,        /* of one stream, which is 240 MB a second over a round trip of 50 ms */
    MOST_READS_OF_ALL = 96, /* beyond that, a stream has only one */
    MOST_CHANGES = 8,       /* feeds of them, that are on their way */

    POLL_EVERY_MS = 40,
    SWITCH_POLL_EVERY_MS = 10,
    BUSY_HEARTBEAT_MS = 250,
    CAUGHT_UP_MS = 1000,
    OUTDATED_RETRY_MS = 100,
    LONGEST_HOLD_MS = 5000,
};

/* ---- Calls */

static struct client_call *call_site(struct stream *self, const Wire__Request *request,
                                     bool borrowed)
{
    const struct mirror_config *config = &self->sites->config;
    bool at_source = request->op_case == WIRE__REQUEST__OP_FOLLOW;
    return sites_call(self->sites, at_source ? config->source : config->target,
                      (struct client_request){.request = request,
                                              .queue = at_source ? self->route->source_name
                                                                 : self->route->copy_name,
                                              .borrowed = borrowed,
                                              .pinned = true,
                                              .partition = self->partition});
}

static Wire__Follow follow_of(const struct stream *self, Wire__Follow__Step step)
{
    Wire__Follow follow = WIRE__FOLLOW__INIT;
    follow.step = step;
    follow.source_id = self->route->source_id;
    follow.copy_id = self->route->copy_id;
    return follow;
}

static struct client_call *call_source(struct stream *self, Wire__Follow follow)
{
    follow.copy = &self->copy;
    return call_site(self, &(Wire__Request)REQUEST_OF(FOLLOW, follow, &follow), false);
}

static struct client_call *call_copy(struct stream *self, Wire__Feed *feed)
{
    Wire__Apply apply = WIRE__APPLY__INIT;
    apply.copy_id = self->route->copy_id;
    apply.feed = feed;
    return call_site(self, &(Wire__Request)REQUEST_OF(APPLY, apply, &apply), false);
}

static struct relay *add_relay(struct relays *relays, size_t index, struct client_call *read)
{
    struct relay *relay = NEW(struct relay);
    relay->read = read;
    VECTOR_INSERT(relays, index, relay);
    return relay;
}

static void pass_on(struct stream *self, struct relay *relay)
{
    relay->applied = (Wire__Apply)WIRE__APPLY__INIT;
    relay->applied.copy_id = self->route->copy_id;
    relay->applied.feed = relay_feed(relay);
    relay->applied.position = self->sent_position;
    relay->request = (Wire__Request)REQUEST_OF(APPLY, apply, &relay->applied);
    relay->apply = call_site(self, &relay->request, true);
}

static void clear_relays(struct relays *relays)
{
    VECTOR_EACH (relay, relays)
        relay_free(*relay);
    VECTOR_FREE(relays);
}

void stream_clear(struct stream *self)
{
    call_end(&self->call);
    call_end(&self->poll);
    call_end(&self->heartbeat);
    self->sites->reads -= self->messages.count;
    clear_relays(&self->messages);
    clear_relays(&self->cut);
    clear_relays(&self->changes);
    self->caught_up = self->drained = false;
    self->held_since_ms = 0;
}

/* ---- Answers */

static void start_over(struct stream *self, uint64_t rest_ms)
{
    stream_clear(self);
    self->stage = STREAM_RESTING;
    self->resting_until_ms = self->sites->now_ms + rest_ms;
    sites_reached(self->sites, self->resting_until_ms);
}

/* The answer of a call that has succeeded, or else NULL. If it has failed, the stream starts over.
 * An outdated request is no news: another mirror has got ahead, or the copy has had no room for the
 * window and has taken its feeds out of order. */
static const Wire__Response *answer_of(struct stream *self, const struct client_call *call,
                                       const char *site)
{
    const struct client_result *result = call_result(call);
    if (!result || result->status == SHARDQ_OK)
        return result ? result->answers->response : NULL;
    bool outdated = result->status == SHARDQ_EXISTS || result->status == SHARDQ_NO_QUEUE;
    if (!outdated) {
        (void)snprintf(self->problem, sizeof(self->problem), "at the %s: %s", site, result->error);
        self->problem_is_hold = false;
    }
    self->window = greater(self->window / 2, 1);
    start_over(self, outdated ? OUTDATED_RETRY_MS : RETRY_MS);
    return NULL;
}

/* False unless the call has succeeded. Answers may overtake each other, and a copy never goes back.
 */
static bool hear_copy(struct stream *self, const struct client_call *call)
{
    const Wire__Response *response = answer_of(self, call, "target");
    if (!response)
        return false;
    const Wire__CopyState *heard = response->copy;
    Wire__CopyState *copy = &self->copy;
    copy->began = greater(copy->began, heard->began);
    copy->tail = greater(copy->tail, heard->tail);
    copy->position = greater(copy->position, heard->position);
    copy->has_cut |= heard->has_cut;
    copy->whole |= heard->whole;
    copy->ended |= heard->ended;
    copy->broken = heard->broken ? heard->broken : copy->broken;
    if (heard->birth_seq > copy->birth_seq) {
        copy->birth_seq = heard->birth_seq;
        copy->birth = heard->birth;
    }
    self->cursor.group_parts =
        (uint32_t)greater(self->cursor.group_parts, heard->cursor->group_parts);
    self->cursor.dedup_seq = greater(self->cursor.dedup_seq, heard->cursor->dedup_seq);
    return true;
}

/* Frees the relays at the front that the copy has answered, and gives their count. */
static size_t retire(struct stream *self, struct relays *relays)
{
    size_t count = 0;
    for (; relays->count && hear_copy(self, relays->items[0]->apply); count++) {
        relay_free(relays->items[0]);
        VECTOR_REMOVE(relays, 0, 1);
        self->sites->reads -= relays == &self->messages;
        if (!self->problem_is_hold || relays == &self->changes)
            self->problem[0] = '\0';
    }
    return count;
}

static void take_answers(struct stream *self)
{
    size_t stored = retire(self, &self->messages);
    self->window = lesser(self->window + stored, MOST_READS);
    retire(self, &self->cut);
    retire(self, &self->changes);
    if (!hear_copy(self, self->heartbeat))
        return;
    call_end(&self->heartbeat);
    if (!self->told_lag)
        self->problem[0] = '\0';
}

/* Whether the copy's record has all the groups that the feed may name. */
static bool record_allows(const struct stream *self, const Wire__Feed *feed)
{
    return feed->queue_version <= self->route->synced_version;
}

/* ---- Messages */

static void add_stretch(struct stream *self, size_t index, struct range seqs)
{
    add_relay(&self->messages, index, NULL)->unread = seqs;
    self->sites->reads++;
}

static void learn_stretch(struct stream *self, const Wire__FeedMessages *part)
{
    uint64_t span = lesser(part->stored->through - part->after_seq, LONGEST_STRETCH);
    uint64_t bytes = wire__feed_messages__get_packed_size(part);
    if (bytes >= STRETCH_BYTES || span >= self->stretch)
        self->stretch = lesser(greater(span * STRETCH_BYTES / (bytes + 1), 1), LONGEST_STRETCH);
}

/* A read may bring less than it asked for, and the rest then becomes a relay of its own. Within the
 * cut it may bring more, where no message is stored. */
static void take_read(struct stream *self, size_t index, const Wire__Feed *feed)
{
    struct relay *relay = self->messages.items[index];
    struct range asked = relay->unread;
    relay->unread = (struct range){0};
    if (feed->kind_case != WIRE__FEED__KIND_MESSAGES)
        return;
    uint64_t through = feed->messages->stored->through;
    learn_stretch(self, feed->messages);
    self->read_through = greater(self->read_through, through);
    if (through < asked.last)
        add_stretch(self, index + 1, (struct range){through + 1, asked.last});
}

/* The window counts from the front, so what is left of a stretch never waits for those behind it.
 */
static void read_messages(struct stream *self)
{
    for (size_t i = 0; i < self->messages.count; i++) {
        struct relay *relay = self->messages.items[i];
        if (!relay->read && i < self->window) {
            Wire__Follow follow = follow_of(self, WIRE__FOLLOW__STEP__MESSAGES);
            follow.after_seq = relay->unread.first - 1;
            follow.last_seq = relay->unread.last;
            relay->read = call_source(self, follow);
        }
        const Wire__Response *response =
            relay->unread.first ? answer_of(self, relay->read, "source") : NULL;
        if (response)
            take_read(self, i, response->feed);
    }
}

static void plan_stretches(struct stream *self)
{
    uint64_t last = self->copy.has_cut ? self->source.tail : self->source.cut_seq;
    while (self->read_through < last && self->messages.count < self->window &&
           (!self->messages.count || self->sites->reads < MOST_READS_OF_ALL)) {
        uint64_t first = self->read_through + 1;
        self->read_through = lesser(self->read_through + self->stretch, last);
        add_stretch(self, self->messages.count, (struct range){first, self->read_through});
    }
}

static void step_messages(struct stream *self)
{
    /* Another mirror may have got ahead. */
    self->read_through = greater(self->read_through, self->copy.tail);
    self->sent_through = greater(self->sent_through, self->copy.tail);
    plan_stretches(self);
    read_messages(self);
    for (size_t i = 0; i < self->messages.count && !self->messages.items[i]->unread.first; i++) {
        struct relay *relay = self->messages.items[i];
        const Wire__Feed *feed = relay_feed(relay);
        if (!relay->apply)
            pass_on(self, relay);
        if (feed->kind_case == WIRE__FEED__KIND_MESSAGES)
            self->sent_through = greater(self->sent_through, feed->messages->stored->through);
    }
}

/* ---- The rest of the cut, a part at a time */

static void step_cut(struct stream *self)
{
    if (!self->cut.count && !self->copy.has_cut && self->source.began &&
        self->copy.tail >= self->source.cut_seq)
        add_relay(&self->cut, 0, call_source(self, follow_of(self, WIRE__FOLLOW__STEP__CUT)));
    struct relay *relay = self->cut.count ? self->cut.items[0] : NULL;
    const Wire__Response *response =
        relay && !relay->apply ? answer_of(self, relay->read, "source") : NULL;
    if (response && record_allows(self, response->feed))
        pass_on(self, relay);
}

/* ---- Changes */

/* A dead letter leaves one copy only once the other has it. After a while the changes are read
 * anew, since the queue that they wait for may have been deleted. */
static bool arrivals_allow(struct stream *self, const Wire__FeedChanges *changes)
{
    for (size_t i = 0; i < changes->n_arrivals; i++) {
        const Wire__Arrival *arrival = changes->arrivals[i];
        if (self->sites->has_arrived(self->sites, arrival, self->copy.whole))
            continue;
        if (!self->held_since_ms)
            self->held_since_ms = self->sites->now_ms;
        if (sites_reached(self->sites, self->held_since_ms + LONGEST_HOLD_MS)) {
            (void)snprintf(
                self->problem, sizeof(self->problem),
                "its progress waits for the copy of %.*s, to which some of its messages have gone",
                (int)arrival->queue.len, (const char *)arrival->queue.data);
            self->problem_is_hold = true;
            start_over(self, 0);
        }
        return false;
    }
    self->held_since_ms = 0;
    return true;
}

static void step_changes(struct stream *self)
{
    for (size_t i = 0; i < self->changes.count; i++) {
        struct relay *relay = self->changes.items[i];
        const Wire__Feed *feed = relay_feed(relay);
        if (relay->apply)
            continue;
        if (feed->changes->last_seq > self->sent_through || !record_allows(self, feed) ||
            !arrivals_allow(self, feed->changes))
            return;
        pass_on(self, relay);
        self->sent_position = feed->changes->next;
    }
}

/* ---- Polls and heartbeats */

static void send_heartbeat(struct stream *self)
{
    Wire__Feed feed = self->source;
    feed.mirror = &self->lag;
    self->heartbeat = call_copy(self, &feed);
    self->heartbeat_at_ms = self->sites->now_ms;
    self->told_lag = self->lag.lag_ms;
    self->heartbeat_due = false;
}

static void step_heartbeat(struct stream *self)
{
    uint64_t pause_ms = self->lag.lag_ms || self->told_lag ? BUSY_HEARTBEAT_MS : 0;
    if (self->heartbeat_due && !self->heartbeat &&
        sites_reached(self->sites, self->heartbeat_at_ms + pause_ms))
        send_heartbeat(self);
}

static void hear_source(struct stream *self, const Wire__Feed *feed)
{
    self->source = (Wire__Feed)WIRE__FEED__INIT;
    self->source.began = feed->began;
    self->source.cut_seq = feed->cut_seq;
    self->source.tail = feed->tail;
    self->lag = (Wire__MirrorState)WIRE__MIRROR_STATE__INIT;
    self->lag.lag_ms = feed->mirror->lag_ms;
    self->lag.broken = feed->mirror->broken;
    self->heartbeat_due = true;
    self->caught_up = self->copy.whole && !self->lag.broken && self->lag.lag_ms < CAUGHT_UP_MS;
    self->drained = feed->drained && self->polled_handover;
    self->sites->survey_wanted |= !record_allows(self, feed);
}

/* Changes that say nothing are not worth a write at the copy. The next that do will follow on from
 * `sent_position` all the same. */
static void take_poll(struct stream *self, const Wire__Feed *feed)
{
    hear_source(self, feed);
    const Wire__FeedChanges *changes =
        feed->kind_case == WIRE__FEED__KIND_CHANGES ? feed->changes : NULL;
    if (changes)
        self->read_position = changes->next;
    if (changes && changes->more)
        self->poll_at_ms = 0;
    if (changes && (changes->n_changes || changes->n_arrivals ||
                    (changes->wants_answer && !self->changes.count))) {
        add_relay(&self->changes, self->changes.count, self->poll);
        self->poll = NULL;
    }
    call_end(&self->poll);
    if (self->poll_is_last) {
        stream_clear(self);
        self->stage = STREAM_OVER;
    }
}

/* It waits long only if the source has heard all that there is to tell it. */
static void start_poll(struct stream *self)
{
    const struct stream_route *route = self->route;
    uint64_t every_ms = route->handover ? SWITCH_POLL_EVERY_MS : POLL_EVERY_MS;
    self->poll_is_last = self->copy.ended || self->copy.broken;
    bool idle = self->source.began && !self->lag.lag_ms && !self->lag.broken &&
                !self->messages.count && !self->changes.count && !route->handover &&
                !self->poll_is_last;
    Wire__Follow follow = follow_of(self, WIRE__FOLLOW__STEP__POLL);
    follow.keep_bytes = self->sites->config.keep_bytes;
    follow.after_seq = self->source.tail;
    follow.wait_ms = idle ? MIRROR_HEARTBEAT_MS : 0;
    follow.handover = self->polled_handover = route->handover;
    if (self->copy.position > self->read_position)
        self->read_position = self->sent_position = self->copy.position;
    if (self->copy.has_cut && self->changes.count < MOST_CHANGES && !self->poll_is_last)
        follow.position = self->read_position;
    self->poll = call_source(self, follow);
    self->poll_at_ms = self->sites->now_ms + every_ms;
}

static void step_poll(struct stream *self)
{
    const Wire__Response *response = answer_of(self, self->poll, "source");
    if (response)
        take_poll(self, response->feed);
    if (self->polled_handover != self->route->handover) {
        call_end(&self->poll);
        self->drained = false;
    }
    if (self->stage == STREAM_FLOWING && !self->poll &&
        sites_reached(self->sites, self->poll_at_ms))
        start_poll(self);
}

/* ---- Stages */

static void begin_flowing(struct stream *self)
{
    call_end(&self->call);
    self->stage = STREAM_FLOWING;
    self->read_through = self->sent_through = self->copy.tail;
    self->read_position = self->sent_position = self->copy.position;
}

static void ask_copy(struct stream *self)
{
    self->copy = (Wire__CopyState)WIRE__COPY_STATE__INIT;
    self->cursor = (Wire__ExportCursor)WIRE__EXPORT_CURSOR__INIT;
    self->copy.cursor = &self->cursor;
    self->source = (Wire__Feed)WIRE__FEED__INIT;
    self->heartbeat_due = false;
    self->stretch = self->stretch ? self->stretch : FIRST_STRETCH;
    self->window = self->window ? self->window : MOST_READS / 4;
    self->call = call_copy(self, NULL);
    self->stage = STREAM_ASKING_COPY;
}

/* Only a copy that has nothing yet may have the source cut anew. */
static void ask_source_to_begin(struct stream *self)
{
    const struct mirror_config *config = &self->sites->config;
    Wire__Follow follow = follow_of(self, WIRE__FOLLOW__STEP__BEGIN);
    follow.site = client_session_cluster_id(config->target);
    follow.name = binary_of(slice_of_text(config->label));
    follow.keep_bytes = config->keep_bytes;
    call_end(&self->call);
    self->call = call_source(self, follow);
    self->stage = STREAM_BEGINNING;
}

void stream_step(struct stream *self)
{
    if (self->stage == STREAM_RESTING && sites_reached(self->sites, self->resting_until_ms))
        ask_copy(self);
    if (self->stage == STREAM_ASKING_COPY && hear_copy(self, self->call))
        (self->copy.began || self->copy.broken ? begin_flowing : ask_source_to_begin)(self);
    if (self->stage == STREAM_BEGINNING && answer_of(self, self->call, "source"))
        begin_flowing(self);
    /* Any of these may make the stream start over. The copy's answers come first, so that the rest
     * go by the latest. */
    static void (*const steps[])(struct stream *) = {take_answers, step_poll,    step_messages,
                                                     step_cut,     step_changes, step_heartbeat};
    for (size_t i = 0; i < COUNT_OF(steps) && self->stage == STREAM_FLOWING; i++)
        steps[i](self);
}
