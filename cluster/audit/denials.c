#include "cluster/audit/denials.h"

#include "cluster/audit/event.h"

#include <stdio.h>
#include <uthash.h>

enum {
    SAME_CALL_MS = 1000
};

/* It is hashed as bytes, so it is zeroed before it is filled. */
struct client_name {
    char address[CLIENT_ADDRESS_BYTES];
    char key_id[LIMIT_NAME_BYTES + 1];
    uint8_t protocol;
    uint8_t denial;
};

struct denied_client {
    struct client_name name;
    UT_hash_handle hh;
    uint64_t closes_at_ms;
    uint64_t count; /* in this window */

    /* Its latest call to partitions. */
    uint64_t call_fingerprint;
    uint64_t call_partitions; /* a bit for each that has denied it */
    uint64_t call_until_ms;
};

static struct denied_client *client_of(struct denials *denials, const Wire__AuditEvent *event)
{
    struct client_name name = {.protocol = (uint8_t)event->protocol,
                               .denial = (uint8_t)event->denial};
    snprintf(name.address, sizeof(name.address), "%s", event->address);
    snprintf(name.key_id, sizeof(name.key_id), "%s", event->key_id);
    struct denied_client *client;
    HASH_FIND(hh, denials->clients, &name, sizeof(name), client);
    /* An outsider may have any number of addresses, and must not crowd out those who have keys. */
    size_t most = event->denial == WIRE__DENIAL__NO_RIGHT ? 2 * DENIED_CLIENTS : DENIED_CLIENTS;
    if (!client && HASH_COUNT(denials->clients) >= most) {
        memset(name.address, 0, sizeof(name.address));
        memset(name.key_id, 0, sizeof(name.key_id));
        HASH_FIND(hh, denials->clients, &name, sizeof(name), client);
    }
    if (!client) {
        client = NEW(struct denied_client);
        client->name = name;
        client->closes_at_ms = denials->env->now.steady_ms + DENIAL_WINDOW_MS;
        HASH_ADD(hh, denials->clients, name, sizeof(name), client);
    }
    return client;
}

static bool continues_call(struct denied_client *client, const Wire__AuditPart *part,
                           uint64_t now_ms)
{
    uint64_t fingerprint = audit_fingerprint(part);
    uint64_t bit = (uint64_t)1 << part->partition;
    bool continues = client->call_fingerprint == fingerprint && now_ms < client->call_until_ms &&
                     !(client->call_partitions & bit);
    client->call_fingerprint = fingerprint;
    client->call_partitions = continues ? client->call_partitions | bit : bit;
    client->call_until_ms = now_ms + SAME_CALL_MS;
    return continues;
}

void denials_add(struct denials *denials, const Wire__AuditPart *part)
{
    const Wire__AuditEvent *event = part->event;
    INVARIANT(event->denial && (unsigned)event->protocol < COUNTED_PROTOCOLS);
    struct denied_client *client = client_of(denials, event);
    if (part->queue_id && continues_call(client, part, denials->env->now.steady_ms))
        return;
    bool allowed = ++client->count <= DENIALS_PER_WINDOW;
    if (!allowed || strcmp(event->result, DENIAL_CHALLENGED) != 0)
        denials->env->counters.denials[event->protocol]++;
    if (allowed)
        audit_write(denials->env, event);
}

static void close_oldest_window(struct denials *denials)
{
    struct denied_client *client = denials->clients;
    INVARIANT(!client->hh.prev);
    if (client->count > DENIALS_PER_WINDOW) {
        Wire__AuditEvent event = WIRE__AUDIT_EVENT__INIT;
        event.address = client->name.address;
        event.key_id = client->name.key_id;
        event.protocol = client->name.protocol;
        event.denial = client->name.denial;
        event.left_out = client->count - DENIALS_PER_WINDOW;
        audit_write(denials->env, &event);
    }
    HASH_DEL(denials->clients, client);
    free(client);
}

void denials_step(struct denials *denials)
{
    while (denials->clients && env_due(denials->env, denials->clients->closes_at_ms))
        close_oldest_window(denials);
}

void denials_flush(struct denials *denials)
{
    while (denials->clients)
        close_oldest_window(denials);
}
