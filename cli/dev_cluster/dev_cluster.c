/* shardq dev-cluster: starts etcd and the nodes, says when they are ready, and stops them again.
 * A member that dies stays down until SIGUSR1, so that the user can watch the cluster cope. */
#include "base/timing.h"
#include "cli/commands/commands.h"
#include "cli/dev_cluster/plan.h"
#include "cli/framework/options.h"
#include "cli/framework/output.h"
#include "cli/framework/table.h"

#include <curl/curl.h>
#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    POLL_MS = 50,
    START_TIMEOUT_MS = 60000,
    STOP_TIMEOUT_MS = 15000,
};

static sigset_t awaited_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGUSR1);
    sigaddset(&signals, SIGUSR2);
    return signals;
}

static bool means_stop(int signal_number)
{
    return signal_number == SIGINT || signal_number == SIGTERM;
}

/* Waits up to POLL_MS for a signal, and returns whether it was one that asks to stop. */
static bool stop_is_asked(void)
{
    sigset_t signals = awaited_signals();
    return means_stop(sigtimedwait(&signals, NULL, &(struct timespec){0, POLL_MS * 1000000L}));
}

static bool start_those_down(struct dev_plan *plan)
{
    for (size_t i = 0; i < plan->member_count; i++) {
        struct dev_process *process = &plan->members[i].process;
        int failure = process->pid ? 0 : dev_process_start(process);
        if (failure == ENOENT && i == 0)
            report(
                "etcd is not on the PATH. On Debian or Ubuntu: sudo apt-get install etcd-server; "
                "elsewhere see https://etcd.io/docs/latest/install/. "
                "'shardq serve' runs one node without it.");
        else if (failure)
            report("cannot start %s: %s", process->name, strerror(failure));
        if (failure)
            return false;
    }
    return true;
}

/* Reaps and reports the members that have died, and returns whether there were any. */
static bool report_deaths(struct dev_plan *plan)
{
    bool any = false;
    for (size_t i = 0; i < plan->member_count; i++) {
        struct dev_process *process = &plan->members[i].process;
        int status;
        if (!dev_process_reap(process, &status))
            continue;
        any = true;
        if (WIFSIGNALED(status)) {
            report("%s is down (%s)", process->name, strsignal(WTERMSIG(status)));
        } else {
            report("%s is down (exit status %d); %s ends:", process->name, WEXITSTATUS(status),
                   process->log);
            dev_process_report_log(process);
        }
    }
    return any;
}

static bool is_ready(const struct dev_member *node)
{
    CURL *curl = memory_must(curl_easy_init());
    curl_easy_setopt(curl, CURLOPT_URL,
                     phrase("http://" DEV_HOST ":%u/readyz", node->port + 1).text);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, 1000L);
    bool ready = curl_easy_perform(curl) == CURLE_OK;
    curl_easy_cleanup(curl);
    return ready;
}

enum start {
    START_READY,
    START_FAILED,
    START_INTERRUPTED,
};

static enum start start(struct dev_plan *plan)
{
    if (!start_those_down(plan))
        return START_FAILED;
    uint64_t deadline_ms = clock_ms(CLOCK_MONOTONIC) + START_TIMEOUT_MS;
    for (size_t i = 1; i < plan->member_count; i++) {
        const struct dev_member *node = &plan->members[i];
        while (!is_ready(node)) {
            if (stop_is_asked())
                return START_INTERRUPTED;
            if (report_deaths(plan))
                return START_FAILED;
            if (clock_ms(CLOCK_MONOTONIC) > deadline_ms) {
                report("%s is not ready after %s; %s ends:", node->process.name,
                       format_duration(START_TIMEOUT_MS).text, node->process.log);
                dev_process_report_log(&node->process);
                return START_FAILED;
            }
        }
    }
    return START_READY;
}

static void print_members(const struct dev_plan *plan, bool json)
{
    struct table table = {0};
    if (!json)
        table_row(&table, "NAME\tZONE\tADDRESS\tHTTP\tPID\tLOG");
    for (size_t i = 0; i < plan->member_count; i++) {
        const struct dev_member *member = &plan->members[i];
        const struct dev_process *process = &member->process;
        struct phrase address = phrase(DEV_HOST ":%u", member->port);
        struct phrase http = phrase("http://" DEV_HOST ":%u", member->port + (i > 0));
        if (json)
            print_json(json_pack("{ss ss ss ss si so}", "name", process->name, "zone", member->zone,
                                 "address", address.text, "http", http.text, "pid", process->pid,
                                 "log", json_printable(slice_of_text(process->log))));
        else
            table_row(&table, "%s\t%s\t%s\t%s\t%d\t%s", process->name, i ? member->zone : "-",
                      address.text, http.text, process->pid, process->log);
    }
    table_print(&table);
    (void)fflush(stdout);
}

static void suggest_commands(const struct dev_plan *plan, const char *program)
{
    (void)fputs("\nReady. In another terminal:\n  export SHARDQ_SERVER=", stderr);
    for (size_t i = 1; i < plan->member_count; i++)
        (void)fprintf(stderr, "%s" DEV_HOST ":%u", i > 1 ? "," : "", plan->members[i].port);
    (void)fprintf(stderr,
                  "\n  %s enqueue jobs one two three\n"
                  "  kill -9 %d    # lose n1\n"
                  "  %s dequeue jobs --all\n"
                  "  kill -USR1 %d    # start again whatever is down\n"
                  "  kill -USR2 %d    # add a node\n"
                  "  %s status\n"
                  "The dashboard is at http://" DEV_HOST ":%u/ui/, and on every other node.\n"
                  "Ctrl-C stops the cluster and keeps its data.\n",
                  program, plan->members[1].process.pid, program, getpid(), getpid(), program,
                  plan->members[plan->member_count - 1].port + 1);
    if (plan->kafka_port)
        (void)fprintf(stderr, "Kafka's clients start at " DEV_HOST ":%u.\n", plan->kafka_port);
}

static void supervise(struct dev_plan *plan, bool json)
{
    sigset_t signals = awaited_signals();
    for (int number = 0; !means_stop(number); number = sigwaitinfo(&signals, NULL)) {
        bool died = report_deaths(plan);
        if (number == SIGUSR2)
            dev_plan_grow(plan);
        if (number == SIGUSR1 || number == SIGUSR2) {
            start_those_down(plan);
            print_members(plan, json);
        } else if (died) {
            report("to start it again: kill -USR1 %d", getpid());
        }
    }
}

/* Asks the members to stop, and waits. A second Ctrl-C, or the timeout, kills them. */
static void stop_together(struct dev_member *members, size_t count)
{
    for (size_t i = 0; i < count; i++)
        dev_process_signal(&members[i].process, SIGTERM);
    uint64_t deadline_ms = clock_ms(CLOCK_MONOTONIC) + STOP_TIMEOUT_MS;
    for (size_t i = 0; i < count; i++) {
        struct dev_process *process = &members[i].process;
        for (int status; process->pid && !dev_process_reap(process, &status);) {
            if (stop_is_asked())
                deadline_ms = 0;
            if (clock_ms(CLOCK_MONOTONIC) > deadline_ms)
                dev_process_signal(process, SIGKILL);
        }
    }
}

static enum exit_status run_plan(struct dev_plan *plan, const struct invocation *call)
{
    sigset_t signals = awaited_signals();
    sigprocmask(SIG_BLOCK, &signals, NULL);
    (void)signal(SIGCHLD, SIG_DFL); /* if it were ignored, a child's exit would go unnoticed */

    enum start outcome = start(plan);
    if (outcome == START_READY) {
        print_members(plan, option_switch(call, "json"));
        suggest_commands(plan, call->command_line[0]);
        supervise(plan, option_switch(call, "json"));
        report("stopping; the data stays in %s", plan->data);
    }
    /* The nodes need etcd to stop cleanly. */
    stop_together(plan->members + 1, plan->member_count - 1);
    stop_together(plan->members, 1);
    return outcome == START_FAILED ? EXIT_FAILED : EXIT_DONE;
}

static enum exit_status run_dev_cluster(const struct invocation *call)
{
    struct dev_plan plan;
    enum exit_status status = dev_plan_make(&plan, call);
    if (status == EXIT_DONE)
        status = run_plan(&plan, call);
    dev_plan_free(&plan);
    return status;
}

static const struct option_spec options[] = {
    {"nodes", OPTION_NUMBER, .help = "how many nodes, each in a zone of its own",
     .default_value = "3", .least = 1, .most = DEV_MAX_NODES},
    {"data", OPTION_TEXT, .value_name = "DIR", .help = "the folder for all data and logs",
     .default_value = "./shardq-cluster"},
    {"port", OPTION_NUMBER, .value_name = "PORT",
     .help = "the first node's port; each node takes two, the second for HTTP",
     .default_value = "7470", .least = 3, .most = UINT16_MAX},
    {"etcd-port", OPTION_NUMBER, .value_name = "PORT",
     .help = "the first of etcd's two ports; without it, those just below --port", .least = 1,
     .most = UINT16_MAX - 1},
    {"kafka-port", OPTION_NUMBER, .value_name = "PORT",
     .help = "serve Kafka's clients, on this port and those after it", .least = 1,
     .most = UINT16_MAX - DEV_MAX_NODES},
    {0},
};

const struct command dev_cluster_command = {
    .name = "dev-cluster",
    .summary = "Run etcd and several nodes on this machine, until Ctrl-C",
    .details = "Run again on the same folder, it starts the same cluster, or a larger one.\n"
               "A node that is killed stays down until this command gets SIGUSR1.\n"
               "SIGUSR2 does that too, and adds a node.\n"
               "The nodes take further settings from the environment, such as SHARDQ_MAX_MEMORY.",
    .example = "shardq dev-cluster --nodes 5 --data /tmp/cluster",
    .options = options,
    .run = run_dev_cluster,
};
