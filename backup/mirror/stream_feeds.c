#include "backup/mirror/stream_feeds.h"

#include "backup/mirror/stream_calls.h"

#include <stdio.h>

enum {
    STRETCH_BYTES = 512 << 10,
    LONGEST_STRETCH = 1 << 20,
    MOST_READS_OF_ALL = 96, /* beyond that, a stream has only one */
    LONGEST_HOLD_MS = 5000,
};

static struct relay *add_relay(struct relays *relays, size_t index, struct client_call *read)
{
    struct relay *relay = NEW(struct relay);
    relay->read = read;
    VECTOR_INSERT(relays, index, relay);
    return relay;
}

void stream_add_changes(struct stream *self, struct client_call *poll)
{
    add_relay(&self->changes, self->changes.count, poll);
}

/* Frees the relays at the front that the copy has answered, and gives their count. */
static size_t retire(struct stream *self, struct relays *relays)
{
    size_t count = 0;
    for (; relays->count && stream_hear_copy(self, relays->items[0]->apply); count++) {
        relay_free(relays->items[0]);
        VECTOR_REMOVE(relays, 0, 1);
        self->sites->reads -= relays == &self->messages;
        if (!self->problem_is_hold || relays == &self->changes)
            self->problem[0] = '\0';
    }
    return count;
}

void stream_retire_feeds(struct stream *self)
{
    size_t stored = retire(self, &self->messages);
    self->window = lesser(self->window + stored, MOST_READS);
    retire(self, &self->cut);
    retire(self, &self->changes);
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
            Wire__Follow follow = stream_follow_of(self, WIRE__FOLLOW__STEP__MESSAGES);
            follow.after_seq = relay->unread.first - 1;
            follow.last_seq = relay->unread.last;
            relay->read = stream_call_source(self, follow);
        }
        const Wire__Response *response =
            relay->unread.first ? stream_answer_of(self, relay->read, "source") : NULL;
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

void stream_step_messages(struct stream *self)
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
            stream_pass_on(self, relay);
        if (feed->kind_case == WIRE__FEED__KIND_MESSAGES)
            self->sent_through = greater(self->sent_through, feed->messages->stored->through);
    }
}

/* ---- The rest of the cut, a part at a time */

void stream_step_cut(struct stream *self)
{
    if (!self->cut.count && !self->copy.has_cut && self->source.began &&
        self->copy.tail >= self->source.cut_seq)
        add_relay(&self->cut, 0,
                  stream_call_source(self, stream_follow_of(self, WIRE__FOLLOW__STEP__CUT)));
    struct relay *relay = self->cut.count ? self->cut.items[0] : NULL;
    const Wire__Response *response =
        relay && !relay->apply ? stream_answer_of(self, relay->read, "source") : NULL;
    if (response && stream_record_allows(self, response->feed))
        stream_pass_on(self, relay);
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
            stream_start_over(self, 0);
        }
        return false;
    }
    self->held_since_ms = 0;
    return true;
}

void stream_step_changes(struct stream *self)
{
    for (size_t i = 0; i < self->changes.count; i++) {
        struct relay *relay = self->changes.items[i];
        const Wire__Feed *feed = relay_feed(relay);
        if (relay->apply)
            continue;
        if (feed->changes->last_seq > self->sent_through || !stream_record_allows(self, feed) ||
            !arrivals_allow(self, feed->changes))
            return;
        stream_pass_on(self, relay);
        self->sent_position = feed->changes->next;
    }
}
