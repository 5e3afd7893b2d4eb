/* Programs that fork, start threads and exit as users' programs do. Run it as
 * `client_life QUEUE STORY`, with $SHARDQ_SERVER: tests/e2e/clients/test_c_life.py says what each
 * must leave in the queue. */
#include "client/shardq.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    CHILDREN = 5,
    BURST = 1000,
    BACKLOG = 30000, /* enough for a reader to ask ahead */
    FIRST_FREE_FD = 3,
    REUSED_FDS = 16,
};

struct story {
    shardq_client *client;
    const char *queue;
    shardq_producer *producer;
};

#define CHECK(condition) check(condition, #condition, __LINE__)

static void check(bool holds, const char *text, int line)
{
    if (holds)
        return;
    (void)fprintf(stderr, "line %d: %s does not hold\n", line, text);
    _exit(1);
}

static void enqueue(const struct story *story, const char *body)
{
    shardq_outgoing message = {.body = shardq_text(body)};
    CHECK(shardq_enqueue(story->client, story->queue, &message, 1, NULL) == SHARDQ_OK);
}

static shardq_status send_text(const struct story *story, const char *body)
{
    return shardq_producer_send(story->producer, &(shardq_outgoing){.body = shardq_text(body)});
}

/* Sends the numbers from 0, and does not flush. */
static void send_numbers(struct story *story, int count)
{
    if (!story->producer)
        CHECK(!shardq_producer_open(story->client, story->queue, NULL, NULL, &story->producer));
    for (int i = 0; i < count; i++) {
        char body[16];
        (void)snprintf(body, sizeof(body), "%d", i);
        CHECK(send_text(story, body) == SHARDQ_OK);
    }
}

static void await_children(void)
{
    for (int status; wait(&status) > 0;)
        CHECK(status == 0);
}

static _Noreturn void end_child(const struct story *story)
{
    shardq_producer_close(story->producer);
    shardq_close(story->client);
    _exit(0);
}

/* ---- Forks */

static void fork_and_enqueue(struct story *story)
{
    enqueue(story, "before");
    for (int i = 0; i < CHILDREN; i++) {
        if (fork() == 0) {
            enqueue(story, "child");
            end_child(story);
        }
    }
    enqueue(story, "parent");
    await_children();
    enqueue(story, "after");
}

/* As a daemon does, the child closes all that it has inherited, and opens files of its own. */
static void fork_and_reuse_descriptors(struct story *story)
{
    enqueue(story, "before");
    if (fork() == 0) {
        closefrom(FIRST_FREE_FD);
        FILE *files[REUSED_FDS];
        for (int i = 0; i < REUSED_FDS; i++)
            CHECK((files[i] = tmpfile()) != NULL);
        shardq_interrupt(story->client);
        shardq_resume(story->client);
        enqueue(story, "child");
        shardq_close(story->client);
        struct stat file;
        for (int i = 0; i < REUSED_FDS; i++)
            CHECK(fstat(fileno(files[i]), &file) == 0 && S_ISREG(file.st_mode) && !file.st_size);
        _exit(0);
    }
    await_children();
    enqueue(story, "after");
}

static void fork_with_idle_producer(struct story *story)
{
    send_numbers(story, 1);
    CHECK(shardq_producer_flush(story->producer) == SHARDQ_OK);
    if (fork() == 0) {
        CHECK(!send_text(story, "child") && !shardq_producer_flush(story->producer));
        end_child(story);
    }
    await_children();
    CHECK(!send_text(story, "parent") && !shardq_producer_flush(story->producer));
}

/* The children try to send, close, and exit with the producer open. */
static void fork_with_busy_producer(struct story *story)
{
    send_numbers(story, BURST);
    if (fork() == 0) {
        CHECK(send_text(story, "child") == SHARDQ_OUTCOME_UNKNOWN);
        end_child(story);
    }
    if (fork() == 0)
        end_child(story);
    if (fork() == 0)
        exit(0);
    await_children();
    CHECK(shardq_producer_flush(story->producer) == SHARDQ_OK);
}

static void fork_with_busy_reader(struct story *story)
{
    send_numbers(story, BACKLOG);
    CHECK(shardq_producer_flush(story->producer) == SHARDQ_OK);
    shardq_reader *reader;
    shardq_take all = {.max_count = SHARDQ_ALL};
    CHECK(!shardq_reader_open(story->client, story->queue, SHARDQ_DEQUEUE, &all, &reader));
    size_t taken = 0, pages = 0;
    for (shardq_messages page; !shardq_reader_next(reader, &page) && page.count;) {
        taken += page.count;
        if (++pages == 2 && fork() == 0) {
            CHECK(shardq_reader_next(reader, &page) == SHARDQ_OUTCOME_UNKNOWN && !page.count);
            shardq_reader_close(reader);
            end_child(story);
        }
        await_children();
    }
    CHECK(taken == BACKLOG);
    shardq_reader_close(reader);
}

/* ---- Ends. The client is closed only by the stories that say so. */

static void close_producer(struct story *story)
{
    send_numbers(story, BURST);
    shardq_producer_close(story->producer);
    _exit(0);
}

static void close_client_first(struct story *story)
{
    send_numbers(story, BURST);
    shardq_close(story->client);
    shardq_producer_close(story->producer);
    _exit(0);
}

static void return_from_main(struct story *story)
{
    send_numbers(story, BURST);
}

static void *send_burst(void *story)
{
    send_numbers(story, BURST);
    return NULL;
}

static void send_on_a_thread_that_ends(struct story *story)
{
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, send_burst, story) && !pthread_join(thread, NULL));
}

static void *send_for_ever(void *story)
{
    while (send_text(story, "more") == SHARDQ_OK)
        continue;
    _exit(1);
}

static void exit_while_a_thread_sends(struct story *story)
{
    send_numbers(story, BURST);
    CHECK(shardq_producer_flush(story->producer) == SHARDQ_OK);
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, send_for_ever, story) && !pthread_detach(thread));
    exit(0);
}

static void exit_now(void *context, const shardq_enqueued *results, size_t count)
{
    (void)context, (void)results, (void)count;
    exit(0);
}

static void exit_from_the_callback(struct story *story)
{
    CHECK(!shardq_producer_open(story->client, story->queue, exit_now, NULL, &story->producer));
    send_numbers(story, BURST);
    shardq_producer_flush(story->producer);
    _exit(1);
}

/* The first ack needs a round trip to find its queue, so nothing is acked unless the exit waits. */
static void exit_with_acks_unsent(struct story *story)
{
    enqueue(story, "job");
    shardq_messages messages;
    CHECK(!shardq_receive(story->client, story->queue, NULL, &messages) && messages.count == 1);
    shardq_client *other;
    shardq_settler *settler;
    CHECK(!shardq_open(&(shardq_options){.servers = getenv("SHARDQ_SERVER")}, &other));
    CHECK(!shardq_settler_open(other, story->queue, &settler));
    CHECK(!shardq_settler_ack(settler, messages.items, 1));
}

/* A producer's first message waits for a session, which takes a round trip. */
static void exit_with_one_unsent(struct story *story)
{
    send_numbers(story, 1);
}

static void abort_producer(struct story *story)
{
    send_numbers(story, 1);
    shardq_producer_abort(story->producer);
    enqueue(story, "after");
}

/* ---- Ids */

static void print_ids(struct story *story)
{
    shardq_reader *reader;
    shardq_messages read, peeked;
    shardq_take all = {.max_count = SHARDQ_ALL};
    CHECK(!shardq_reader_open(story->client, story->queue, SHARDQ_PEEK, &all, &reader));
    CHECK(!shardq_reader_next(reader, &read));
    CHECK(!shardq_peek(story->client, story->queue, &all, &peeked) && peeked.count == read.count);
    for (size_t i = 0; i < read.count; i++) {
        char id[SHARDQ_ID_TEXT_BYTES], again[SHARDQ_ID_TEXT_BYTES];
        shardq_message copy = peeked.items[i];
        CHECK(shardq_message_id(story->client, &read.items[i], id));
        CHECK(shardq_message_id(story->client, &copy, again) && strcmp(id, again) == 0);
        puts(id);
    }
    shardq_close(story->client);
    shardq_reader_close(reader);
}

#define STORY(name) \
    {               \
#name, name \
    }

static const struct {
    const char *name;
    void (*play)(struct story *story);
} stories[] = {
    STORY(fork_and_enqueue),
    STORY(fork_and_reuse_descriptors),
    STORY(fork_with_idle_producer),
    STORY(fork_with_busy_producer),
    STORY(fork_with_busy_reader),
    STORY(close_producer),
    STORY(close_client_first),
    STORY(return_from_main),
    STORY(send_on_a_thread_that_ends),
    STORY(exit_while_a_thread_sends),
    STORY(exit_from_the_callback),
    STORY(exit_with_acks_unsent),
    STORY(exit_with_one_unsent),
    STORY(abort_producer),
    STORY(print_ids),
};

int main(int argc, char **argv)
{
    static struct story story; /* a thread may use it after main() has ended */
    const char *server = getenv("SHARDQ_SERVER");
    CHECK(argc == 3 && server);
    story.queue = argv[1];
    shardq_options options = {.servers = server,
                              .access_key = getenv("SHARDQ_ACCESS_KEY"),
                              .tls_ca = getenv("SHARDQ_TLS_CA")};
    CHECK(shardq_open(&options, &story.client) == SHARDQ_OK);
    size_t i = 0;
    while (strcmp(stories[i].name, argv[2]) != 0)
        CHECK(++i < sizeof(stories) / sizeof(*stories));
    stories[i].play(&story);
    return 0;
}
