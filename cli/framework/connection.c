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

/* Neither the library nor a node knows that it is a command's second site. */
char *connection_target_advice(const char *problem)
{
    static const struct {
        const char *usual, *target;
    } options[] = {{"(--server", "(--to"},
                   {" --tls", " --to-tls"},
                   {" --access-key", " --to-access-key"},
                   {" SHARDQ_ACCESS_KEY", " SHARDQ_TO_ACCESS_KEY"}};
    struct buffer advice = {0};
    while (*problem) {
        size_t i = 0;
        while (i < COUNT_OF(options) &&
               strncmp(problem, options[i].usual, strlen(options[i].usual)) != 0)
            i++;
        if (i < COUNT_OF(options)) {
            buffer_append(&advice, options[i].target, strlen(options[i].target));
            problem += strlen(options[i].usual);
        } else {
            buffer_append(&advice, problem++, 1);
        }
    }
    buffer_append(&advice, "", 1);
    return (char *)advice.data;
}

static shardq_client *open_site(const struct invocation *call, bool is_target,
                                void (*unreachable)(void *context, const char *problem),
                                void *context)
{
    const char *prefix = is_target ? "to-" : "";
    shardq_options options = {
        .servers = option_text(call, is_target ? "to" : "server"),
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
    report("%s%s", is_target ? "for the target: " : "", shardq_error(memory_must(client)));
    shardq_close(client);
    return NULL;
}

shardq_client *connection_open_watched(const struct invocation *call,
                                       void (*unreachable)(void *context, const char *problem),
                                       void *context)
{
    return open_site(call, false, unreachable, context);
}

shardq_client *connection_open_target(const struct invocation *call,
                                      void (*unreachable)(void *context, const char *problem),
                                      void *context)
{
    return open_site(call, true, unreachable, context);
}

enum exit_status connection_outcome(const shardq_client *client, shardq_status status)
{
    if (status == SHARDQ_OK)
        return EXIT_DONE;
    bool unknown = status == SHARDQ_OUTCOME_UNKNOWN;
    report("%s%s", unknown ? "the outcome is unknown: " : "", shardq_error(client));
    return unknown ? EXIT_UNKNOWN : EXIT_FAILED;
}
