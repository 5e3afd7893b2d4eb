#include "backup/mirror/pair.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    LAST_POLL_MS = 250,
};

struct pair *pair_create(struct sites *sites, const char *name)
{
    struct pair *self = NEW(struct pair);
    self->sites = sites;
    (void)snprintf(self->name, sizeof(self->name), "%s", name);
    (void)snprintf(self->copy_name, sizeof(self->copy_name), "%s%s", sites->config.prefix, name);
    self->route = (struct stream_route){.source_name = self->name, .copy_name = self->copy_name};
    return self;
}

static void end_streams(struct pair *self)
{
    VECTOR_EACH (stream, &self->streams)
        stream_clear(stream);
    VECTOR_FREE(&self->streams);
    self->draining_since_ms = self->ended_at_ms = 0;
}

void pair_destroy(struct pair *self)
{
    end_streams(self);
    call_end(&self->call);
    arena_free(&self->source.arena);
    arena_free(&self->copy.arena);
    free(self);
}

static void keep_record(struct seen_queue *seen, const Wire__Queue *queue)
{
    if (queue && seen->queue && queue->id == seen->queue->id &&
        queue->version <= seen->queue->version)
        return;
    arena_free(&seen->arena);
    seen->queue = NULL;
    if (!queue)
        return;
    Wire__Queue without_routes = *queue;
    without_routes.n_routes = 0;
    struct buffer encoded = {0};
    binary_encode(&encoded, &without_routes.base);
    seen->queue = memory_must(
        arena_decode(&seen->arena, &wire__queue__descriptor, encoded.data, encoded.size));
    buffer_free(&encoded);
}

void pair_see(struct seen_queue *seen, const Wire__Queue *queue, uint64_t since_ms)
{
    if (seen->answered_at_ms < since_ms || (queue && seen->queue && queue->id == seen->queue->id))
        keep_record(seen, queue && queue->settings ? queue : NULL);
}

__attribute__((format(printf, 2, 3))) static void say(struct pair *self, const char *format, ...)
{
    char sentence[SENTENCE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(sentence, sizeof(sentence), format, arguments);
    va_end(arguments);
    if (strcmp(sentence, self->said) == 0)
        return;
    memcpy(self->said, sentence, sizeof(sentence));
    self->sites->config.report(self->sites->config.context, self->name, sentence);
}

/* ---- Calls */

static bool may_call(struct pair *self)
{
    return !self->call && sites_reached(self->sites, self->resting_until_ms);
}

static void call_source(struct pair *self, Wire__Request request)
{
    self->purpose = request.op_case == WIRE__REQUEST__OP_LOOKUP ? PAIR_LOOKING_UP_SOURCE
                                                                : PAIR_DESCRIBING_SOURCE;
    self->call = sites_call(self->sites, self->sites->config.source,
                            (struct client_request){.request = &request, .queue = self->name});
}

static void call_target(struct pair *self, Wire__Request request)
{
    self->purpose = PAIR_WRITING_COPY;
    self->call = sites_call(self->sites, self->sites->config.target,
                            (struct client_request){.request = &request});
}

/* With no `source`, it says that the copy's source has been deleted. */
static void put_copy(struct pair *self, const Wire__Queue *source)
{
    const Wire__Queue *copy = self->copy.queue;
    Wire__Queue given = source ? *source : (Wire__Queue)WIRE__QUEUE__INIT;
    given.name = binary_of(slice_of_text(self->copy_name));
    given.id = source ? source->id : copy->copy->source_id;
    Wire__Settings settings;
    char dead_letter[sizeof(self->copy_name)];
    if (source && source->settings->dead_letter.len) {
        settings = *source->settings;
        (void)snprintf(dead_letter, sizeof(dead_letter), "%s%.*s", self->sites->config.prefix,
                       (int)settings.dead_letter.len, (const char *)settings.dead_letter.data);
        settings.dead_letter = binary_of(slice_of_text(dead_letter));
        given.settings = &settings;
    }
    Wire__PutCopy put = WIRE__PUT_COPY__INIT;
    put.source = &given;
    put.source_site = client_session_cluster_id(self->sites->config.source);
    put.id = copy ? copy->id : 0;
    put.source_deleted = !source;
    call_target(self, (Wire__Request)REQUEST_OF(PUT_COPY, put_copy, &put));
}

static void promote(struct pair *self, Wire__Copy__State state)
{
    const Wire__Queue *copy = self->copy.queue;
    Wire__Promote asked = WIRE__PROMOTE__INIT;
    asked.name = copy->name;
    asked.id = copy->id;
    asked.state = state;
    asked.attempt = copy->copy->attempt;
    call_target(self, (Wire__Request)REQUEST_OF(PROMOTE, promote, &asked));
}

static bool is_handed_over(const struct client_answer *answer)
{
    for (; answer; answer = answer->next)
        for (size_t i = 0; i < answer->response->partition->n_mirrors; i++)
            if (answer->response->partition->mirrors[i]->handed_over)
                return true;
    return false;
}

static bool is_from_this_site(const struct pair *self, const Wire__Queue *copy)
{
    return copy && queue_is_copy(copy) &&
           copy->copy->source_site == client_session_cluster_id(self->sites->config.source);
}

/* A listing leaves out what the access key may not see, so only a look-up shows a deletion. */
static void take_lookup(struct pair *self, const struct client_result *result)
{
    const Wire__Queue *found = result->answers ? result->answers->response->queue : NULL;
    keep_record(&self->source, found);
    self->source.answered_at_ms = self->sites->now_ms;
    if (is_from_this_site(self, self->copy.queue) &&
        (!found || found->id != self->copy.queue->copy->source_id))
        put_copy(self, NULL);
}

static void take_result(struct pair *self)
{
    struct client_call *call = self->call;
    const struct client_result *result = call_result(call);
    if (!result)
        return;
    self->call = NULL;
    bool missing = self->purpose == PAIR_LOOKING_UP_SOURCE && result->status == SHARDQ_NO_QUEUE;
    if (result->status != SHARDQ_OK && !missing) {
        say(self, "at the %s: %s", self->purpose == PAIR_WRITING_COPY ? "target" : "source",
            result->error);
        self->resting_until_ms = self->sites->now_ms + RETRY_MS;
    } else if (self->purpose == PAIR_WRITING_COPY) {
        keep_record(&self->copy, result->answers->response->queue);
        self->copy.answered_at_ms = self->sites->now_ms;
    } else if (self->purpose == PAIR_LOOKING_UP_SOURCE) {
        take_lookup(self, result);
    } else if (is_handed_over(result->answers)) {
        say(self, "it has been handed over to another site, and is not copied");
        self->resting_until_ms = self->sites->now_ms + RETRY_MS;
    } else if (self->source.queue && !self->copy.queue) {
        put_copy(self, self->source.queue);
    }
    client_call_free(call);
}

/* ---- A planned switch */

/* A stream's last poll tells the source that it need keep nothing more, and a promotion would end
 * the stream. Writes are refused meanwhile, so that poll is not waited for long. */
static bool has_told_source(struct pair *self)
{
    bool told = true;
    VECTOR_EACH (stream, &self->streams)
        told &= stream->poll_is_last;
    if (!self->ended_at_ms)
        self->ended_at_ms = self->sites->now_ms;
    return told || sites_reached(self->sites, self->ended_at_ms + LAST_POLL_MS);
}

/* Deliveries stop first, so that the workers can settle what they hold while producers go on.
 * Writes stop only once the copy is a moment behind, and that moment is all that they are refused
 * for. */
static void step_switch(struct pair *self, const Wire__Copy *copy)
{
    bool caught_up = true, drained = true, ended = true;
    VECTOR_EACH (stream, &self->streams) {
        caught_up &= stream->caught_up;
        drained &= stream->drained;
        ended &= stream->copy.ended;
    }
    bool switching = copy->state == WIRE__COPY__STATE__SWITCHING;
    if (copy->state != WIRE__COPY__STATE__ASKED && !switching)
        self->draining_since_ms = 0;
    else if (!self->draining_since_ms && (caught_up || switching))
        self->draining_since_ms = self->sites->now_ms;
    bool overdue = self->draining_since_ms &&
                   sites_reached(self->sites, self->draining_since_ms + copy->drain_ms);
    Wire__Follow__Handover handover = !self->draining_since_ms ? WIRE__FOLLOW__HANDOVER__GO_ON
                                      : !switching             ? WIRE__FOLLOW__HANDOVER__DRAIN
                                      : overdue                ? WIRE__FOLLOW__HANDOVER__STOP_NOW
                                                               : WIRE__FOLLOW__HANDOVER__STOP;
    if (handover != self->route.handover)
        self->sites->wake_ms = self->sites->now_ms;
    self->route.handover = handover;
    if (switching && ended && has_told_source(self) && may_call(self))
        promote(self, WIRE__COPY__STATE__PROMOTED);
    else if (handover == WIRE__FOLLOW__HANDOVER__DRAIN && caught_up && (drained || overdue) &&
             may_call(self))
        promote(self, WIRE__COPY__STATE__SWITCHING);
}

/* ---- Following */

static void say_how_it_goes(struct pair *self, const Wire__Copy *copy)
{
    bool caught_up = true;
    VECTOR_EACH (stream, &self->streams) {
        if (stream->copy.broken) {
            say(self, "the mirror is broken, because %s; delete the copy to start anew",
                break_cause(stream->copy.broken));
            return;
        }
        if (*stream->problem) {
            say(self, "%s", stream->problem);
            return;
        }
        caught_up &= stream->caught_up;
    }
    if (self->call || self->resting_until_ms > self->sites->now_ms)
        return;
    if (copy->state != WIRE__COPY__STATE__FOLLOWING)
        say(self, "switching to the copy");
    else if (caught_up)
        say(self, "the copy has caught up, and follows");
    else if (!*self->said)
        say(self, "copying");
}

static void follow(struct pair *self, const Wire__Queue *source, const Wire__Queue *copy)
{
    struct stream_route *route = &self->route;
    if (route->source_id != source->id || route->copy_id != copy->id)
        end_streams(self);
    route->source_id = source->id;
    route->copy_id = copy->id;
    route->synced_version = copy->copy->source_version;
    for (uint32_t i = (uint32_t)self->streams.count; i < source->settings->partitions; i++)
        VECTOR_PUSH(&self->streams,
                    (struct stream){.sites = self->sites, .route = route, .partition = i});
    if (source->version > route->synced_version && may_call(self))
        put_copy(self, source);
    VECTOR_EACH (stream, &self->streams)
        stream_step(stream);
    step_switch(self, copy->copy);
    say_how_it_goes(self, copy->copy);
}

/* ---- Pairs that do not follow */

static void keep_orphan(struct pair *self, const Wire__Queue *copy)
{
    Wire__Lookup lookup = WIRE__LOOKUP__INIT;
    lookup.name = binary_of(slice_of_text(self->name));
    if (!copy->copy->source_deleted && may_call(self))
        call_source(self, (Wire__Request)REQUEST_OF(LOOKUP, lookup, &lookup));
    else if (copy->copy->source_deleted && self->source.queue)
        say(self, "it has been deleted and made again at the source; the copy of the old one is "
                  "kept, and the new one is not copied until that is deleted");
    else if (copy->copy->source_deleted)
        say(self, "it has been deleted at the source; its copy is kept");
}

static void explain_other_queue(struct pair *self, const Wire__Queue *source,
                                const Wire__Queue *other)
{
    const Wire__Copy *lineage =
        source->copy && source->copy->source_id == other->id ? source->copy : NULL;
    if (other->copy && other->copy->source_id == source->id &&
        other->copy->state == WIRE__COPY__STATE__PROMOTED)
        say(self, "it has been switched to the target, and is mirrored no more");
    else if (other->copy && other->copy->source_id == source->id)
        say(self,
            "its copy has been promoted by force, and is mirrored no more; what the source has "
            "taken since is only there");
    else if (lineage && lineage->state == WIRE__COPY__STATE__PROMOTED)
        say(self, "the target still has the queue that was switched to this one; delete that to "
                  "mirror back");
    else if (lineage)
        say(self,
            "the target still has the queue that this one replaced by force, and that may have "
            "messages which this one never got; save those, and delete it to mirror back");
    else
        say(self, "the target has another queue of that name, and a mirror never overwrites one");
}

void pair_step(struct pair *self)
{
    take_result(self);
    if (!self->source.known || !self->copy.known)
        return;
    const Wire__Queue *source = self->source.queue;
    const Wire__Queue *copy = self->copy.queue;
    if (source && copy && queue_is_copy(copy) && copy->copy->source_id == source->id) {
        follow(self, source, copy);
        return;
    }
    end_streams(self);
    if (is_from_this_site(self, copy))
        keep_orphan(self, copy);
    else if (self->named && copy && !queue_is_copy(copy) && !source)
        say(self, "the target has it, and the source has no such queue that this key may see; to "
                  "copy it from the target, swap --server and --to");
    else if (self->named && copy && source && queue_is_copy(source) &&
             source->copy->source_id == copy->id)
        say(self, "the source has only a copy of the target's queue; swap --server and --to");
    else if (!source && self->named)
        say(self,
            "the source has no such queue that this key may see; it is copied once there is one");
    else if (source && queue_is_copy(source) && self->named)
        say(self, "it is itself a copy, and is not mirrored until it is promoted");
    else if (!source || queue_is_copy(source) || source->importing)
        return;
    else if (copy)
        explain_other_queue(self, source, copy);
    else if (may_call(self))
        call_source(self,
                    (Wire__Request)REQUEST_OF(DESCRIBE, describe, &(Wire__Empty)WIRE__EMPTY__INIT));
}

/* A copy that was switched to has all that its source ever had. One that was promoted by force gets
 * nothing more. */
bool pair_has_arrived(const struct pair *self, const Wire__Arrival *arrival, bool strictly)
{
    const Wire__Copy *copy = self->copy.queue ? self->copy.queue->copy : NULL;
    if (!copy || copy->source_id != arrival->queue_id)
        return false;
    if (copy->state == WIRE__COPY__STATE__PROMOTED)
        return true;
    if (self->route.copy_id != self->copy.queue->id || arrival->partition >= self->streams.count)
        return false;
    const Wire__CopyState *state = &self->streams.items[arrival->partition].copy;
    return state->tail >= arrival->seq && (strictly ? state->whole : state->has_cut);
}
