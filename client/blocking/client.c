#include "client/blocking/client.h"

#include "client/blocking/life.h"
#include "client/blocking/resolver.h"
#include "security/tls/tls.h"

#include <errno.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    DEFAULT_TIMEOUT_MS = 30 * 1000,
    INTERRUPTED_TIMEOUT_MS = 2 * 1000,
    NOTICE_MS = 1000,
    KEPT_WARNING_BYTES = 16 << 10,
};

/* ---- Results and failures */

bool result_memory_keep(struct result_memory *memory, shardq_client *client,
                        struct client_call *call)
{
    memory->client = client;
    if (buffer_try_append(&memory->calls, &call, sizeof(call)))
        return true;
    client_call_free(call);
    return false;
}

const char *result_memory_text(struct result_memory *memory, ProtobufCBinaryData binary)
{
    char *text = arena_allocate(&memory->arena, binary.len + 1);
    if (text && binary.len)
        memcpy(text, binary.data, binary.len);
    if (text)
        text[binary.len] = '\0';
    return text;
}

static void free_calls(struct result_memory *memory)
{
    CLIENT_IN_USE(memory->client);
    struct client_call **calls = (struct client_call **)memory->calls.data;
    for (size_t i = 0; i < memory->calls.size / sizeof(*calls); i++)
        client_call_free(calls[i]);
}

void result_memory_clear(struct result_memory *memory)
{
    if (memory->calls.size)
        free_calls(memory);
    memory->calls.size = memory->items.size = memory->id_runs.size = memory->reasons.size = 0;
    arena_free(&memory->arena);
}

void result_memory_free(struct result_memory *memory)
{
    result_memory_clear(memory);
    free(memory->calls.data);
    free(memory->items.data);
    free(memory->id_runs.data);
    free(memory->reasons.data);
    *memory = (struct result_memory){0};
}

shardq_status client_hand_over(shardq_client *client, struct result_memory *memory,
                               shardq_status status)
{
    result_memory_free(&client->results);
    client->results = *memory;
    return status;
}

shardq_status client_fail(shardq_client *client, shardq_status status, const char *error)
{
    if (status != SHARDQ_OK) {
        client->last.status = SHARDQ_OK;
        client_failure_note(&client->last, status, error);
    }
    return status;
}

shardq_status client_out_of_memory(shardq_client *client)
{
    return client_fail(client, SHARDQ_NO_MEMORY, "out of memory");
}

const char *shardq_error(const shardq_client *client)
{
    return client ? client->last.error : "out of memory";
}

static void warn_once(void *context, const char *queue, const char *warning)
{
    shardq_client *client = context;
    struct buffer *given = &client->warnings;
    char text[sizeof(client->last.error)];
    (void)snprintf(text, sizeof(text), "queue %s: %s", queue, warning);
    size_t size = strlen(text) + 1;
    if (client->silent || (given->size && memmem(given->data, given->size, text, size)))
        return;
    if (given->size > KEPT_WARNING_BYTES)
        given->size = 0;
    (void)buffer_try_append(given, text, size); /* without memory, it may be repeated */
    client->warned(client->warned_context, text);
}

void shardq_on_warning(shardq_client *client, shardq_warned *warned, void *context)
{
    client->warned = warned;
    client->warned_context = context;
    if (client->session)
        client_session_on_warning(client->session, warned ? warn_once : NULL, client);
}

/* ---- Opening and closing */

/* Cuts `list` into `addresses`, an array of pointers. */
static shardq_status split_servers(shardq_client *client, char *list, struct buffer *addresses)
{
    static const char separators[] = ", \t\r\n";
    char *rest;
    for (char *address = strtok_r(list, separators, &rest); address;
         address = strtok_r(NULL, separators, &rest)) {
        if (!address_parse_remote(&(struct address){0}, address)) {
            char error[sizeof(client->last.error)];
            (void)snprintf(error, sizeof(error),
                           "'%.300s' is not a server's address; write HOST:PORT, such as "
                           "" DEFAULT_SERVER " or [::1]:7470",
                           address);
            return client_fail(client, SHARDQ_INVALID, error);
        }
        if (!buffer_try_append(addresses, &address, sizeof(address)))
            return client_out_of_memory(client);
    }
    if (!addresses->size)
        return client_fail(client, SHARDQ_INVALID,
                           "no server is named; write HOST:PORT, such as " DEFAULT_SERVER);
    return SHARDQ_OK;
}

static shardq_status create_session(shardq_client *client, const struct buffer *addresses,
                                    const char *name)
{
    char own_name[LIMIT_NAME_BYTES + 1];
    life_name(own_name);
    client->named = name != NULL;
    struct client_config config = {
        .addresses = (const char *const *)addresses->data,
        .address_count = addresses->size / sizeof(char *),
        .name = name ? name : own_name,
        .timeout_ms = client->timeout_ms,
        .seed = life_seed(client),
    };
    struct client_io io = sockets_io(&client->sockets);
    client->session = client_session_create(&config, &io);
    return client->session ? SHARDQ_OK : client_out_of_memory(client);
}

static shardq_status secure(shardq_client *client, const shardq_options *given)
{
    const char *problem =
        given->access_key ? client_session_set_key(client->session, given->access_key) : NULL;
    struct tls_error error;
    if (!problem && (given->tls || given->tls_ca)) {
        client->sockets.tls = tls_create(&(struct tls_files){.ca = given->tls_ca}, &error);
        problem = client->sockets.tls ? NULL : error.text;
    }
    return problem ? client_fail(client, SHARDQ_INVALID, problem) : SHARDQ_OK;
}

shardq_status shardq_open(const shardq_options *options, shardq_client **opened)
{
    shardq_options given = options ? *options : (shardq_options){0};
    shardq_client *client = *opened = calloc(1, sizeof(*client));
    if (!client)
        return SHARDQ_NO_MEMORY;
    client->timeout_ms = given.timeout_ms ? given.timeout_ms : DEFAULT_TIMEOUT_MS;
    client->unreachable = given.unreachable;
    client->context = given.context;
    if (!life_begin(client, given.access_key || given.tls || given.tls_ca))
        return client_fail(client, SHARDQ_UNAVAILABLE, strerror(errno));

    struct buffer addresses = {0};
    char *list = strdup(given.servers ? given.servers : DEFAULT_SERVER);
    shardq_status status = list ? split_servers(client, list, &addresses) : SHARDQ_NO_MEMORY;
    if (status == SHARDQ_OK)
        status = create_session(client, &addresses, given.name);
    if (status == SHARDQ_OK)
        status = secure(client, &given);
    free(addresses.data);
    free(list);
    if (status == SHARDQ_NO_MEMORY) {
        shardq_close(client);
        *opened = NULL;
    }
    return status;
}

void shardq_close(shardq_client *client)
{
    if (!client)
        return;
    life_end(client);
    result_memory_free(&client->messages);
    result_memory_free(&client->results);
    client_session_destroy(client->session);
    sockets_free(&client->sockets);
    free(client->warnings.data);
    if (client->wake_fd >= 0)
        close(client->wake_fd);
    free(client);
}

void shardq_interrupt(shardq_client *client)
{
    int interrupted_errno = errno;
    client->interrupted = true;
    if (life_is_current(client))
        eventfd_write(client->wake_fd, 1);
    errno = interrupted_errno;
}

void shardq_resume(shardq_client *client)
{
    client->interrupted = false;
}

/* ---- Running calls */

struct client_call *client_start(shardq_client *client, const struct client_request *request)
{
    CLIENT_IN_USE(client);
    client->deadline_ms = 0;
    return client_call_start(client->session, sockets_now_ms(), request);
}

static void notice_outage(shardq_client *client)
{
    char problem[sizeof(client->last.error)];
    if (!client_session_unreachable(client->session, problem, sizeof(problem))) {
        client->notice_at_ms = 0;
        return;
    }
    uint64_t now_ms = sockets_now_ms();
    if (!client->notice_at_ms)
        client->notice_at_ms = now_ms + NOTICE_MS;
    if (now_ms >= client->notice_at_ms) {
        client->notice_at_ms = NEVER;
        client->unreachable(client->context, problem);
    }
    client->deadline_ms = MIN(client->deadline_ms, client->notice_at_ms);
}

/* A turn polls before it steps, so that a request is not sent on a connection that closed while the
 * client was idle. The poll is left out if the last one was in this same millisecond. */
bool client_turn(shardq_client *client, bool block, int fd)
{
    CLIENT_IN_USE(client);
    struct pollfd others[] = {{.fd = client->wake_fd, .events = POLLIN},
                              {.fd = fd, .events = POLLIN}};
    bool just_polled =
        block && fd < 0 && !client->deadline_ms && client->polled_at_ms == sockets_now_ms();
    if (!just_polled)
        sockets_poll(&client->sockets, client->session, block ? client->deadline_ms : 0, others, 2);
    uint64_t now_ms = sockets_now_ms();
    client->polled_at_ms = just_polled ? 0 : now_ms;
    if (others[0].revents)
        eventfd_read(client->wake_fd, &(eventfd_t){0});
    client_session_set_timeout(client->session,
                               client->interrupted ? MIN(client->timeout_ms, INTERRUPTED_TIMEOUT_MS)
                                                   : client->timeout_ms);
    client->deadline_ms = client_session_step(client->session, now_ms);
    sockets_flush(&client->sockets);
    if (client->unreachable && !client->silent)
        notice_outage(client);
    return others[1].revents != 0;
}

const struct client_result *client_finish(shardq_client *client, struct client_call *call)
{
    CLIENT_IN_USE(client);
    for (bool cut = false; !client_call_result(call); client_turn(client, true, -1)) {
        if (client->interrupted && !cut) {
            client->deadline_ms = 0;
            client_call_cut_short(call);
            cut = true;
        }
    }
    return client_call_result(call);
}

void shardq_collect(shardq_client *client)
{
    CLIENT_IN_USE(client);
    for (struct client_call *call; (call = client_session_unfinished(client->session));)
        client_finish(client, call);
}

shardq_status client_run(shardq_client *client, struct client_request request,
                         struct result_memory *memory, const struct client_result **result)
{
    CLIENT_IN_USE(client);
    request.borrowed = true;
    struct client_call *call = client_start(client, &request);
    if (!call || !result_memory_keep(memory, client, call))
        return client_out_of_memory(client);
    *result = client_finish(client, call);
    return client_fail(client, (*result)->status, (*result)->error);
}

shardq_status client_command(shardq_client *client, const Wire__Request *request)
{
    struct result_memory memory = {0};
    const struct client_result *result;
    shardq_status status =
        client_run(client, (struct client_request){.request = request}, &memory, &result);
    result_memory_free(&memory);
    return status;
}

shardq_status client_look_up(shardq_client *client, const char *name, bool create,
                             struct result_memory *memory, const Wire__Queue **queue)
{
    Wire__Lookup lookup = WIRE__LOOKUP__INIT;
    lookup.name = binary_of_text(name);
    lookup.create = create;
    Wire__Request request = REQUEST_OF(LOOKUP, lookup, &lookup);
    const struct client_result *result;
    shardq_status status =
        client_run(client, (struct client_request){.request = &request}, memory, &result);
    if (status == SHARDQ_OK)
        *queue = result->answers->response->queue;
    return status;
}

shardq_status client_count_partitions(shardq_client *client, const char *name, bool create,
                                      uint32_t *partitions)
{
    struct result_memory memory = {0};
    const Wire__Queue *queue;
    shardq_status status = client_look_up(client, name, create, &memory, &queue);
    if (status == SHARDQ_OK)
        *partitions = queue->settings->partitions;
    result_memory_free(&memory);
    return status;
}
