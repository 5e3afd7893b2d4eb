#include "backup/mirror/stream.h"

#include "backup/mirror/stream_calls.h"
#include "backup/mirror/stream_feeds.h"

enum {
    FIRST_STRETCH = 512,
    MOST_CHANGES = 8, /* feeds of them, that are on their way */

    POLL_EVERY_MS = 40,
    SWITCH_POLL_EVERY_MS = 10,
    BUSY_HEARTBEAT_MS = 250,
    CAUGHT_UP_MS = 1000,
    MOST_REFUSALS = 3,
};

/* ---- Polls and heartbeats */

static void send_heartbeat(struct stream *self)
{
    Wire__Feed feed = self->source;
    feed.mirror = &self->lag;
    self->heartbeat = stream_call_copy(self, &feed);
    self->heartbeat_at_ms = self->sites->now_ms;
    self->before_heartbeat = (struct standing){self->copy.tail, self->copy.position};
    self->told_lag = self->lag.lag_ms;
    self->heartbeat_due = false;
}

/* An idle stream has no other way to learn that its copy has gone back in time. */
static void hear_heartbeat(struct stream *self)
{
    if (!stream_hear_copy(self, self->heartbeat))
        return;
    const Wire__CopyState *heard = call_result(self->heartbeat)->answers->response->copy;
    if (heard->tail < self->before_heartbeat.tail ||
        heard->position < self->before_heartbeat.position) {
        stream_start_over(self, 0);
        return;
    }
    call_end(&self->heartbeat);
    if (!self->told_lag)
        self->problem[0] = '\0';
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
    self->sites->survey_wanted |= !stream_record_allows(self, feed);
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
        stream_add_changes(self, self->poll);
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
    Wire__Follow follow = stream_follow_of(self, WIRE__FOLLOW__STEP__POLL);
    follow.keep_bytes = self->sites->config.keep_bytes;
    follow.after_seq = self->source.tail;
    follow.wait_ms = idle ? MIRROR_HEARTBEAT_MS : 0;
    follow.handover = self->polled_handover = route->handover;
    if (self->copy.position > self->read_position)
        self->read_position = self->sent_position = self->copy.position;
    if (self->copy.has_cut && self->changes.count < MOST_CHANGES && !self->poll_is_last)
        follow.position = self->read_position;
    self->poll = stream_call_source(self, follow);
    self->poll_at_ms = self->sites->now_ms + every_ms;
}

static void step_poll(struct stream *self)
{
    const Wire__Response *response = stream_answer_of(self, self->poll, "source");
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
    self->call = stream_call_copy(self, NULL);
    self->stage = STREAM_ASKING_COPY;
}

/* Only a copy that has nothing yet may have the source cut anew. */
static void ask_source_to_begin(struct stream *self)
{
    const struct mirror_config *config = &self->sites->config;
    Wire__Follow follow = stream_follow_of(self, WIRE__FOLLOW__STEP__BEGIN);
    follow.site = client_session_cluster_id(config->target);
    follow.name = binary_of(slice_of_text(config->label));
    follow.keep_bytes = config->keep_bytes;
    follow.replaces = self->replaces;
    call_end(&self->call);
    self->call = stream_call_source(self, follow);
    self->stage = STREAM_BEGINNING;
}

/* If the source knows another copy at the site, the stream makes sure that its own is still there
 * before it has that one replaced. */
static void hear_beginning(struct stream *self)
{
    const Wire__Response *response = stream_answer_of(self, self->call, "source");
    if (!response)
        return;
    self->replaces = response->feed->in_the_way;
    call_end(&self->call);
    (self->replaces ? ask_copy : begin_flowing)(self);
}

/* The source calls a request outdated once it has heard that the copy has more. If the copy then
 * stands where it stood, time after time, its folders have been put back from a backup, and the
 * source has let go of what it lacks. Nobody else can tell that from a late request. */
static void go_on_from_copy(struct stream *self)
{
    const Wire__CopyState *copy = &self->copy;
    if (copy->tail != self->began_at.tail || copy->position != self->began_at.position)
        self->refusals = 0;
    self->began_at = (struct standing){copy->tail, copy->position};
    if (self->refusals >= MOST_REFUSALS && !copy->broken) {
        Wire__MirrorState lost = WIRE__MIRROR_STATE__INIT;
        lost.broken = WIRE__BREAK__BREAK_LOSS;
        Wire__Feed feed = WIRE__FEED__INIT;
        feed.began = copy->began;
        feed.mirror = &lost;
        self->refusals = 0;
        call_end(&self->call);
        self->call = stream_call_copy(self, &feed);
    } else {
        (copy->began || copy->broken ? begin_flowing : ask_source_to_begin)(self);
    }
}

void stream_step(struct stream *self)
{
    if (self->stage == STREAM_RESTING && sites_reached(self->sites, self->resting_until_ms))
        ask_copy(self);
    if (self->stage == STREAM_ASKING_COPY && stream_hear_copy(self, self->call))
        go_on_from_copy(self);
    if (self->stage == STREAM_BEGINNING)
        hear_beginning(self);
    /* Any of these may make the stream start over. The copy's answers come first, so that the rest
     * go by the latest. */
    static void (*const steps[])(struct stream *) = {
        stream_retire_feeds, hear_heartbeat,      step_poll,     stream_step_messages,
        stream_step_cut,     stream_step_changes, step_heartbeat};
    for (size_t i = 0; i < COUNT_OF(steps) && self->stage == STREAM_FLOWING; i++)
        steps[i](self);
}
