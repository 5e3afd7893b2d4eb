/* Two channels on a pair of sockets with little room, driven by nothing but what poll() says. */
#include "security/tls/channel.h"
#include "tests/unit/scratch_folder.h"

#include <errno.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>

enum {
    STREAM_BYTES = 1 << 20,
    DAY_S = 24 * 60 * 60,
};

struct tls_end {
    struct channel channel;
    size_t offered, sent, received;
};

static struct tls *tls;
static struct tls_end ends[2]; /* the caller, and the callee */
static uint8_t stream[STREAM_BYTES];
static unsigned seed;

/* Self-signed for `node`, with its key, in one file. It is so long that the handshake must wait. */
static struct tls *certify(long ends_in_s, struct tls_error *error)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *cert = X509_new();
    X509_set_version(cert, X509_VERSION_3);
    X509_gmtime_adj(X509_getm_notBefore(cert), -2L * DAY_S);
    X509_gmtime_adj(X509_getm_notAfter(cert), ends_in_s);
    X509_set_pubkey(cert, key);
    static char names[30000];
    char *end = stpcpy(names, "DNS:node");
    while (end < names + sizeof(names) - 64)
        end = stpcpy(end, ",DNS:a-name-that-only-takes-up-room");
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, NULL, NID_subject_alt_name, names);
    X509_add_ext(cert, extension, -1);
    X509_sign(cert, key, EVP_sha256());
    FILE *file = fopen("pem", "we");
    ck_assert(PEM_write_X509(file, cert) && PEM_write_PrivateKey(file, key, 0, 0, 0, 0, 0));
    ck_assert_int_eq(fclose(file), 0);
    X509_EXTENSION_free(extension);
    X509_free(cert);
    EVP_PKEY_free(key);
    return tls_create(&(struct tls_files){"pem", "pem", "pem"}, error);
}

static void connect_ends(const char *host)
{
    struct tls_error error;
    tls = certify(DAY_S, &error);
    ck_assert_msg(tls, "%s", error.text);
    int pair[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    for (int i = 0; i < 2; i++) {
        setsockopt(pair[i], SOL_SOCKET, SO_SNDBUF, &(int){1}, sizeof(int));
        ends[i] = (struct tls_end){.channel.socket = pair[i]};
        ck_assert(channel_secure(&ends[i].channel, tls, i == 0 ? host : NULL));
    }
}

static void part_ends(void)
{
    channel_close(&ends[0].channel);
    channel_close(&ends[1].channel);
    tls_free(tls);
}

static size_t some_size(void)
{
    return (size_t)rand_r(&seed) % (rand_r(&seed) % 2 ? 100 : 40000);
}

/* What was offered once is offered again, with more, and cut up in another way. */
static void write_some(struct tls_end *end)
{
    size_t more = 1 + some_size();
    end->offered = MIN(STREAM_BYTES, end->offered + more);
    size_t first = some_size() % (end->offered - end->sent);
    struct iovec parts[] = {{stream + end->sent, first},
                            {stream + end->sent + first, end->offered - end->sent - first}};
    ssize_t count = channel_writev(&end->channel, parts, 2);
    end->sent += count > 0 ? (size_t)count : 0;
}

static void read_some(struct tls_end *end)
{
    static uint8_t room[CHANNEL_RECORD_BYTES + 80000];
    size_t first = some_size();
    struct iovec parts[] = {{room, first}, {room + first, CHANNEL_RECORD_BYTES + some_size()}};
    ssize_t count = channel_readv(&end->channel, parts, 2);
    if (count <= 0)
        return;
    ck_assert(memcmp(room, stream + end->received, (size_t)count) == 0);
    end->received += (size_t)count;
}

/* Until neither socket has an event, or the caller has failed. */
static void exchange(void)
{
    write_some(&ends[0]);
    for (bool stirred = true; stirred && !ends[0].channel.fault;) {
        stirred = false;
        for (struct tls_end *end = ends; end < ends + 2; end++) {
            bool writing = channel_awaits_room(&end->channel, end->sent < STREAM_BYTES);
            struct pollfd entry = {end->channel.socket, POLLIN | (writing ? POLLOUT : 0), 0};
            stirred |= poll(&entry, 1, 0) > 0;
            if (entry.revents & POLLIN)
                read_some(end);
            if (entry.revents & POLLOUT && end->sent < STREAM_BYTES)
                write_some(end);
        }
    }
}

START_TEST(every_byte_arrives_without_a_read_or_write_that_poll_did_not_ask_for)
{
    seed = (unsigned)suite_seed() + (unsigned)_i;
    for (size_t i = 0; i < STREAM_BYTES; i++)
        stream[i] = (uint8_t)rand_r(&seed);
    connect_ends("node");
    exchange();
    ck_assert_uint_eq(ends[0].received, STREAM_BYTES);
    ck_assert_uint_eq(ends[1].received, STREAM_BYTES);
    part_ends();
}

START_TEST(nothing_is_sent_to_another_name)
{
    connect_ends("other");
    exchange();
    ck_assert_int_eq(ends[0].channel.fault, CHANNEL_UNTRUSTED);
    ck_assert_uint_eq(ends[0].sent, 0);
    ck_assert_ptr_null(tls_begin(tls, ""));
    part_ends();
}

START_TEST(writing_to_an_end_that_has_gone_raises_no_signal)
{
    connect_ends("node");
    exchange();
    channel_close(&ends[1].channel);
    ck_assert_int_eq(channel_writev(&ends[0].channel, &(struct iovec){stream, 1}, 1), -1);
    ck_assert_int_eq(errno, ECONNRESET);
    part_ends();
}

START_TEST(an_expired_certificate_is_refused_by_its_owner)
{
    struct tls_error error;
    ck_assert_ptr_null(certify(-DAY_S, &error));
    ck_assert_ptr_nonnull(strstr(error.text, "expired"));
}

void suite_fill(TCase *tests)
{
    tcase_add_checked_fixture(tests, scratch_folder_enter, scratch_folder_leave);
    tcase_add_loop_test(tests, every_byte_arrives_without_a_read_or_write_that_poll_did_not_ask_for,
                        0, 4);
    tcase_add_test(tests, nothing_is_sent_to_another_name);
    tcase_add_test(tests, writing_to_an_end_that_has_gone_raises_no_signal);
    tcase_add_test(tests, an_expired_certificate_is_refused_by_its_owner);
}
