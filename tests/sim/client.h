/* A host that runs the real client session. */
#pragma once

#include "client/core/session.h"
#include "proto/binary.h"
#include "tests/sim/world.h"

struct client;

/* The first member of whatever makes a call. The result lasts until `finished` returns. */
struct caller {
    void (*finished)(struct world *world, struct caller *caller,
                     const struct client_result *result);
};

struct client *client_create(struct world *world, const char *role);
void client_destroy(struct client *client);
/* Ends its process without a word to anyone, and starts another. Each open call finishes with its
 * outcome unknown. */
void client_kill(struct client *client);
/* Gives calls up after this long without progress, or with 0 after the usual time. */
void client_set_timeout(struct client *client, uint32_t timeout_ms);
/* Whether a call that ends now may be of unknown outcome: its client is being killed, or has been
 * suspended for longer than a session lasts. */
bool client_excused(const struct client *client);
void client_note_suspension(struct client *client);
/* How many attempts at `update_queue` or `pause_group` it has sent, from the first call of this on.
 */
uint64_t client_updates_sent(struct client *client);

/* For a program that makes its own calls, such as a mirror. `stepped` is called when some of those
 * have finished. The session lasts until the client is killed. */
struct client_session *client_lend(struct client *client, void (*stepped)(void *context),
                                   void *context);
/* Steps the session soon, so that it sends what has been started. */
void client_wake(struct client *client);
int client_host(const struct client *client);
uint64_t client_now_ms(const struct client *client);

/* `request` is copied. A NULL `queue` is for requests that any node answers, and ANY_PARTITION
 * leaves the choice to the session. */
#define ANY_PARTITION UINT32_MAX
void client_start(struct client *client, struct caller *caller, const Wire__Request *request,
                  const char *queue, uint32_t partition);
/* Runs the world until the call has finished. The result lasts until the next such call. */
const struct client_result *client_await(struct client *client, const Wire__Request *request,
                                         const char *queue);
const struct client_result *client_await_partition(struct client *client,
                                                   const Wire__Request *request, const char *queue,
                                                   uint32_t partition);

/* A request with one op, as REQUEST(TAKE, take, &take). */
#define REQUEST(OP, field, value)                                         \
    ((Wire__Request){PROTOBUF_C_MESSAGE_INIT(&wire__request__descriptor), \
                     .op_case = WIRE__REQUEST__OP_##OP, .field = (value)})

static inline ProtobufCBinaryData binary_of_text(const char *text)
{
    return binary_of(slice_of_text(text));
}

#define REQUIRE_OK(world, result, what)                                          \
    REQUIRE(world, (result)->status == SHARDQ_OK, "%s ends as \"%s\": %s", what, \
            shardq_status_text((result)->status), (result)->error)
