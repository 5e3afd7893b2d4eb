/* shardq mirror: drives backup/mirror/ with a client of each site, until it is interrupted. */
#include "backup/mirror/mirror.h"

#include "base/memory.h"
#include "cli/commands/commands.h"
#include "cli/framework/connection.h"
#include "cli/framework/interrupt.h"
#include "cli/framework/options.h"
#include "cli/framework/output.h"
#include "client/blocking/client.h"

#include <limits.h>
#include <malloc.h>

#define AT_THE_TARGET "at the target: "

enum {
    KEPT_FREE_BYTES = 32 << 20,
    REOPEN_AFTER_MS = 500,
    QUIET_REOPENINGS = 3,
    SITES = 2,   /* the first clients are the source's and the target's */
    READERS = 4, /* the rest are further ones of the source */
    CLIENTS = SITES + READERS,
};

/* Advice about the target must name the target's options. The caller frees it. */
static char *with_own_options(const char *sentence)
{
    return strncmp(sentence, AT_THE_TARGET, strlen(AT_THE_TARGET)) == 0
               ? connection_target_advice(sentence)
               : memory_copy(sentence, strlen(sentence) + 1);
}

static void report_event(void *context, const char *queue, const char *event_text)
{
    const struct invocation *call = context;
    char *sentence = with_own_options(event_text);
    if (option_switch(call, "json")) {
        json_t *event = json_object();
        json_object_set_new(event, "queue", queue ? json_string(queue) : json_null());
        json_object_set_new(event, "event", json_printable(slice_of_text(sentence)));
        print_json(event);
        (void)fflush(stdout);
    } else {
        report("%s%s%s", queue ? queue : "", queue ? ": " : "", sentence);
    }
    free(sentence);
}

static void report_source_away(void *context, const char *problem)
{
    report_event(context, NULL, phrase("at the source: %s. Still trying", problem).text);
}

static void report_target_away(void *context, const char *problem)
{
    report_event(context, NULL, phrase(AT_THE_TARGET "%s. Still trying", problem).text);
}

/* Waits for either site, for an interrupt, or until that time. */
static void wait_for_sites(shardq_client *const sites[CLIENTS], struct buffer *polled,
                           uint64_t deadline_ms)
{
    struct pollfd wake = {.fd = sites[0]->wake_fd, .events = POLLIN};
    polled->size = 0;
    buffer_append(polled, &wake, sizeof(wake));
    for (size_t i = 0; i < CLIENTS; i++)
        deadline_ms =
            sockets_watch(&sites[i]->sockets, polled, MIN(deadline_ms, sites[i]->deadline_ms));
    uint64_t now_ms = sockets_now_ms();
    poll((struct pollfd *)polled->data, polled->size / sizeof(wake),
         (int)MIN(MAX(deadline_ms, now_ms) - now_ms, INT_MAX));
}

static shardq_client *open_site(const struct invocation *call, bool is_target)
{
    return is_target ? connection_open_target(call, report_target_away, (void *)call)
                     : connection_open_watched(call, report_source_away, (void *)call);
}

/* A site that refuses the mirror from the start will not come round. One that is away may.
 *
 * Each site's records name the other by its cluster's id. A node gives that only as it welcomes a
 * connection, and not while it is starting, so the client is opened anew until it has the id. */
static enum exit_status await_site(const struct invocation *call, shardq_client **site,
                                   bool is_target)
{
    const char *where = is_target ? AT_THE_TARGET : "at the source: ";
    for (unsigned nameless = 0; *site && !interrupt_count();) {
        interrupt_catch(*site);
        Wire__Empty empty = WIRE__EMPTY__INIT;
        shardq_status status =
            client_command(*site, &(Wire__Request)REQUEST_OF(PING, ping, &empty));
        if (status == SHARDQ_UNAVAILABLE || interrupt_count())
            continue;
        if (status != SHARDQ_OK) {
            char *sentence = with_own_options(phrase("%s%s", where, shardq_error(*site)).text);
            report("%s", sentence);
            free(sentence);
            return EXIT_FAILED;
        }
        if (client_session_cluster_id((*site)->session))
            return EXIT_DONE;
        if (++nameless == QUIET_REOPENINGS)
            report_event((void *)call, NULL,
                         phrase("%sthe node is still starting, or runs a shardq that is too old "
                                "for mirrors and must be upgraded. Still trying",
                                where)
                             .text);
        poll(NULL, 0, REOPEN_AFTER_MS);
        interrupt_detach();
        shardq_close(*site);
        *site = open_site(call, is_target);
    }
    return *site ? EXIT_DONE : EXIT_FAILED;
}

static enum exit_status check_sites(const struct invocation *call, shardq_client *sites[SITES])
{
    enum exit_status status = await_site(call, &sites[0], false);
    if (status == EXIT_DONE)
        status = await_site(call, &sites[1], true);
    if (status != EXIT_DONE || interrupt_count())
        return status;
    interrupt_catch(sites[0]);
    if (client_session_cluster_id(sites[0]->session) !=
        client_session_cluster_id(sites[1]->session))
        return EXIT_DONE;
    report("--server and --to are the same cluster; name the source with --server, and the other "
           "site with --to");
    return EXIT_USAGE;
}

static void mirror_until_interrupted(const struct invocation *call,
                                     shardq_client *const sites[CLIENTS])
{
    /* Feeds come and go by the megabyte, and memory fresh from the kernel costs page faults. */
    mallopt(M_MMAP_THRESHOLD, KEPT_FREE_BYTES);
    mallopt(M_TRIM_THRESHOLD, KEPT_FREE_BYTES);
    VECTOR(char *) names = {0};
    for (size_t i = 0; i < call->argument_count; i++)
        VECTOR_PUSH(&names, call->arguments[i]);
    VECTOR_EACH (name, &option_find(call, "queue")->texts)
        VECTOR_PUSH(&names, *name);
    struct client_session *readers[READERS];
    for (size_t i = 0; i < READERS; i++)
        readers[i] = sites[SITES + i]->session;
    struct mirror_client *mirror = mirror_create(&(struct mirror_config){
        .source = sites[0]->session,
        .target = sites[1]->session,
        .readers = readers,
        .reader_count = READERS,
        .names = names.items,
        .name_count = names.count,
        .keep_bytes = option_number(call, "keep"),
        .label = option_text(call, option_given(call, "name") ? "name" : "to"),
        .context = (void *)call,
        .report = report_event});
    struct buffer polled = {0};
    while (!interrupt_count()) {
        uint64_t deadline_ms = mirror_step(mirror, sockets_now_ms());
        /* These send what the step has started. An answer that they read needs another step. */
        for (size_t i = 0; i < CLIENTS; i++)
            client_turn(sites[i], false, -1);
        bool answered = false;
        for (size_t i = 0; i < CLIENTS; i++)
            while (client_session_finished(sites[i]->session))
                answered = true;
        if (!answered)
            wait_for_sites(sites, &polled, deadline_ms);
    }
    buffer_free(&polled);
    mirror_destroy(mirror);
    VECTOR_FREE(&names);
}

static bool check_name(const char *origin, const char *name)
{
    return option_check(&(struct option_spec){.kind = OPTION_NAME}, origin, name, &(uint64_t){0});
}

static enum exit_status run_mirror(const struct invocation *call)
{
    if (!option_given(call, "to")) {
        report("name the site that is to have the copies with --to");
        return EXIT_USAGE;
    }
    for (size_t i = 0; i < call->argument_count; i++)
        if (!check_name("QUEUE", call->arguments[i]))
            return EXIT_USAGE;
    VECTOR_EACH (name, &option_find(call, "queue")->texts)
        if (!check_name("--queue", *name))
            return EXIT_USAGE;
    shardq_client *sites[CLIENTS] = {open_site(call, false)};
    for (size_t i = 1; i < CLIENTS && sites[i - 1]; i++)
        sites[i] = i < SITES ? open_site(call, true) : connection_open_watched(call, NULL, NULL);
    enum exit_status status = sites[CLIENTS - 1] ? check_sites(call, sites) : EXIT_USAGE;
    if (status == EXIT_DONE)
        mirror_until_interrupted(call, sites);
    interrupt_detach();
    for (size_t i = 0; i < CLIENTS; i++)
        shardq_close(sites[i]);
    return status;
}

static const struct option_spec mirror_options[] = {
    {"to", OPTION_TEXT, "HOST:PORT,...",
     .help = "nodes of the site that has the copies (required)"},
    {"to-access-key", OPTION_SECRET, "ID:SECRET",
     .help = "only as SHARDQ_TO_ACCESS_KEY, not as a flag"},
    {"to-access-key-file", OPTION_TEXT, "FILE", .help = "a file that holds that site's access key"},
    {"to-tls-ca", OPTION_TEXT, "FILE", .help = "use TLS to that site, and trust this authority"},
    {"to-tls", OPTION_SWITCH, .help = "use TLS to that site, and trust the system's authorities"},
    {"keep", OPTION_SIZE, .help = "how far a queue's copy may fall behind before its mirror breaks",
     .default_value = "10GiB", .least = 64 << 10},
    {"name", OPTION_NAME, "NAME", .help = "what the source calls this mirror (default: --to)",
     .variable = "SHARDQ_MIRROR_NAME"},
    {"queue", OPTION_LIST, "QUEUE", .help = "one more queue to copy; may be repeated",
     .variable = "SHARDQ_MIRROR_QUEUE"},
    {"config", OPTION_CONFIG, .help = "an INI file with any of these options",
     .variable = "SHARDQ_MIRROR_CONFIG"},
    {0},
};

const struct command mirror_command = {
    .name = "mirror",
    .arguments = "[QUEUE...]",
    .summary = "Keep copies of all queues, or of those named, at a second site",
    .details =
        "--server is the source. It runs until Ctrl-C, and goes on from where the copies stand\n"
        "when it is run again. The queues that dead letters go to are copied too. With access\n"
        "keys, it needs the right admin on all of these queues, at both sites.",
    .example = "shardq mirror orders --server 10.0.0.1:7470 --to 10.1.0.1:7470",
    .client = true,
    .options = mirror_options,
    .run = run_mirror,
};
