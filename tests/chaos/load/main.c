/* Plays a role until SIGTERM, which it obeys only between turns, so that its history is whole. */
#include "base/random.h"
#include "tests/chaos/load/load.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Every fault heals well within this, so no patient call has a reason to fail. */
enum {
    TIMEOUT_MS = 120000
};

typedef bool role(struct chaos_load *load);

static role *find_role(const char *name)
{
    static const struct {
        const char *name;
        role *turn;
    } roles[] = {
        {"enqueue", load_enqueue},
        {"enqueue-keyed", load_enqueue_keyed},
        {"pipeline", load_pipeline},
        {"dequeue", load_dequeue},
        {"peek", load_peek},
        {"work", load_work},
        {"scatter", load_scatter},
        {"enqueue-one-key", load_enqueue_one_key},
        {"enqueue-oversized", load_enqueue_oversized},
        {"pipeline-keyed", load_pipeline_keyed},
    };
    for (size_t i = 0; i < sizeof roles / sizeof *roles; i++)
        if (strcmp(roles[i].name, name) == 0)
            return roles[i].turn;
    return NULL;
}

static bool play(struct chaos_load *load, role *turn, uint64_t mean_pause_ms)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    while (turn(load)) {
        uint64_t pause_us = random_below(&load->random, 2000 * mean_pause_ms + 1);
        struct timespec pause = {(time_t)(pause_us / 1000000), (long)(pause_us % 1000000) * 1000};
        if (sigtimedwait(&stop, NULL, &pause) == SIGTERM)
            return true;
    }
    return false;
}

static bool open_client(const char *servers, uint32_t timeout_ms, shardq_client **client)
{
    shardq_options options = {.servers = servers,
                              .timeout_ms = timeout_ms,
                              .access_key = getenv("SHARDQ_ACCESS_KEY"),
                              .tls_ca = getenv("SHARDQ_TLS_CA")};
    return shardq_open(&options, client) == SHARDQ_OK;
}

int main(int argc, char **argv)
{
    role *turn = argc == 8 || argc == 9 ? find_role(argv[2]) : NULL;
    if (!turn) {
        fputs("usage: chaos_load SERVERS ROLE QUEUE GROUP MAX_COUNT PAUSE_MS SEED [TIMEOUT_MS]\n",
              stderr);
        return 2;
    }
    struct chaos_load load = {.queue = argv[3],
                              .group = argv[4],
                              .max_count = strtoull(argv[5], NULL, 10),
                              .random = strtoull(argv[7], NULL, 10)};
    bool succeeded =
        open_client(argv[1], TIMEOUT_MS, &load.client) &&
        (argc == 8 || open_client(argv[1], (uint32_t)strtoul(argv[8], NULL, 10), &load.fallible)) &&
        play(&load, turn, strtoull(argv[6], NULL, 10));
    if (!succeeded && load.client)
        fprintf(stderr, "chaos_load: %s\n", shardq_error(load.client));
    shardq_producer_close(load.producer);
    shardq_close(load.fallible);
    shardq_close(load.client);
    return succeeded ? 0 : 1;
}
