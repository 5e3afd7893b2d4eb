/* The public interface, on sockets, against a real `shardq serve`. */
#include "client/blocking/client.h"
#include "client/core/call.h"
#include "client/core/state.h"
#include "tests/unit/suite.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define DONE(call) ck_assert_msg((call) == SHARDQ_OK, "%s: %s", #call, shardq_error(client))

/* Check's fixtures and a signal handler take no arguments. Each test has a process of its own. */
static struct {
    char folder[32];
    char address[32];
    pid_t pid;
} server;
static shardq_client *client;

static pid_t spawn(char *const *arguments)
{
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        int nowhere = open("/dev/null", O_WRONLY);
        dup2(nowhere, STDOUT_FILENO);
        dup2(nowhere, STDERR_FILENO);
        execv(arguments[0], arguments);
        _exit(127);
    }
    return pid;
}

static void start_server(void)
{
    char program[] = BUILD_FOLDER "/shardq";
    server.pid = spawn((char *[]){program, "serve", "--data", server.folder, "--listen",
                                  server.address, "--http", "127.0.0.1:0", NULL});
}

static void kill_server(void)
{
    kill(server.pid, SIGKILL);
    waitpid(server.pid, NULL, 0);
}

/* A bound port is given to nobody else, yet a server with SO_REUSEADDR may listen on it. The
 * reservation ends with the test's process. */
static unsigned reserve_port(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
              bind(fd, (struct sockaddr *)&address, size) == 0 &&
              getsockname(fd, (struct sockaddr *)&address, &size) == 0);
    return ntohs(address.sin_port);
}

static void set_up(void)
{
    unsigned port = reserve_port();
    snprintf(server.folder, sizeof(server.folder), "/tmp/shardq-client-XXXXXX");
    ck_assert_ptr_nonnull(mkdtemp(server.folder));
    snprintf(server.address, sizeof(server.address), "127.0.0.1:%u", port);
    start_server();
    char by_name[32];
    snprintf(by_name, sizeof(by_name), "localhost:%u", port);
    DONE(shardq_open(&(shardq_options){.servers = by_name, .name = "tester"}, &client));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *where)
{
    (void)status, (void)kind, (void)where;
    return remove(path);
}

static void tear_down(void)
{
    shardq_close(client);
    kill_server();
    nftw(server.folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static bool says(shardq_bytes bytes, const char *text)
{
    return bytes.size == strlen(text) && (!bytes.size || !memcmp(bytes.data, text, bytes.size));
}

static uint64_t depth_of(const char *name)
{
    const shardq_queue *queue;
    const shardq_partition_state *partitions;
    DONE(shardq_queue_describe(client, name, &queue, &partitions));
    uint64_t depth = 0;
    for (uint32_t i = 0; i < queue->settings.partitions; i++)
        depth += partitions[i].groups[0].depth;
    return depth;
}

struct seen_acks {
    uint64_t count;
    uint64_t last_seqs[4];
    bool out_of_order;
    int wake_fd; /* written to at each report, unless 0 */
};

static void note(void *context, const shardq_enqueued *results, size_t count)
{
    struct seen_acks *seen = context;
    for (size_t i = 0; i < count; i++)
        seen->out_of_order |= results[i].seq != ++seen->last_seqs[results[i].partition];
    seen->count += count;
    if (seen->wake_fd)
        ck_assert_int_eq(write(seen->wake_fd, "", 1), 1);
}

/* Bodies of 100 bytes that start with their number. Restarts the server after `crash_after`. */
static void produce(uint32_t count, bool keyed, uint32_t crash_after)
{
    struct seen_acks seen = {0};
    shardq_producer *producer;
    DONE(shardq_producer_open(client, "q", note, &seen, &producer));
    shardq_status status = SHARDQ_OK;
    for (uint32_t body[25] = {1}; body[0] <= count && status == SHARDQ_OK; body[0]++) {
        uint8_t key = (uint8_t)body[0];
        status = shardq_producer_send(
            producer, &(shardq_outgoing){.body = {body, sizeof(body)}, .key = {&key, keyed}});
        if (body[0] == crash_after) {
            kill_server();
            start_server();
        }
    }
    DONE(status);
    DONE(shardq_producer_flush(producer));
    shardq_producer_close(producer);
    ck_assert(seen.count == count && !seen.out_of_order);
}

static uint32_t number_of(const shardq_message *message)
{
    uint32_t number;
    memcpy(&number, message->body.data, sizeof(number));
    return number;
}

START_TEST(every_part_of_a_message_comes_back)
{
    shardq_header headers[] = {{shardq_text("a"), shardq_text("")},
                               {shardq_text("type"), shardq_text("json")}};
    shardq_outgoing batch[] = {
        {.body = shardq_text("")},
        {shardq_text("two"), shardq_text("key"), shardq_text("id"), 0, headers, 2},
        {.body = shardq_text("again"), .dedup_id = shardq_text("id")},
        {.body = shardq_text("three")},
    };
    shardq_enqueued results[4];
    DONE(shardq_enqueue(client, "q", batch, 4, results));
    ck_assert(results[1].seq == 2 && results[2].seq == 2 && results[3].seq == 3);
    ck_assert(!results[1].duplicate && results[2].duplicate);

    shardq_messages got;
    DONE(shardq_peek(client, "q", &(shardq_take){.max_count = SHARDQ_ALL}, &got));
    ck_assert(got.count == 3 && got.items[0].deliveries == 0);
    DONE(shardq_read(client, "q", 0, 2, &(shardq_take){.max_count = 9}, &got));
    ck_assert(got.count == 2 && got.items[0].seq == 2 && says(got.items[1].body, "three"));
    DONE(shardq_read(client, "q", 0, 4, &(shardq_take){.wait_ms = 10}, &got));
    ck_assert_uint_eq(got.count, 0);
    ck_assert_int_eq(shardq_read(client, "q", 1, 1, NULL, &got), SHARDQ_INVALID);
    DONE(shardq_dequeue(client, "q", &(shardq_take){.max_count = 9}, &got));
    ck_assert(got.count == 3 && says(got.items[0].body, "") && says(got.items[2].body, "three"));
    const shardq_message *two = &got.items[1];
    ck_assert(two->seq == 2 && two->deliveries == 1 && says(two->key, "key"));
    ck_assert(two->header_count == 2 && says(two->headers[1].name, "type") &&
              says(two->headers[1].value, "json"));
    DONE(shardq_dequeue(client, "q", NULL, &got));
    ck_assert_uint_eq(got.count, 0);
}
END_TEST

START_TEST(a_stream_is_exact_through_crashes_and_a_reader_keeps_to_its_count)
{
    enum {
        SENT = 200000,
        WANTED = 150001
    };
    produce(SENT, false, SENT / 2);
    shardq_reader *reader;
    DONE(shardq_reader_open(client, "q", SHARDQ_DEQUEUE, &(shardq_take){.max_count = WANTED},
                            &reader));
    uint64_t read = 0, misplaced = 0;
    shardq_messages got;
    for (int page = 0; page == 0 || got.count; page++) {
        DONE(shardq_reader_next(reader, &got));
        for (size_t i = 0; i < got.count; i++)
            misplaced += got.items[i].seq != ++read || number_of(&got.items[i]) != read;
        if (page == 3) {
            kill_server();
            start_server();
        }
    }
    shardq_reader_close(reader);
    ck_assert(read == WANTED && misplaced == 0);
    ck_assert_uint_eq(depth_of("q"), SENT - WANTED);
}
END_TEST

START_TEST(partitions_are_all_peeked_received_and_acked)
{
    DONE(shardq_queue_create(client, "q", &(shardq_settings){.partitions = 4},
                             SHARDQ_SET_PARTITIONS));
    produce(60000, true, 0);
    shardq_take all = {.max_count = SHARDQ_ALL};
    shardq_messages got;
    DONE(shardq_peek(client, "q", &all, &got));
    ck_assert_uint_eq(got.count, 60000);

    shardq_reader *reader;
    shardq_settler *settler;
    DONE(shardq_reader_open(client, "q", SHARDQ_RECEIVE, &all, &reader));
    DONE(shardq_settler_open(client, "q", &settler));
    uint32_t last_of_key[256] = {0};
    uint64_t read = 0, misplaced = 0, stale;
    do {
        DONE(shardq_reader_next(reader, &got));
        for (const shardq_message *at = got.items; at < got.items + got.count; at++, read++) {
            const uint8_t *key = at->key.data;
            misplaced +=
                number_of(at) <= last_of_key[*key] || at->partition != key_partition(key, 1, 4);
            last_of_key[*key] = number_of(at);
        }
        DONE(shardq_settler_ack(settler, got.items, got.count));
    } while (got.count);
    DONE(shardq_settler_flush(settler, &stale));
    shardq_settler_close(settler);
    shardq_reader_close(reader);
    ck_assert(read == 60000 && misplaced == 0 && stale == 0);
    ck_assert_uint_eq(depth_of("q"), 0);
}
END_TEST

static shardq_reader *read_backlog(uint32_t count)
{
    produce(count, false, 0);
    shardq_reader *reader;
    DONE(shardq_reader_open(client, "q", SHARDQ_DEQUEUE, &(shardq_take){.max_count = SHARDQ_ALL},
                            &reader));
    return reader;
}

START_TEST(an_interrupted_reader_hands_over_all_it_took)
{
    shardq_reader *reader = read_backlog(100000);
    shardq_messages got;
    shardq_status status;
    uint64_t read = 0;
    for (; (status = shardq_reader_next(reader, &got)) == SHARDQ_OK && got.count; read += got.count)
        shardq_interrupt(client);
    shardq_reader_close(reader);
    ck_assert_int_eq(status, SHARDQ_INTERRUPTED);
    shardq_resume(client);
    ck_assert_uint_eq(read + depth_of("q"), 100000);
}
END_TEST

/* Reads `pages`, or up to the end or a failure. Returns the count of messages. */
static uint64_t read_pages(shardq_reader *reader, int pages, shardq_status expected)
{
    uint64_t read = 0;
    shardq_status status;
    shardq_messages got;
    do {
        status = shardq_reader_next(reader, &got);
        read += got.count;
    } while (--pages && got.count);
    ck_assert_int_eq(status, expected);
    return read;
}

START_TEST(a_caller_that_is_new_or_slow_or_has_collected_needs_no_server_for_what_was_taken)
{
    shardq_reader *reader = read_backlog(100000);
    uint64_t read = read_pages(reader, _i ? 2 : 1, SHARDQ_OK);
    if (_i == 1) {
        usleep(1100 * 1000);
        read += read_pages(reader, 1, SHARDQ_OK);
    } else if (_i == 2) {
        shardq_collect(client);
    }
    ck_assert_ptr_null(client_session_unfinished(client->session));
    kill_server();
    shardq_reader_stop(reader);
    read += read_pages(reader, INT_MAX, SHARDQ_OK);
    shardq_reader_close(reader);
    start_server();
    ck_assert_uint_eq(read + depth_of("q"), 100000);
}
END_TEST

START_TEST(a_gap_is_reported_before_the_messages_beyond_it)
{
    shardq_reader *reader = read_backlog(100000);
    uint64_t page = read_pages(reader, 2, SHARDQ_OK) / 2;
    shardq_collect(client);
    struct client_call *last_but_one = client->session->finished->prev->prev;
    client_answer_free(last_but_one->result.answers);
    last_but_one->result.answers = NULL;
    call_note_failure(last_but_one, SHARDQ_OUTCOME_UNKNOWN, "the session expired");
    shardq_reader_stop(reader);
    ck_assert_uint_eq(read_pages(reader, INT_MAX, SHARDQ_OUTCOME_UNKNOWN), 2 * page);
    ck_assert_uint_eq(read_pages(reader, INT_MAX, SHARDQ_OUTCOME_UNKNOWN), page);
    shardq_reader_close(reader);
}
END_TEST

static void on_alarm(int signal_number)
{
    (void)signal_number;
    shardq_interrupt(client); // NOLINT(bugprone-signal-handler): it is async-signal-safe
}

START_TEST(a_signal_ends_an_endless_wait)
{
    DONE(shardq_queue_create(client, "q", NULL, 0));
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100000}, NULL);
    shardq_messages got;
    ck_assert_int_eq(shardq_dequeue(client, "q", &(shardq_take){.wait_ms = SHARDQ_FOREVER}, &got),
                     SHARDQ_INTERRUPTED);
    shardq_resume(client);
    produce(1, false, 0);
    ck_assert_uint_eq(depth_of("q"), 1);
}
END_TEST

START_TEST(a_producer_reports_while_it_waits_for_input_and_outlives_a_refusal)
{
    int input[2];
    ck_assert_int_eq(pipe(input), 0);
    struct seen_acks seen = {.wake_fd = input[1]};
    shardq_producer *producer;
    DONE(shardq_producer_open(client, "q", note, &seen, &producer));
    shardq_outgoing message = {
        .body = {calloc(1, LIMIT_MESSAGE_BYTES + 1), LIMIT_MESSAGE_BYTES + 1}};
    ck_assert_int_eq(shardq_producer_send(producer, &message), SHARDQ_TOO_LARGE);
    message.body.size--;
    DONE(shardq_producer_send(producer, &message));
    DONE(shardq_producer_wait_readable(producer, input[0]));
    ck_assert_uint_eq(seen.count, 1);
    shardq_producer_close(producer);

    shardq_outgoing batch[17];
    for (int i = 0; i < 17; i++)
        batch[i] = message;
    ck_assert_int_eq(shardq_enqueue(client, "q", batch, 17, NULL), SHARDQ_TOO_LARGE);
    DONE(shardq_enqueue(client, "q", batch, 16, NULL));
    shardq_messages got;
    DONE(shardq_dequeue(client, "q", &(shardq_take){.max_count = SHARDQ_ALL}, &got));
    ck_assert_uint_eq(got.count, 17);
    free((void *)message.body.data);
}
END_TEST

START_TEST(receipts_hold_only_their_own_delivery)
{
    produce(2, false, 0);
    shardq_messages got;
    DONE(shardq_receive(client, "q", NULL, &got));
    shardq_receipt receipts[2] = {got.items[0].receipt};
    const shardq_blocked_key *keys;
    size_t count;
    DONE(shardq_queue_blocked(client, "q", NULL, 0, &keys, &count));
    ck_assert(count == 1 && keys[0].seq == 1 && says(keys[0].holder, "tester"));
    DONE(shardq_extend(client, "q", receipts, 1, 60000, NULL));
    DONE(shardq_nack(client, "q", receipts, 1, 0, NULL));
    DONE(shardq_receive(client, "q", NULL, &got));
    ck_assert(got.items[0].seq == 1 && got.items[0].deliveries == 2);
    receipts[1] = got.items[0].receipt;
    ck_assert_int_eq(shardq_ack(client, "q", receipts, 1, NULL), SHARDQ_STALE);
    bool stale[2];
    ck_assert_int_eq(shardq_ack(client, "q", receipts, 2, stale), SHARDQ_STALE);
    ck_assert(stale[0] && !stale[1]);

    DONE(shardq_queue_delete(client, "q"));
    produce(1, false, 0);
    ck_assert_int_eq(shardq_ack(client, "q", &receipts[1], 1, NULL), SHARDQ_STALE);
    ck_assert_uint_eq(depth_of("q"), 1);
}
END_TEST

START_TEST(a_selector_is_read_by_its_size_and_a_reason_is_found_from_a_copy)
{
    produce(3, false, 0);
    shardq_messages got;
    DONE(shardq_receive(client, "q", NULL, &got));
    shardq_receipt receipt = got.items[0].receipt;
    static const char too_long[SHARDQ_REASON_BYTES + 1];
    shardq_bytes reason = {too_long, sizeof(too_long)};
    ck_assert_int_eq(shardq_nack_with_reason(client, "q", &receipt, 1, 0, reason, NULL),
                     SHARDQ_TOO_LARGE);
    DONE(shardq_nack_with_reason(client, "q", &receipt, 1, 60000, shardq_text("late"), NULL));

    struct {
        shardq_selector known;
        uint64_t newer;
    } selector = {.known.seq = 1};
    DONE(shardq_find(client, "q", NULL, &selector.known, sizeof(selector), &got));
    shardq_message message = got.items[0];
    ck_assert(got.count == 1 && says(shardq_message_reason(client, &message), "late"));
    const shardq_blocked_key *keys;
    size_t count;
    DONE(shardq_queue_blocked_worst(client, "q", NULL, 0, &keys, &count));
    shardq_blocked_key key = keys[0];
    ck_assert(says(shardq_blocked_last_nack(&key), "late"));

    selector.newer = 1;
    ck_assert_int_eq(
        shardq_skip_selected(client, "q", NULL, &selector.known, sizeof(selector), NULL),
        SHARDQ_UNSUPPORTED);
    ck_assert_int_eq(shardq_skip_selected(client, "q", NULL, &selector.known, 8, NULL),
                     SHARDQ_INVALID);
    shardq_selector empty = {0};
    ck_assert_int_eq(shardq_skip_selected(client, "q", NULL, &empty, sizeof(empty), NULL),
                     SHARDQ_INVALID);
    ck_assert_uint_eq(depth_of("q"), 3);
}
END_TEST

START_TEST(administration_holds_when_it_returns)
{
    shardq_settings settings = {.retain_ms = 60000, .paused = true};
    DONE(shardq_queue_create(client, "q", &settings, SHARDQ_SET_RETAIN));
    produce(10, false, 0);
    shardq_messages got;
    DONE(shardq_queue_update(client, "q", &settings, SHARDQ_SET_PAUSED));
    DONE(shardq_dequeue(client, "q", NULL, &got));
    ck_assert_uint_eq(got.count, 0);

    uint64_t count;
    DONE(shardq_skip_seq(client, "q", NULL, SHARDQ_ONLY_PARTITION, 1, &count));
    DONE(shardq_queue_purge(client, "q", NULL, &count));
    ck_assert_uint_eq(count, 9);
    DONE(shardq_group_create(client, "q", "audit"));
    DONE(shardq_group_seek(client, "q", "audit", SHARDQ_EVERY_PARTITION, SHARDQ_SEEK_END, 0,
                           &count));
    ck_assert_uint_eq(count, 0);
    DONE(shardq_group_delete(client, "q", "audit"));
    ck_assert_int_eq(shardq_dequeue(client, "q", &(shardq_take){.group = "audit"}, &got),
                     SHARDQ_NO_GROUP);

    const shardq_queue *queues;
    size_t listed;
    DONE(shardq_queue_list(client, NULL, &queues, &listed));
    ck_assert(listed == 1 && queues[0].settings.paused && queues[0].settings.retain_ms == 60000);
    DONE(shardq_queue_delete(client, queues[0].name));
    ck_assert_int_eq(shardq_dequeue(client, "q", NULL, &got), SHARDQ_NO_QUEUE);
    ck_assert_int_eq(shardq_queue_create(client, "a/b", NULL, 0), SHARDQ_INVALID);
    const shardq_cluster *cluster;
    DONE(shardq_cluster_describe(client, &cluster));
    ck_assert(cluster->standalone && cluster->node_count == 1);
}
END_TEST

START_TEST(settings_by_name_are_those_of_the_struct)
{
    const shardq_setting given[] = {{"partitions", .number = 2},
                                    {"ttl_ms", .number = 1ULL << 33},
                                    {"dead_letter", .text = shardq_text("dead")}};
    DONE(shardq_queue_create_with(client, "q", given, 3));
    DONE(shardq_queue_update_with(client, "q", &(shardq_setting){"paused", .number = 1}, 1));
    DONE(shardq_queue_update(client, "q", &(shardq_settings){.rate = 7}, SHARDQ_SET_RATE));
    const shardq_setting wrong[] = {
        {"lease", .number = 1}, {"rate", .number = 1ULL << 32}, {"paused", .number = 2}, {0}};
    for (size_t i = 0; i < sizeof(wrong) / sizeof(*wrong); i++)
        ck_assert_int_eq(shardq_queue_update_with(client, "q", &wrong[i], 1), SHARDQ_INVALID);

    const shardq_queue *queues;
    size_t count;
    DONE(shardq_queue_list(client, NULL, &queues, &count));
    ck_assert_uint_eq(count, 2);
    const shardq_queue queue = queues[1];
    ck_assert_uint_eq(queue.settings.partitions, 2);
    ck_assert_uint_eq(queue.settings.ttl_ms, 1ULL << 33);
    ck_assert_str_eq(queue.settings.dead_letter, "dead");
    ck_assert(queue.settings.paused);
    ck_assert_uint_eq(shardq_queue_setting(&queue, "rate").number, 7);
    ck_assert_uint_eq(shardq_queue_setting(&queue, "dead_letter").text.size, 4);
    ck_assert_uint_eq(shardq_queue_setting(&queues[0], "rate").number, 0);
    ck_assert_ptr_null(shardq_queue_setting(&queue, "lease").name);
}
END_TEST

START_TEST(a_scheduled_message_is_read_by_its_size_and_never_in_part)
{
    struct {
        shardq_scheduled known;
        uint64_t later;
    } grown[2] = {{.known.delay_ms = 1ULL << 34}, {.known.message.body = shardq_text("behind")}};
    DONE(shardq_enqueue_scheduled(client, "q", &grown->known, sizeof(*grown), 2, NULL));
    const shardq_blocked_key *keys;
    size_t count;
    DONE(shardq_queue_blocked(client, "q", NULL, 0, &keys, &count));
    ck_assert(count == 1 && keys->waiting == 1 && keys->free_in_ms > 1ULL << 33);

    grown[1].later = 1;
    ck_assert_int_eq(shardq_enqueue_scheduled(client, "q", &grown->known, sizeof(*grown), 2, NULL),
                     SHARDQ_UNSUPPORTED);
    ck_assert_int_eq(
        shardq_enqueue_scheduled(client, "q", &grown->known, sizeof(shardq_outgoing), 1, NULL),
        SHARDQ_INVALID);
    shardq_scheduled both = {.delay_ms = 1, .at_ms = 1};
    ck_assert_int_eq(shardq_enqueue_scheduled(client, "q", &both, sizeof(both), 1, NULL),
                     SHARDQ_INVALID);
    ck_assert_uint_eq(depth_of("q"), 2);
}
END_TEST

START_TEST(a_bad_address_and_a_missing_server_are_named)
{
    shardq_client *other;
    ck_assert_int_eq(shardq_open(&(shardq_options){.servers = "a:1, nowhere"}, &other),
                     SHARDQ_INVALID);
    ck_assert_ptr_nonnull(strstr(shardq_error(other), "'nowhere'"));
    shardq_close(other);

    kill_server();
    shardq_open(&(shardq_options){.servers = server.address, .timeout_ms = 200}, &other);
    ck_assert_int_eq(shardq_enqueue(other, "q", &(shardq_outgoing){0}, 1, NULL),
                     SHARDQ_UNAVAILABLE);
    ck_assert_ptr_nonnull(strstr(shardq_error(other), server.address));
    shardq_close(other);
    start_server();
}
END_TEST

static void run_example(char *path)
{
    int status;
    waitpid(spawn((char *[]){path, server.address, NULL}), &status, 0);
    ck_assert_int_eq(status, 0);
}

START_TEST(the_examples_fill_and_empty_a_queue)
{
    run_example(BUILD_FOLDER "/examples/example_produce");
    ck_assert_uint_eq(depth_of("jobs"), 1000);
    run_example(BUILD_FOLDER "/examples/example_work");
    ck_assert_uint_eq(depth_of("jobs"), 0);
}
END_TEST

void suite_fill(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, every_part_of_a_message_comes_back);
    tcase_add_test(tests, a_scheduled_message_is_read_by_its_size_and_never_in_part);
    tcase_add_test(tests, a_stream_is_exact_through_crashes_and_a_reader_keeps_to_its_count);
    tcase_add_test(tests, partitions_are_all_peeked_received_and_acked);
    tcase_add_test(tests, an_interrupted_reader_hands_over_all_it_took);
    tcase_add_loop_test(
        tests, a_caller_that_is_new_or_slow_or_has_collected_needs_no_server_for_what_was_taken, 0,
        3);
    tcase_add_test(tests, a_gap_is_reported_before_the_messages_beyond_it);
    tcase_add_test(tests, a_signal_ends_an_endless_wait);
    tcase_add_test(tests, a_producer_reports_while_it_waits_for_input_and_outlives_a_refusal);
    tcase_add_test(tests, receipts_hold_only_their_own_delivery);
    tcase_add_test(tests, a_selector_is_read_by_its_size_and_a_reason_is_found_from_a_copy);
    tcase_add_test(tests, administration_holds_when_it_returns);
    tcase_add_test(tests, settings_by_name_are_those_of_the_struct);
    tcase_add_test(tests, a_bad_address_and_a_missing_server_are_named);
    tcase_add_test(tests, the_examples_fill_and_empty_a_queue);
}
