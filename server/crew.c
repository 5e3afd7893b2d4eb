#include "server/crew.h"

#include "base/ranges.h"
#include "base/vector.h"
#include "server/system.h"

#include <pthread.h>
#include <sched.h>

enum {
    MOST_HELPERS = 7, /* beyond this, the one thread that reads and writes sockets is the limit */
    HEAVY_US = 200,
};

struct shift {
    void (*work)(void *argument, size_t index);
    void *argument;
    size_t count;
    _Atomic size_t next;
};

struct crew {
    size_t most_helpers;
    VECTOR(pthread_t) helpers;
    bool heavy; /* the last shift was */

    pthread_mutex_t mutex;
    pthread_cond_t called;
    pthread_cond_t finished;
    struct shift *shift;
    size_t vacancies; /* in it */
    size_t working;
    bool dismissed;
};

size_t crew_usual_size(void)
{
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof(cores), &cores) != 0)
        return MOST_HELPERS; /* there are more cores than the set holds */
    return lesser((size_t)CPU_COUNT(&cores) - 1, MOST_HELPERS);
}

struct crew *crew_create(size_t most_helpers)
{
    struct crew *crew = NEW(struct crew);
    crew->most_helpers = most_helpers;
    pthread_mutex_init(&crew->mutex, NULL);
    pthread_cond_init(&crew->called, NULL);
    pthread_cond_init(&crew->finished, NULL);
    return crew;
}

void crew_destroy(struct crew *crew)
{
    pthread_mutex_lock(&crew->mutex);
    crew->dismissed = true;
    pthread_cond_broadcast(&crew->called);
    pthread_mutex_unlock(&crew->mutex);
    VECTOR_EACH (helper, &crew->helpers)
        pthread_join(*helper, NULL);
    VECTOR_FREE(&crew->helpers);
    free(crew);
}

static void work_off(struct shift *shift)
{
    for (size_t index; (index = shift->next++) < shift->count;)
        shift->work(shift->argument, index);
}

static void *help(void *context)
{
    struct crew *crew = context;
    pthread_setname_np(pthread_self(), "helper");
    pthread_mutex_lock(&crew->mutex);
    while (!crew->dismissed) {
        if (!crew->vacancies) {
            pthread_cond_wait(&crew->called, &crew->mutex);
            continue;
        }
        struct shift *shift = crew->shift;
        crew->vacancies--;
        crew->working++;
        pthread_mutex_unlock(&crew->mutex);
        work_off(shift);
        pthread_mutex_lock(&crew->mutex);
        if (--crew->working == 0)
            pthread_cond_signal(&crew->finished);
    }
    pthread_mutex_unlock(&crew->mutex);
    return NULL;
}

static void work_with_helpers(struct crew *crew, struct shift *shift)
{
    size_t wanted = lesser(shift->count - 1, crew->most_helpers);
    for (pthread_t helper;
         crew->helpers.count < wanted && pthread_create(&helper, NULL, help, crew) == 0;)
        VECTOR_PUSH(&crew->helpers, helper);

    pthread_mutex_lock(&crew->mutex);
    crew->shift = shift;
    crew->vacancies = wanted;
    pthread_mutex_unlock(&crew->mutex);
    for (size_t i = 0; i < wanted; i++)
        pthread_cond_signal(&crew->called);

    work_off(shift);

    pthread_mutex_lock(&crew->mutex);
    crew->shift = NULL;
    crew->vacancies = 0;
    while (crew->working)
        pthread_cond_wait(&crew->finished, &crew->mutex);
    pthread_mutex_unlock(&crew->mutex);
}

void crew_spread(struct crew *crew, void (*work)(void *argument, size_t index), void *argument,
                 size_t count)
{
    struct shift shift = {.work = work, .argument = argument, .count = count};
    uint64_t began_us = clock_us(CLOCK_MONOTONIC);
    if (crew->heavy && count > 1)
        work_with_helpers(crew, &shift);
    else
        work_off(&shift);
    crew->heavy = clock_us(CLOCK_MONOTONIC) - began_us >= HEAVY_US;
}
