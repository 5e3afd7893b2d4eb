#include "cli/dev_cluster/plan.h"

#include "cli/framework/options.h"
#include "cli/framework/report.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    USUAL_REPLICAS = 3
};

static bool take_folder(struct dev_plan *plan)
{
    if (mkdir(plan->data, 0700) == 0 || errno == EEXIST)
        plan->lock = open(plan->data, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (plan->lock >= 0 && access(plan->data, W_OK) == 0 &&
        flock(plan->lock, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        report("%s is in use: stop what runs there, or choose another --data", plan->data);
    else
        report("cannot use %s: %s; choose another --data", plan->data, strerror(errno));
    return false;
}

/* The highest node number that has a folder. */
static size_t earlier_nodes(const struct dev_plan *plan)
{
    size_t count = DEV_MAX_NODES;
    while (count && faccessat(plan->lock, phrase("n%zu", count).text, F_OK, 0))
        count--;
    return count;
}

static bool port_is_free(unsigned port, const char *flag)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool bound = probe >= 0 &&
                 setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
                 bind(probe, (struct sockaddr *)&address, sizeof address) == 0;
    if (!bound)
        report("cannot listen on " DEV_HOST ":%u: %s; %schoose another %s", port, strerror(errno),
               errno == EADDRINUSE ? "stop the server that runs there, or " : "", flag);
    if (probe >= 0)
        close(probe);
    return bound;
}

static struct dev_member *add_member(struct dev_plan *plan, const char *name, unsigned port)
{
    struct dev_member *member = &plan->members[plan->member_count++];
    member->port = port;
    member->process.name = dev_text("%s", name);
    member->process.log = dev_text("%s/%s.log", plan->data, name);
    return member;
}

static void add_etcd(struct dev_plan *plan, unsigned port)
{
    struct dev_process *etcd = &add_member(plan, "etcd", port)->process;
    dev_process_word(etcd, "etcd");
    dev_process_word(etcd, "--name=dev");
    dev_process_word(etcd, "--auto-compaction-retention=1h");
    dev_process_flag(etcd, "--data-dir", dev_text("%s/etcd", plan->data));
    dev_process_flag(etcd, "--listen-client-urls", dev_text("http://" DEV_HOST ":%u", port));
    dev_process_flag(etcd, "--advertise-client-urls", dev_text("http://" DEV_HOST ":%u", port));
    dev_process_flag(etcd, "--listen-peer-urls", dev_text("http://" DEV_HOST ":%u", port + 1));
    dev_process_flag(etcd, "--initial-advertise-peer-urls",
                     dev_text("http://" DEV_HOST ":%u", port + 1));
    dev_process_flag(etcd, "--initial-cluster", dev_text("dev=http://" DEV_HOST ":%u", port + 1));
}

static struct dev_process *add_node(struct dev_plan *plan, const char *program, unsigned port)
{
    size_t number = plan->member_count;
    struct dev_member *member = add_member(plan, phrase("n%zu", number).text, port);
    member->zone[0] = (char)('a' + number - 1);

    struct dev_process *node = &member->process;
    dev_process_word(node, program);
    dev_process_word(node, "serve");
    dev_process_flag(node, "--data", dev_text("%s/%s", plan->data, node->name));
    dev_process_flag(node, "--node-id", dev_text("%s", node->name));
    dev_process_flag(node, "--zone", dev_text("%s", member->zone));
    dev_process_flag(node, "--listen", dev_text(DEV_HOST ":%u", port));
    dev_process_flag(node, "--advertise", dev_text(DEV_HOST ":%u", port));
    dev_process_flag(node, "--http", dev_text(DEV_HOST ":%u", port + 1));
    dev_process_flag(node, "--etcd", dev_text("http://" DEV_HOST ":%u", plan->members[0].port));
    if (plan->kafka_port)
        dev_process_flag(node, "--kafka", dev_text(DEV_HOST ":%zu", plan->kafka_port + number - 1));
    return node;
}

/* `index` counts the nodes from 0. */
static bool kafka_port_is_free(const struct dev_plan *plan, size_t index)
{
    return !plan->kafka_port || port_is_free(plan->kafka_port + index, "--kafka-port");
}

static bool add_nodes(struct dev_plan *plan, size_t count, unsigned port, bool new_cluster)
{
    char *program = realpath("/proc/self/exe", NULL);
    if (!program) {
        report("cannot find this program's own file: %s; is /proc mounted?", strerror(errno));
        return false;
    }
    for (unsigned i = 0; i < count; i++) {
        struct dev_process *node = add_node(plan, program, port + 2 * i);
        if (new_cluster && count < USUAL_REPLICAS)
            dev_process_flag(node, "--replicas", dev_text("%zu", count));
    }
    free(program);
    return true;
}

enum exit_status dev_plan_make(struct dev_plan *plan, const struct invocation *call)
{
    *plan = (struct dev_plan){.data = option_text(call, "data"), .lock = -1};
    if (!take_folder(plan))
        return EXIT_FAILED;
    size_t earlier = earlier_nodes(plan);
    size_t count = earlier && !option_given(call, "nodes") ? earlier : option_number(call, "nodes");
    if (count < earlier) {
        report("%s holds a cluster of %zu nodes: ask for at least that many, or choose another "
               "--data",
               plan->data, earlier);
        return EXIT_USAGE;
    }

    unsigned port = option_number(call, "port"), end = port + 2 * count;
    unsigned etcd_port =
        option_given(call, "etcd-port") ? option_number(call, "etcd-port") : port - 2;
    if (end - 1 > UINT16_MAX || (etcd_port + 2 > port && etcd_port < end)) {
        report("the nodes need the ports %u to %u, and etcd two others: choose another --port or "
               "--etcd-port",
               port, end - 1);
        return EXIT_USAGE;
    }
    for (unsigned each = port; each < end; each++)
        if (!port_is_free(each, "--port"))
            return EXIT_FAILED;
    if (!port_is_free(etcd_port, "--etcd-port") || !port_is_free(etcd_port + 1, "--etcd-port"))
        return EXIT_FAILED;
    plan->kafka_port = option_number(call, "kafka-port");
    for (size_t i = 0; i < count; i++)
        if (!kafka_port_is_free(plan, i))
            return EXIT_FAILED;

    add_etcd(plan, etcd_port);
    return add_nodes(plan, count, port, earlier == 0) ? EXIT_DONE : EXIT_FAILED;
}

void dev_plan_grow(struct dev_plan *plan)
{
    const struct dev_member *last = &plan->members[plan->member_count - 1];
    unsigned port = last->port + 2;
    if (plan->member_count > DEV_MAX_NODES)
        report("a dev-cluster has %d nodes at most", DEV_MAX_NODES);
    else if (port >= UINT16_MAX)
        report("no ports are left for another node; choose a lower --port");
    else if (port_is_free(port, "--port") && port_is_free(port + 1, "--port") &&
             kafka_port_is_free(plan, plan->member_count - 1))
        add_node(plan, last->process.words.items[0], port);
}

void dev_plan_free(struct dev_plan *plan)
{
    for (size_t i = 0; i < plan->member_count; i++)
        dev_process_free(&plan->members[i].process);
    if (plan->lock >= 0)
        close(plan->lock);
}
