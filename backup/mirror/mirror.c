#include "backup/mirror/pair.h"

#include <stdio.h>

enum {
    SURVEY_EVERY_MS = 500,
    QUEUES_PER_MS = 2, /* so many queues more put the next survey off by a millisecond */
    HURRIED_SURVEY_MS = 20,
};

/* A listing of one site's queues, a page at a time. */
struct listing {
    struct client_session *site;
    bool of_copies;
    struct client_call *call;
    uint64_t began_at_ms, ended_at_ms;
    bool hurried;   /* the next is wanted soon */
    bool was_whole; /* one has reached its end */
    size_t count;
    char said[SENTENCE_BYTES];
};

struct mirror_client {
    struct sites sites; /* first, for has_arrived() */
    struct pair *pairs; /* by name */
    struct listing source, target;
    bool said_idle;
};

/* ---- Pairs */

static struct pair *find_pair(const struct mirror_client *self, struct slice name)
{
    struct pair *pair;
    HASH_FIND(hh, self->pairs, name.data, name.size, pair);
    return pair;
}

static struct pair *add_pair(struct mirror_client *self, struct slice name)
{
    struct pair *pair = find_pair(self, name);
    if (pair || !name_valid(name.data, name.size))
        return pair;
    char text[LIMIT_NAME_BYTES + 1] = "";
    memcpy(text, name.data, name.size);
    pair = pair_create(&self->sites, text);
    HASH_ADD_KEYPTR(hh, self->pairs, pair->name, name.size, pair);
    return pair;
}

static void remove_pair(struct mirror_client *self, struct pair *pair)
{
    HASH_DEL(self->pairs, pair);
    pair_destroy(pair);
}

/* A message that has left one queue must be in the other, so that is mirrored too. */
static struct pair *add_needed_pair(struct mirror_client *self, struct slice name)
{
    struct pair *pair = find_pair(self, name);
    self->sites.survey_wanted |= !pair;
    return pair ? pair : add_pair(self, name);
}

static bool has_arrived(struct sites *sites, const Wire__Arrival *arrival, bool strictly)
{
    const struct pair *pair =
        add_needed_pair((struct mirror_client *)sites, binary_slice(arrival->queue));
    return pair && pair_has_arrived(pair, arrival, strictly);
}

/* ---- Surveys */

static struct seen_queue *seen_in(const struct listing *listing, struct pair *pair)
{
    return listing->of_copies ? &pair->copy : &pair->source;
}

static void ask_for_page(struct mirror_client *self, struct listing *listing,
                         ProtobufCBinaryData after)
{
    Wire__ListQueues list = WIRE__LIST_QUEUES__INIT;
    list.after = after;
    list.prefix = binary_of(slice_of_text(listing->of_copies ? self->sites.config.prefix : ""));
    Wire__Request request = REQUEST_OF(LIST_QUEUES, list_queues, &list);
    listing->call =
        sites_call(&self->sites, listing->site, (struct client_request){.request = &request});
}

/* At the target, only copies are news: one whose source is gone must be reported. */
static void take_listed(struct mirror_client *self, struct listing *listing,
                        const Wire__Queue *queue)
{
    size_t skipped =
        listing->of_copies ? lesser(strlen(self->sites.config.prefix), queue->name.len) : 0;
    struct slice name = {queue->name.data + skipped, queue->name.len - skipped};
    struct pair *pair = find_pair(self, name);
    if (!pair && !self->sites.config.name_count && listing->of_copies == queue_is_copy(queue))
        pair = add_needed_pair(self, name);
    if (!pair)
        return;
    seen_in(listing, pair)->listed = true;
    pair_see(seen_in(listing, pair), queue, listing->began_at_ms);
    if (listing->of_copies || !queue->settings || !self->sites.config.name_count)
        return;
    /* If the key may not see this one, the operator must hear so before a message goes there. */
    struct slice dead_letter = binary_slice(queue->settings->dead_letter);
    struct pair *dead = dead_letter.size ? add_needed_pair(self, dead_letter) : NULL;
    if (dead)
        dead->named = true;
}

/* A pair that was made meanwhile may have missed its page. */
static void end_listing(struct mirror_client *self, struct listing *listing)
{
    listing->said[0] = '\0';
    listing->was_whole = true;
    for (struct pair *pair = self->pairs; pair; pair = pair->hh.next) {
        struct seen_queue *seen = seen_in(listing, pair);
        seen->known |= seen->listed || seen->expected;
        if (!seen->listed)
            pair_see(seen, NULL, listing->began_at_ms);
        self->sites.survey_wanted |= !seen->known;
    }
}

static void take_page(struct mirror_client *self, struct listing *listing)
{
    struct client_call *call = listing->call;
    const struct client_result *result = call_result(call);
    if (!result)
        return;
    listing->call = NULL;
    if (result->status == SHARDQ_OK) {
        const Wire__Queues *page = result->answers->response->queues;
        for (size_t i = 0; i < page->n_queues; i++)
            take_listed(self, listing, page->queues[i]);
        listing->count += page->n_queues;
        if (page->more && page->n_queues)
            ask_for_page(self, listing, page->queues[page->n_queues - 1]->name);
        else
            end_listing(self, listing);
    } else if (strncmp(listing->said, result->error, sizeof(listing->said) - 1) != 0) {
        char sentence[2 * SENTENCE_BYTES];
        (void)snprintf(listing->said, sizeof(listing->said), "%s", result->error);
        (void)snprintf(sentence, sizeof(sentence), "at the %s: %s",
                       listing->of_copies ? "target" : "source", listing->said);
        self->sites.config.report(self->sites.config.context, NULL, sentence);
    }
    listing->ended_at_ms = self->sites.now_ms;
    client_call_free(call);
}

static void start_listing_if_due(struct mirror_client *self, struct listing *listing)
{
    listing->hurried |= self->sites.survey_wanted;
    uint64_t pause_ms =
        (listing->hurried && !*listing->said ? HURRIED_SURVEY_MS : SURVEY_EVERY_MS) +
        listing->count / QUEUES_PER_MS;
    if (listing->call ||
        (listing->ended_at_ms && !sites_reached(&self->sites, listing->ended_at_ms + pause_ms)))
        return;
    for (struct pair *pair = self->pairs; pair; pair = pair->hh.next) {
        seen_in(listing, pair)->listed = false;
        seen_in(listing, pair)->expected = true;
    }
    listing->began_at_ms = self->sites.now_ms;
    listing->count = 0;
    listing->hurried = false;
    ask_for_page(self, listing, (ProtobufCBinaryData){0});
}

/* ---- The whole */

struct mirror_client *mirror_create(const struct mirror_config *config)
{
    struct mirror_client *self = NEW(struct mirror_client);
    self->sites = (struct sites){.config = *config, .has_arrived = has_arrived};
    self->sites.config.prefix = config->prefix ? config->prefix : "";
    self->source = (struct listing){.site = config->source};
    self->target = (struct listing){.site = config->target, .of_copies = true};
    for (size_t i = 0; i < config->name_count; i++) {
        struct pair *pair = add_pair(self, slice_of_text(config->names[i]));
        if (pair)
            pair->named = true;
    }
    return self;
}

void mirror_destroy(struct mirror_client *self)
{
    while (self->pairs)
        remove_pair(self, self->pairs);
    call_end(&self->source.call);
    call_end(&self->target.call);
    free(self);
}

static bool is_gone(const struct mirror_client *self, const struct pair *pair)
{
    return !self->sites.config.name_count && pair->source.known && pair->copy.known &&
           !pair->source.queue && !(pair->copy.queue && queue_is_copy(pair->copy.queue));
}

/* A mirror whose sites were given the wrong way round would otherwise say nothing at all. */
static void say_if_idle(struct mirror_client *self)
{
    bool idle = !self->pairs && self->source.was_whole && self->target.was_whole;
    if (idle && !self->said_idle)
        self->sites.config.report(
            self->sites.config.context, NULL,
            "the source (--server) has no queue to copy that this key may see; queues are copied "
            "to the target (--to) as they are made");
    self->said_idle = idle;
}

uint64_t mirror_step(struct mirror_client *self, uint64_t now_ms)
{
    struct sites *sites = &self->sites;
    sites->now_ms = now_ms;
    sites->wake_ms = NEVER;
    take_page(self, &self->source);
    take_page(self, &self->target);
    for (struct pair *pair = self->pairs, *next; pair; pair = next) {
        pair_step(pair);
        next = pair->hh.next;
        if (is_gone(self, pair))
            remove_pair(self, pair);
    }
    say_if_idle(self);
    start_listing_if_due(self, &self->source);
    start_listing_if_due(self, &self->target);
    sites->survey_wanted = false;
    return sites->wake_ms;
}
