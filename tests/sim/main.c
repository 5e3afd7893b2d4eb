/* The simulator's command. Seeds run in worker processes, so that one which breaks an invariant or
 * trips a sanitizer is named, and the rest still run. */
#include "base/memory.h"
#include "tests/sim/run.h"

#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_JOBS = 256,
    SEED_LIMIT_SECONDS = 60, /* for a core that loops within one call */
    EXIT_USAGE = 2,
};

static const char usage[] =
    "Usage: shardq_sim [--seed N] [--seeds COUNT] [--step N] [--jobs N] [--trace] [--twice]\n"
    "                  [--max-failures N]\n"
    "  --seed N          the first seed (default 1)\n"
    "  --seeds COUNT     how many to run (default 1)\n"
    "  --step N          from one seed to the next (default 1)\n"
    "  --jobs N          processes to run them in (default 1)\n"
    "  --trace           print every frame, disk job, metadata write, fault and log line\n"
    "  --twice           run each seed twice, and fail if the two traces differ\n"
    "  --max-failures N  stop after this many seeds have failed (default 10)\n";

struct options {
    uint64_t seed, seeds, step, jobs, max_failures;
    bool trace, twice;
};

struct worker {
    pid_t pid;
    uint64_t seed;
    uint64_t hash_sum;
    struct counters counters;
};

/* In memory that all the processes share. */
struct campaign {
    atomic_uint_fast64_t started;
    struct worker workers[MAX_JOBS];
};

static _Noreturn void work(const struct options *options, struct campaign *campaign,
                           struct worker *worker)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (uint64_t index; (index = campaign->started++) < options->seeds;) {
        worker->seed = options->seed + index * options->step;
        alarm(options->trace ? 0 : SEED_LIMIT_SECONDS);
        uint64_t hash = run_seed(worker->seed, options->trace, &worker->counters);
        if (options->twice && run_seed(worker->seed, false, &(struct counters){0}) != hash) {
            printf("seed %lu gave two different traces\n", worker->seed);
            exit(EXIT_FAILURE);
        }
        worker->hash_sum += hash;
    }
    exit(EXIT_SUCCESS);
}

static void spawn(const struct options *options, struct campaign *campaign, struct worker *worker)
{
    pid_t pid = fork();
    if (pid < 0) {
        perror("shardq_sim: fork");
        exit(EXIT_FAILURE);
    }
    if (pid == 0)
        work(options, campaign, worker);
    worker->pid = pid;
}

/* Returns how many seeds failed. */
static uint64_t supervise(const struct options *options, struct campaign *campaign)
{
    for (uint64_t i = 0; i < options->jobs; i++)
        spawn(options, campaign, &campaign->workers[i]);
    uint64_t failures = 0;
    int status;
    for (pid_t pid; (pid = wait(&status)) > 0;) {
        if (status == 0)
            continue;
        struct worker *worker = campaign->workers;
        while (worker->pid != pid)
            worker++;
        printf("FAILED%s%s: scripts/simulate --seed %lu --trace\n", WIFSIGNALED(status) ? ", " : "",
               WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "", worker->seed);
        if (++failures >= options->max_failures)
            campaign->started = options->seeds;
        if (campaign->started < options->seeds)
            spawn(options, campaign, worker);
    }
    return failures;
}

static void summarize(const struct options *options, const struct campaign *campaign,
                      uint64_t failures)
{
    struct counters total = {0};
    uint64_t hash = 0;
    for (uint64_t i = 0; i < options->jobs; i++) {
        hash += campaign->workers[i].hash_sum;
#define ADD(name) total.name += campaign->workers[i].counters.name;
        COUNTERS(ADD)
    }
    int column = 0;
#define PRINT(name) printf("%-27s%11lu%s", #name, total.name, ++column % 2 ? "    " : "\n");
    COUNTERS(PRINT)
    printf("%s%lu seeds from %lu, %lu failed, trace hash %016lx\n", column % 2 ? "\n" : "",
           total.seeds, options->seed, failures, hash);
}

static bool parse_number(const char *text, uint64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end && !errno;
}

static bool parse_options(int argc, char **argv, struct options *options)
{
    static const struct option known[] = {
        {"seed", required_argument, NULL, 0},
        {"seeds", required_argument, NULL, 1},
        {"jobs", required_argument, NULL, 2},
        {"max-failures", required_argument, NULL, 3},
        {"trace", no_argument, NULL, 't'},
        {"twice", no_argument, NULL, 'w'},
        {"step", required_argument, NULL, 4},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    uint64_t *numbers[] = {&options->seed, &options->seeds, &options->jobs, &options->max_failures,
                           &options->step};
    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        if (option == 'h')
            exit(fputs(usage, stdout) < 0);
        else if (option == 't')
            options->trace = true;
        else if (option == 'w')
            options->twice = true;
        else if (option >= (int)COUNT_OF(numbers) || !parse_number(optarg, numbers[option]))
            return false;
    }
    return optind == argc && options->seeds > 0 && options->jobs > 0 && options->jobs <= MAX_JOBS;
}

int main(int argc, char **argv)
{
    struct options options = {.seed = 1, .seeds = 1, .step = 1, .jobs = 1, .max_failures = 10};
    if (!parse_options(argc, argv, &options)) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    /* A trace must reach its last line even when the run aborts. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    struct campaign *campaign =
        mmap(NULL, sizeof(*campaign), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    memory_must(campaign == MAP_FAILED ? NULL : campaign);
    uint64_t failures = supervise(&options, campaign);
    summarize(&options, campaign, failures);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
