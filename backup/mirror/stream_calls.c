#include "backup/mirror/stream_calls.h"

#include <stdio.h>

enum {
    OUTDATED_RETRY_MS = 100,
};

/* ---- Calls */

/* The readers are for a backlog. Each has to find a new owner by itself, which would add to the lag
 * of a copy that keeps up. */
static struct client_session *session_for(struct stream *self, const Wire__Request *request)
{
    struct sites *sites = self->sites;
    const struct mirror_config *config = &sites->config;
    if (request->op_case != WIRE__REQUEST__OP_FOLLOW)
        return config->target;
    bool in_backlog = request->follow->step == WIRE__FOLLOW__STEP__MESSAGES && !self->caught_up;
    return in_backlog && config->reader_count
               ? config->readers[sites->reader_turns++ % config->reader_count]
               : config->source;
}

static struct client_call *call_site(struct stream *self, const Wire__Request *request,
                                     bool borrowed)
{
    bool at_source = request->op_case == WIRE__REQUEST__OP_FOLLOW;
    return sites_call(self->sites, session_for(self, request),
                      (struct client_request){.request = request,
                                              .queue = at_source ? self->route->source_name
                                                                 : self->route->copy_name,
                                              .borrowed = borrowed,
                                              .pinned = true,
                                              .partition = self->partition});
}

Wire__Follow stream_follow_of(const struct stream *self, Wire__Follow__Step step)
{
    Wire__Follow follow = WIRE__FOLLOW__INIT;
    follow.step = step;
    follow.source_id = self->route->source_id;
    follow.copy_id = self->route->copy_id;
    return follow;
}

struct client_call *stream_call_source(struct stream *self, Wire__Follow follow)
{
    follow.copy = &self->copy;
    return call_site(self, &(Wire__Request)REQUEST_OF(FOLLOW, follow, &follow), false);
}

struct client_call *stream_call_copy(struct stream *self, Wire__Feed *feed)
{
    Wire__Apply apply = WIRE__APPLY__INIT;
    apply.copy_id = self->route->copy_id;
    apply.feed = feed;
    return call_site(self, &(Wire__Request)REQUEST_OF(APPLY, apply, &apply), false);
}

void stream_pass_on(struct stream *self, struct relay *relay)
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

void stream_start_over(struct stream *self, uint64_t rest_ms)
{
    stream_clear(self);
    self->stage = STREAM_RESTING;
    self->resting_until_ms = self->sites->now_ms + rest_ms;
    sites_reached(self->sites, self->resting_until_ms);
}

/* An outdated request is no news: another mirror has got ahead, or the copy has had no room for the
 * window and has taken its feeds out of order. */
const Wire__Response *stream_answer_of(struct stream *self, const struct client_call *call,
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
    self->refusals += result->status == SHARDQ_EXISTS && result->queue_id == self->route->source_id;
    self->window = greater(self->window / 2, 1);
    stream_start_over(self, outdated ? OUTDATED_RETRY_MS : RETRY_MS);
    return NULL;
}

/* Answers may overtake each other, and a copy never goes back. */
bool stream_hear_copy(struct stream *self, const struct client_call *call)
{
    const Wire__Response *response = stream_answer_of(self, call, "target");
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
