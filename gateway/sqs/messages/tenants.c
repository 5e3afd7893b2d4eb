#include "gateway/sqs/messages/tenants.h"

#include "proto/formats.h"

#define STORED_SLASH "\xe2\x88\x95"

static bool has_tenants(const struct sqs_job *job)
{
    return !job->settings.ordered && gateway_format(job->gateway->core) >= FORMAT_OF_TENANTS;
}

static struct slice replace(struct sqs_job *job, struct slice text, const char *old,
                            struct slice new)
{
    if (!text.size || !memmem(text.data, text.size, old, strlen(old)))
        return text;
    uint8_t *result = sqs_allocate(job, text.size * new.size);
    size_t size = 0;
    while (text.size) {
        bool found = text_begins(text, old);
        struct slice piece = found ? new : (struct slice){text.data, 1};
        memcpy(result + size, piece.data, piece.size);
        size += piece.size;
        text = text_from(text, found ? strlen(old) : 1);
    }
    return (struct slice){result, size};
}

struct slice tenants_key_of(struct sqs_job *job, struct slice group)
{
    return group.size && has_tenants(job) ? replace(job, group, "/", TEXT(STORED_SLASH)) : group;
}

/* This holds for any queue, since a dead letter or a move task may take the message anywhere. */
struct slice tenants_group_of(struct sqs_job *job, struct slice key)
{
    return replace(job, key, STORED_SLASH, TEXT("/"));
}

void tenants_make_fair(struct sqs_job *job)
{
    if (job->settings.fairness_chosen || !has_tenants(job))
        return;
    Wire__Lookup lookup = WIRE__LOOKUP__INIT;
    lookup.name = binary_of_text(job->queue);
    lookup.cached = lookup.make_fair = true;
    Wire__Request request = REQUEST_OF(LOOKUP, lookup, &lookup);
    sqs_call(job, &request);
}
