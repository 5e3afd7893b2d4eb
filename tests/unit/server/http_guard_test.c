/* An evhttp on loopback behind a guard. Its handler holds each request until the test replies. */
#include "base/memory.h"
#include "base/vector.h"
#include "server/http/guard.h"
#include "server/net/address.h"
#include "tests/unit/suite.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <stdio.h>
#include <unistd.h>

enum {
    MIB = 1 << 20,
    LONG_MS = 1000000,
    QUIET_TURNS = 50,
    BORROWED_BYTES = 2 * MIB,
};

static struct event_base *base;
static struct evhttp *server;
static struct http_guard *guard;
static struct address address;
static int listening_socket;
static VECTOR(struct evhttp_request *) served;
static size_t refused;
static uint8_t zeros[8 * MIB];

static void serve(struct evhttp_request *request, void *unused)
{
    (void)unused;
    VECTOR_PUSH(&served, request);
}

static void on_request(struct evhttp_request *request, void *unused)
{
    (void)unused;
    if (http_guard_submit(guard, request, strcmp(evhttp_request_get_uri(request), "/urgent") == 0))
        return;
    refused++;
    evhttp_send_reply(request, HTTP_SERVUNAVAIL, NULL, NULL);
}

static struct bufferevent *on_accepted(struct event_base *own, void *unused)
{
    (void)unused;
    struct bufferevent *stream = bufferevent_socket_new(own, -1, BEV_OPT_CLOSE_ON_FREE);
    http_guard_watch(guard, stream);
    return stream;
}

static void start(size_t connections, uint64_t stall_timeout_ms)
{
    base = event_base_new();
    server = evhttp_new(base);
    guard = http_guard_create(base,
                              &(struct listener_limits){connections, MIB, MIB, stall_timeout_ms,
                                                        LONG_MS, .borrowed_bytes = BORROWED_BYTES},
                              serve, NULL);
    ck_assert(address_parse(&address, "127.0.0.1:0"));
    struct evconnlistener *listening = address_listen(&address, base, "--http");
    listening_socket = evconnlistener_get_fd(listening);
    setsockopt(listening_socket, SOL_SOCKET, SO_SNDBUF, &(int){4096}, sizeof(int));
    evhttp_bind_listener(server, listening);
    evhttp_set_bevcb(server, on_accepted, NULL);
    evhttp_set_gencb(server, on_request, NULL);
}

static void stop(void)
{
    evhttp_free(server);
    http_guard_destroy(guard);
    event_base_free(base);
    VECTOR_FREE(&served);
}

static void turn(int count)
{
    for (int i = 0; i < count; i++) {
        event_base_loopexit(base, &(struct timeval){0, 1000});
        event_base_dispatch(base);
    }
}

#define TURN_UNTIL(condition) \
    while (!(condition))      \
    turn(1)

/* Returns how much is left when the other end stops taking it. */
static size_t offer(int client, const void *data, size_t size)
{
    for (int idle_turns = 0; size && idle_turns < QUIET_TURNS; turn(1)) {
        ssize_t sent = send(client, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);
        idle_turns = sent > 0 ? 0 : idle_turns + 1;
        data = (const uint8_t *)data + (sent > 0 ? sent : 0);
        size -= sent > 0 ? (size_t)sent : 0;
    }
    return size;
}

static int connect_with(const char *text)
{
    struct resolved resolved;
    ck_assert(resolve_number(&address, &resolved));
    int client = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert_int_eq(connect(client, &resolved.addresses[0].any, sizeof(struct sockaddr_in)), 0);
    ck_assert_uint_eq(offer(client, text, strlen(text)), 0);
    turn(2);
    return client;
}

static int post(size_t length, size_t sent)
{
    char head[100];
    snprintf(head, sizeof(head), "POST / HTTP/1.1\r\nContent-Length: %zu\r\n\r\n", length);
    int client = connect_with(head);
    ck_assert_uint_eq(offer(client, zeros, sent), 0);
    return client;
}

static void reply(size_t index, size_t size)
{
    evbuffer_add(evhttp_request_get_output_buffer(served.items[index]), zeros, size);
    evhttp_send_reply(served.items[index], HTTP_OK, NULL, NULL);
}

static size_t body_size(size_t index)
{
    return evbuffer_get_length(evhttp_request_get_input_buffer(served.items[index]));
}

/* Reads what has come. */
static bool is_closed(int client)
{
    static uint8_t unwanted[1 << 16];
    ssize_t count;
    while ((count = recv(client, unwanted, sizeof(unwanted), MSG_DONTWAIT)) > 0)
        continue;
    return count == 0 || errno != EAGAIN;
}

START_TEST(a_request_that_trickles_is_closed_but_a_long_poll_and_an_idle_connection_are_not)
{
    start(10, 500);
    int polling = post(0, 0);
    int idle = post(0, 0);
    TURN_UNTIL(served.count == 2);
    reply(1, 10);
    int silent = connect_with("");
    int trickling = connect_with("GET /");
    while (!is_closed(trickling))
        offer(trickling, "x", 1);
    TURN_UNTIL(is_closed(silent));
    ck_assert(!is_closed(polling) && !is_closed(idle));
    reply(0, 10);
    offer(polling, "GET / HTTP/1.1\r\n\r\n", 18);
    TURN_UNTIL(served.count == 3);
}

START_TEST(one_connection_too_many_closes_the_quietest_that_no_handler_holds)
{
    start(3, LONG_MS);
    int polling = post(0, 0);
    int quietest = connect_with("GET");
    int other = connect_with("GET");
    post(0, 0);
    TURN_UNTIL(served.count == 2 && is_closed(quietest));
    ck_assert(!is_closed(polling) && !is_closed(other));
}

START_TEST(long_polls_leave_connections_for_others)
{
    start(8, LONG_MS);
    for (int i = 0; i < 20; i++) {
        post(0, 0);
        TURN_UNTIL(served.count + refused > (size_t)i);
    }
    ck_assert_uint_eq(served.count, 7);
    connect_with("GET /urgent HTTP/1.1\r\n\r\n");
    TURN_UNTIL(served.count == 8);
}

START_TEST(large_requests_take_turns_and_small_ones_pass)
{
    start(10, LONG_MS);
    post(700000, 0);
    int filling = post(800000, 680000);
    turn(QUIET_TURNS);
    int overdraft = post(2 * (size_t)MIB, MIB);
    post(100000, 100000);
    post(100, 100);
    TURN_UNTIL(served.count);
    turn(QUIET_TURNS);
    ck_assert(served.count == 1 && body_size(0) == 100);

    close(_i ? overdraft : filling);
    TURN_UNTIL(served.count == 2);
    ck_assert_uint_eq(body_size(1), 100000);
}

START_TEST(parsed_headers_count_for_what_they_take)
{
    start(100, LONG_MS);
    char head[12000] = "GET / HTTP/1.1\r\n";
    for (size_t at = strlen(head); at + 4 < sizeof(head); at += 3)
        memcpy(head + at, "a:\n", 4);
    int first = connect_with(head);
    for (int i = 0; i < 10; i++)
        connect_with(head);
    TURN_UNTIL(is_closed(first));
    post(0, 0);
    TURN_UNTIL(served.count);
}

START_TEST(unread_replies_hold_requests_back_until_they_are_read_or_given_up)
{
    start(10, _i ? 10000 : LONG_MS);
    int deaf = post(0, 0);
    TURN_UNTIL(served.count);
    reply(0, sizeof(zeros));
    post(1, 1);
    connect_with("GET /urgent HTTP/1.1\r\n\r\n");
    TURN_UNTIL(served.count >= 2);
    ck_assert_uint_eq(body_size(1), 0);
    if (_i)
        TURN_UNTIL(served.count == 3);
    else
        TURN_UNTIL(!is_closed(deaf) && served.count == 3);
    ck_assert_uint_eq(body_size(2), 1);
}

START_TEST(replies_to_long_polls_keep_to_their_memory_and_the_client_that_reads_stays)
{
    start(10, LONG_MS);
    setsockopt(listening_socket, SOL_SOCKET, SO_SNDBUF, &(int){65536}, sizeof(int));
    int reader = post(0, 0);
    setsockopt(reader, SOL_SOCKET, SO_RCVBUF, &(int){65536}, sizeof(int));
    TURN_UNTIL(served.count);
    /* What the kernel takes on behalf of a deaf client, whenever it does, looks like reading. */
    for (int i = 1; i < 8; i++)
        setsockopt(post(0, 0), SOL_SOCKET, SO_RCVBUF, &(int){4096}, sizeof(int));
    TURN_UNTIL(served.count == 8);
    reply(0, sizeof(zeros));
    static uint8_t part[MIB / 2];
    for (size_t i = 1; i < served.count; i++) {
        for (size_t left = sizeof(part); left; turn(1)) {
            ssize_t count = recv(reader, part, left, MSG_DONTWAIT);
            ck_assert(count > 0 || (count < 0 && errno == EAGAIN));
            left -= count > 0 ? (size_t)count : 0;
        }
        reply(i, (size_t)2 * MIB);
        turn(2);
        ck_assert_uint_le(http_guard_excess_bytes(guard), BORROWED_BYTES + sizeof(zeros));
        turn(QUIET_TURNS);
    }
}

START_TEST(a_reply_may_follow_a_hang_up_and_requests_may_be_pipelined)
{
    start(10, LONG_MS);
    close(post(0, 0));
    connect_with("GET / HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\n\r\n");
    for (size_t i = 0; i < 3; i++) {
        TURN_UNTIL(served.count > i);
        reply(i, 10);
    }
    turn(QUIET_TURNS);
}

void suite_fill(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, stop);
    tcase_add_test(
        tests, a_request_that_trickles_is_closed_but_a_long_poll_and_an_idle_connection_are_not);
    tcase_add_test(tests, one_connection_too_many_closes_the_quietest_that_no_handler_holds);
    tcase_add_test(tests, long_polls_leave_connections_for_others);
    tcase_add_loop_test(tests, large_requests_take_turns_and_small_ones_pass, 0, 2);
    tcase_add_test(tests, parsed_headers_count_for_what_they_take);
    tcase_add_loop_test(tests, unread_replies_hold_requests_back_until_they_are_read_or_given_up, 0,
                        2);
    tcase_add_test(tests,
                   replies_to_long_polls_keep_to_their_memory_and_the_client_that_reads_stays);
    tcase_add_test(tests, a_reply_may_follow_a_hang_up_and_requests_may_be_pipelined);
}
