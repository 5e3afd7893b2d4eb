/* A network on loopback whose listener echoes, and plain sockets as its clients. */
#include "base/memory.h"
#include "proto/client.pb-c.h"
#include "proto/limits.h"
#include "server/net/address.h"
#include "server/net/network.h"
#include "tests/unit/suite.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    MIB = 1 << 20,
    LONG_MS = 10000000,
    OUTPUT_BYTES = 16 * MIB,
    BORROWED_BYTES = 2 * MIB,
};

static struct event_base *base;
static struct evconnlistener *listening;
static struct network *network;
static struct address address;
static struct {
    size_t frames;
    size_t closes;
    uint64_t last_id;
    size_t last_size;
} heard;
static uint64_t dialled;
static enum node_standing standing = NODE_CLIENT; /* of all that have sent a frame */
static uint64_t idle_timeout_ms = LONG_MS;
static bool close_on_frame;
static size_t peer_bytes = (size_t)256 * MIB;
static uint64_t forward_to; /* gets the echoes, if it is set */

static struct frame *make_frame(size_t size)
{
    struct frame *frame = memory_zeroed(1, sizeof(*frame) + FRAME_PREFIX_BYTES + size);
    frame->size = FRAME_PREFIX_BYTES + size;
    memcpy(frame->data, &(uint32_t){htobe32((uint32_t)size)}, FRAME_PREFIX_BYTES);
    for (size_t i = 0; i < size; i++)
        frame->data[FRAME_PREFIX_BYTES + i] = (uint8_t)(i % 251);
    return frame;
}

static void on_frame(void *unused, uint64_t id, struct slice message, struct payload *payload)
{
    (void)unused, (void)payload;
    heard.frames++;
    heard.last_id = id;
    heard.last_size = message.size;
    struct frame *echo = make_frame(message.size);
    ck_assert_int_eq(memcmp(echo->data + FRAME_PREFIX_BYTES, message.data, message.size), 0);
    if (id == dialled)
        free(echo);
    else
        network_send(network, forward_to ? forward_to : id, echo);
    if (close_on_frame)
        network_close(network, id);
}

static void on_closed(void *unused, uint64_t id)
{
    (void)unused;
    heard.closes++;
    heard.last_id = id;
}

static enum node_standing standing_of(void *unused, uint64_t id)
{
    (void)unused, (void)id;
    return standing;
}

static void start(size_t accepted, size_t input_bytes, uint64_t stall_timeout_ms)
{
    base = event_base_new();
    ck_assert(address_parse(&address, "127.0.0.1:0"));
    listening = address_listen(&address, base, "--listen");
    network = network_create(listening, NULL, &native_codec,
                             &(struct listener_limits){accepted, input_bytes, OUTPUT_BYTES,
                                                       stall_timeout_ms, idle_timeout_ms,
                                                       peer_bytes, BORROWED_BYTES},
                             &(struct network_handler){NULL, on_frame, on_closed, standing_of});
}

static void stop(void)
{
    network_destroy(network);
    event_base_free(base);
}

static void turn(void)
{
    network_flush(network);
    event_base_loopexit(base, &(struct timeval){0, 1000});
    event_base_dispatch(base);
    network_flush(network);
}

#define TURN_UNTIL(condition) \
    while (!(condition))      \
    turn()

static int connect_client(void)
{
    struct resolved resolved;
    ck_assert(resolve_number(&address, &resolved));
    int client = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert_int_eq(connect(client, &resolved.addresses[0].any, sizeof(struct sockaddr_in)), 0);
    return client;
}

/* Sends bytes [from, to) of a frame. False if the other end stops taking them. */
static bool send_part(int client, size_t frame_bytes, size_t from, size_t to)
{
    struct frame *frame = make_frame(frame_bytes - FRAME_PREFIX_BYTES);
    for (int idle_turns = 0; from < to && idle_turns < 100; turn()) {
        ssize_t sent = send(client, frame->data + from, to - from, MSG_DONTWAIT | MSG_NOSIGNAL);
        idle_turns = sent > 0 ? 0 : idle_turns + 1;
        from += sent > 0 ? (size_t)sent : 0;
    }
    free(frame);
    return from == to;
}

static bool send_frame(int client, size_t frame_bytes)
{
    return send_part(client, frame_bytes, 0, frame_bytes);
}

static int greeted_client(void)
{
    size_t before = heard.frames;
    int client = connect_client();
    ck_assert(send_frame(client, 10));
    TURN_UNTIL(heard.frames > before);
    ck_assert_int_eq(recv(client, (uint8_t[10]){0}, 10, MSG_WAITALL), 10);
    return client;
}

static uint8_t received[1 << 16];

/* Reads until the connection closes. Returns the count; a short answer is left in `received`. */
static size_t read_to_end(int client)
{
    for (size_t total = 0;; turn()) {
        ssize_t count = recv(client, received, sizeof(received), MSG_DONTWAIT);
        if (count == 0 || (count < 0 && errno != EAGAIN))
            return total;
        total += count > 0 ? (size_t)count : 0;
    }
}

static void assert_refused(int client, Wire__Status status)
{
    size_t size = read_to_end(client);
    ck_assert_uint_gt(size, FRAME_PREFIX_BYTES);
    Wire__Response *response =
        wire__response__unpack(NULL, size - FRAME_PREFIX_BYTES, received + FRAME_PREFIX_BYTES);
    ck_assert(response && response->status == status && *response->error);
    wire__response__free_unpacked(response, NULL);
}

START_TEST(frames_sent_while_dialling_arrive_in_order)
{
    start(10, MIB, LONG_MS);
    char text[32];
    snprintf(text, sizeof(text), "%s:%u", _i ? "localhost" : "127.0.0.1", address.port);
    dialled = network_dial(network, text);
    for (size_t size = 0; size < 1000; size++)
        network_send(network, dialled, make_frame(size));
    network_send(network, dialled, make_frame((size_t)20 * MIB));
    TURN_UNTIL(heard.frames == 2002);
    ck_assert_uint_eq(heard.last_id, dialled);
    ck_assert_uint_eq(heard.last_size, (size_t)20 * MIB);
    ck_assert_uint_eq(heard.closes, 0);
}

START_TEST(a_dial_that_fails_is_reported_later_and_once)
{
    start(10, MIB, LONG_MS);
    struct address closed = {"127.0.0.1", 0};
    evconnlistener_free(address_listen(&closed, base, "--listen"));
    char text[ADDRESS_TEXT_BYTES];
    address_format(&closed, text);
    network_close(network, network_dial(network, text));
    uint64_t id = network_dial(network, _i ? "no address" : text);
    network_send(network, id, make_frame(1));
    ck_assert_uint_eq(heard.closes, 0);
    TURN_UNTIL(heard.closes);
    network_send(network, id, make_frame(1));
    turn();
    ck_assert(heard.closes == 1 && heard.last_id == id);
}

START_TEST(closing_writes_what_was_sent_and_no_event_follows)
{
    start(10, MIB, LONG_MS);
    close_on_frame = true;
    int client = connect_client();
    ck_assert_int_eq(send(client, "\0\0\0\0\0\0\0\0", 8, 0), 8);
    ck_assert_uint_eq(read_to_end(client), FRAME_PREFIX_BYTES);
    ck_assert(heard.frames == 1 && heard.closes == 0);
}

START_TEST(silence_is_allowed_only_after_a_greeting_and_between_frames)
{
    start(10, MIB, 500);
    int idle = connect_client();
    int halfway = connect_client();
    ck_assert(send_frame(idle, 10) && send_frame(halfway, 10) && send_part(halfway, 10, 0, 5));
    ck_assert_uint_eq(read_to_end(connect_client()), 0);
    ck_assert_uint_eq(read_to_end(halfway), 10);
    ck_assert_uint_eq(heard.closes, 1);
    ck_assert(send_frame(idle, 10));
    TURN_UNTIL(heard.frames == 3);
}

START_TEST(a_client_that_does_not_read_is_not_read_but_a_peer_is)
{
    start(10, MIB, LONG_MS);
    standing = _i ? NODE_PEER : NODE_CLIENT;
    int client = greeted_client();
    size_t sent = 0;
    while (sent < 100 && send_frame(client, MIB))
        sent++;
    ck_assert_int_eq(sent == 100, _i);
    while (heard.frames <= sent) {
        while (recv(client, received, sizeof(received), MSG_DONTWAIT) > 0)
            continue;
        turn();
    }
    ck_assert_uint_eq(heard.closes, 0);
}

/* Sends to the client that was heard last. */
static void pile_up(size_t bytes)
{
    network_send(network, heard.last_id, make_frame(bytes));
    turn();
}

static void start_with_small_sockets(uint64_t stall_timeout_ms)
{
    start(10, MIB, stall_timeout_ms);
    setsockopt(evconnlistener_get_fd(listening), SOL_SOCKET, SO_SNDBUF, &(int){4096}, sizeof(int));
}

START_TEST(while_all_output_is_over_its_limit_only_clients_that_have_none_are_read)
{
    start_with_small_sockets(LONG_MS);
    greeted_client();
    pile_up(OUTPUT_BYTES);
    int behind = greeted_client();
    pile_up(3 * (size_t)MIB);
    ck_assert_uint_gt(network_excess_bytes(network), MIB);

    ck_assert(send_frame(behind, 20) && send_frame(connect_client(), 30));
    TURN_UNTIL(heard.frames >= 3);
    ck_assert(heard.frames == 3 && heard.last_size == 30 - FRAME_PREFIX_BYTES);
    TURN_UNTIL(recv(behind, received, sizeof(received), MSG_DONTWAIT) && heard.frames == 4);
}

/* At a review, or at once if it is far over. */
START_TEST(the_client_with_the_most_unread_is_closed_when_all_output_is_over_its_limit)
{
    start_with_small_sockets(_i ? LONG_MS : 200);
    greeted_client();
    uint64_t fullest = heard.last_id;
    pile_up(_i ? 2 * OUTPUT_BYTES : OUTPUT_BYTES - MIB);
    greeted_client();
    ck_assert_uint_eq(heard.closes, 0);
    network_send(network, heard.last_id, make_frame(10 * (size_t)MIB));
    ck_assert_int_eq(network_excess_bytes(network) == 0, _i);
    TURN_UNTIL(heard.closes);
    ck_assert(heard.closes == 1 && heard.last_id == fullest && !network_excess_bytes(network));
}

static int greeted_peer(uint64_t stall_timeout_ms)
{
    peer_bytes = MIB;
    start(10, MIB, stall_timeout_ms);
    setsockopt(evconnlistener_get_fd(listening), SOL_SOCKET, SO_SNDBUF, &(int){65536}, sizeof(int));
    standing = NODE_PEER;
    int peer = greeted_client();
    standing = NODE_CLIENT;
    return peer;
}

START_TEST(frames_for_a_peer_hold_answers_back_until_it_is_closed_for_reading_nothing)
{
    greeted_peer(1000);
    network_send(network, heard.last_id, make_frame((size_t)3 * MIB));
    ck_assert_uint_gt(network_excess_bytes(network), MIB);
    TURN_UNTIL(heard.closes);
    ck_assert_uint_eq(network_excess_bytes(network), 0);
}

/* The peer reads a little at each turn, through several reviews. */
START_TEST(a_slow_peer_is_waited_for_even_with_the_largest_frame)
{
    int peer = greeted_peer(4000);
    pile_up(LIMIT_FRAME_BYTES);
    for (size_t left = FRAME_PREFIX_BYTES + LIMIT_FRAME_BYTES; left; turn()) {
        ssize_t count = recv(peer, received, sizeof(received), MSG_DONTWAIT);
        left -= count > 0 ? (size_t)count : 0;
        ck_assert_uint_eq(heard.closes, 0);
    }
}

/* The frames come from the peer itself, or from a client that has them forwarded. */
START_TEST(whoever_piles_up_frames_for_a_peer_waits_for_it_and_others_do_not)
{
    int peer = greeted_peer(LONG_MS);
    uint64_t peer_id = heard.last_id;
    int sender = _i ? peer : greeted_client();
    int bystander = greeted_client();
    size_t before = heard.frames;
    forward_to = peer_id;
    size_t sent = 0;
    while (sent < 50 && send_frame(sender, MIB / 2))
        sent++;
    ck_assert_uint_lt(heard.frames - before, 8);
    ck_assert_uint_le(network_excess_bytes(network), BORROWED_BYTES + MIB);

    ck_assert(send_frame(bystander, 30));
    TURN_UNTIL(heard.last_size == 30 - FRAME_PREFIX_BYTES);
    while (heard.frames <= before + sent) {
        while (recv(peer, received, sizeof(received), MSG_DONTWAIT) > 0)
            network_flush(network);
        turn();
    }
    ck_assert_uint_eq(heard.closes, 0);
}

static int unsent_bytes(int client)
{
    int bytes;
    ck_assert_int_eq(ioctl(client, TIOCOUTQ, &bytes), 0);
    return bytes;
}

START_TEST(large_frames_take_turns_and_small_ones_pass)
{
    start(10, MIB / 4, LONG_MS);
    setsockopt(evconnlistener_get_fd(listening), SOL_SOCKET, SO_RCVBUF, &(int){65536}, sizeof(int));
    int first = greeted_client();
    int second = greeted_client();
    ck_assert(send_part(first, MIB, 0, MIB / 2));
    /* It has the turn once more than the pool has been read. The server's socket holds little. */
    TURN_UNTIL(unsent_bytes(first) == 0);
    ck_assert(send_frame(second, MIB - 1));
    ck_assert(send_frame(connect_client(), 10));
    TURN_UNTIL(heard.frames > 2);
    ck_assert(heard.frames == 3 && heard.last_size == 10 - FRAME_PREFIX_BYTES);

    if (_i)
        close(first);
    else
        ck_assert(send_part(first, MIB, MIB / 2, MIB));
    TURN_UNTIL(heard.last_size == MIB - 1 - FRAME_PREFIX_BYTES);
}

START_TEST(another_protocol_or_a_large_frame_before_the_greeting_is_told_why)
{
    start(1, MIB, LONG_MS);
    int client = connect_client();
    ck_assert_int_eq(send(client, _i ? "\0\0\x10\1" : "GET ", 4, 0), 4);
    assert_refused(client, WIRE__STATUS__TOO_LARGE);
    ck_assert(heard.frames == 0 && heard.closes == 0);
}

START_TEST(one_connection_too_many_closes_the_quietest_client_but_never_a_peer)
{
    start(2, MIB, LONG_MS);
    standing = NODE_PEER;
    greeted_client();
    standing = NODE_CLIENT;
    int oldest = greeted_client();
    int quietest = greeted_client();
    ck_assert(send_frame(oldest, 10));
    TURN_UNTIL(heard.frames == 4);
    int stranger = connect_client();
    assert_refused(quietest, WIRE__STATUS__UNAVAILABLE);
    for (int i = 0; i < 5; i++) {
        int next = connect_client();
        assert_refused(stranger, WIRE__STATUS__UNAVAILABLE);
        stranger = next;
    }
    ck_assert_uint_eq(heard.closes, 1);
}

START_TEST(a_burst_of_clients_that_have_hung_up_pushes_out_none_that_is_alive)
{
    start(100, MIB, LONG_MS);
    int alive = greeted_client();
    struct frame *greeting = make_frame(6);
    for (int i = 0; i < 120; i++) {
        int gone = connect_client();
        ck_assert_int_eq(send(gone, greeting->data, greeting->size, 0), greeting->size);
        close(gone);
    }
    free(greeting);
    TURN_UNTIL(heard.closes >= 120);
    ck_assert(recv(alive, received, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN);
}

START_TEST(a_greeting_that_never_ends_and_a_client_that_is_long_idle_are_closed)
{
    idle_timeout_ms = _i ? LONG_MS : 50;
    standing = _i ? NODE_STRANGER : NODE_CLIENT;
    start(10, MIB, _i ? 500 : LONG_MS);
    int client = greeted_client();
    while (!heard.closes) {
        if (_i)
            send_frame(client, 10);
        turn();
    }
    read_to_end(client);
}

START_TEST(accepting_resumes_after_descriptors_ran_out)
{
    start(10, MIB, LONG_MS);
    int client = connect_client();
    int next_free = dup(client);
    close(next_free);
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)next_free, usual.rlim_max});
    bool sent = send_frame(client, 10);
    setrlimit(RLIMIT_NOFILE, &usual);
    ck_assert(sent && heard.frames == 0);
    TURN_UNTIL(heard.frames);
}

void suite_fill(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, stop);
    tcase_add_loop_test(tests, frames_sent_while_dialling_arrive_in_order, 0, 2);
    tcase_add_loop_test(tests, a_dial_that_fails_is_reported_later_and_once, 0, 2);
    tcase_add_test(tests, closing_writes_what_was_sent_and_no_event_follows);
    tcase_add_test(tests, silence_is_allowed_only_after_a_greeting_and_between_frames);
    tcase_add_loop_test(tests, a_client_that_does_not_read_is_not_read_but_a_peer_is, 0, 2);
    tcase_add_test(tests, while_all_output_is_over_its_limit_only_clients_that_have_none_are_read);
    tcase_add_test(tests,
                   frames_for_a_peer_hold_answers_back_until_it_is_closed_for_reading_nothing);
    tcase_add_test(tests, a_slow_peer_is_waited_for_even_with_the_largest_frame);
    tcase_add_loop_test(tests, whoever_piles_up_frames_for_a_peer_waits_for_it_and_others_do_not, 0,
                        2);
    tcase_add_loop_test(tests, large_frames_take_turns_and_small_ones_pass, 0, 2);
    tcase_add_loop_test(
        tests, the_client_with_the_most_unread_is_closed_when_all_output_is_over_its_limit, 0, 2);
    tcase_add_loop_test(tests, another_protocol_or_a_large_frame_before_the_greeting_is_told_why, 0,
                        2);
    tcase_add_test(tests, one_connection_too_many_closes_the_quietest_client_but_never_a_peer);
    tcase_add_loop_test(tests, a_greeting_that_never_ends_and_a_client_that_is_long_idle_are_closed,
                        0, 2);
    tcase_add_test(tests, a_burst_of_clients_that_have_hung_up_pushes_out_none_that_is_alive);
    tcase_add_test(tests, accepting_resumes_after_descriptors_ran_out);
}
