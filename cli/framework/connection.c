#include "cli/framework/connection.h"

#include "base/memory.h"
#include "base/units.h"
#include "cli/framework/options.h"
#include "cli/framework/report.h"

#include <pthread.h>
#include <stdatomic.h>

/* The outage is reported once, however many clients and threads the process has. */
static void report_unreachable(void *context, const char *problem)
{
    static atomic_flag reported = ATOMIC_FLAG_INIT;
    const struct invocation *call = context;
    if (!atomic_flag_test_and_set(&reported))
        report("%s. Still trying, for up to %s (--timeout)", problem,
               format_duration(option_number(call, "timeout")).text);
}

/* A client gives each warning once, but every worker of a command has a client of its own. */
static void report_warning(void *context, const char *warning)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct phrase last;
    (void)context;
    pthread_mutex_lock(&lock);
    bool repeated = strcmp(last.text, warning) == 0;
    last = phrase("%s", warning);
    pthread_mutex_unlock(&lock);
    if (!repeated)
        report("warning: %s", warning);
}

shardq_client *connection_open(const struct invocation *call)
{
    return connection_open_watched(call, report_unreachable, (void *)call);
}

/* `prefix` is that of the options that secure the connection. */
static shardq_client *open_site(const struct invocation *call, const char *servers,
                                const char *prefix,
                                void (*unreachable)(void *context, const char *problem),
                                void *context)
{
    shardq_options options = {
        .servers = option_text(call, servers),
        .timeout_ms = (uint32_t)option_number(call, "timeout"),
        .access_key = option_text(call, phrase("%saccess-key", prefix).text),
        .tls = option_switch(call, phrase("%stls", prefix).text),
        .tls_ca = option_text(call, phrase("%stls-ca", prefix).text),
        .unreachable = unreachable,
        .context = context,
    };
    shardq_client *client = NULL;
    if (shardq_open(&options, &client) == SHARDQ_OK) {
        shardq_on_warning(client, report_warning, NULL);
        return client;
    }
    report("%s", shardq_error(memory_must(client)));
    shardq_close(client);
    return NULL;
}

shardq_client *connection_open_watched(const struct invocation *call,
                                       void (*unreachable)(void *context, const char *problem),
                                       void *context)
{
    return open_site(call, "server", "", unreachable, context);
}

shardq_client *connection_open_target(const struct invocation *call,
                                      void (*unreachable)(void *context, const char *problem),
                                      void *context)
{
    return open_site(call, "to", "to-", unreachable, context);
}

enum exit_status connection_outcome(const shardq_client *client, shardq_status status)
{
    if (status == SHARDQ_OK)
        return EXIT_DONE;
    bool unknown = status == SHARDQ_OUTCOME_UNKNOWN;
    report("%s%s", unknown ? "the outcome is unknown: " : "", shardq_error(client));
    return unknown ? EXIT_UNKNOWN : EXIT_FAILED;
}
