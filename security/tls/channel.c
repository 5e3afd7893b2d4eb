#include "security/tls/channel.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

bool channel_secure(struct channel *channel, const struct tls *tls, const char *host)
{
    channel->ssl = tls_begin(tls, host);
    channel->awaits_first_byte = !host;
    return channel->ssl && tls_attach(tls, channel->ssl, channel->socket);
}

void channel_close(struct channel *channel)
{
    SSL_free(channel->ssl);
    if (channel->socket >= 0)
        close(channel->socket);
    *channel = (struct channel){.socket = -1};
}

/* ---- Failures */

/* Records why an OpenSSL call has failed, unless it only has to wait for the socket. */
static void note_outcome(struct channel *channel, int result)
{
    int error = SSL_get_error(channel->ssl, result);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        return;
    long verdict = SSL_get_verify_result(channel->ssl);
    if (error != SSL_ERROR_SSL) {
        channel->fault = CHANNEL_ENDED;
    } else if (verdict != X509_V_OK) {
        channel->fault = CHANNEL_UNTRUSTED;
        channel->detail = X509_verify_cert_error_string(verdict);
    } else if (ERR_GET_REASON(ERR_peek_error()) == SSL_R_WRONG_VERSION_NUMBER) {
        channel->fault = CHANNEL_PLAINTEXT;
    } else {
        channel->fault = CHANNEL_GARBLED;
        channel->detail = ERR_reason_error_string(ERR_peek_error());
    }
    ERR_clear_error();
    /* What was read before the failure is returned first, so poll() must ask for another read. */
    shutdown(channel->socket, SHUT_RD);
}

static ssize_t result_of(const struct channel *channel, size_t done)
{
    if (done)
        return (ssize_t)done;
    errno = !channel->fault ? EAGAIN : channel->fault == CHANNEL_ENDED ? ECONNRESET : EPROTO;
    return -1;
}

bool channel_explain(const struct channel *channel, char *text, size_t size)
{
    const char *detail = channel->detail ? channel->detail : "no reason given";
    if (channel->fault == CHANNEL_UNTRUSTED)
        (void)snprintf(text, size,
                       "its certificate is not accepted: %s; it must name the host that is "
                       "called, and be signed by --tls-ca",
                       detail);
    else if (channel->fault == CHANNEL_PLAINTEXT)
        (void)snprintf(text, size, "it does not speak TLS; use TLS at both ends, or at neither");
    else if (channel->fault == CHANNEL_GARBLED)
        (void)snprintf(text, size, "TLS failed: %s", detail);
    return channel->fault > CHANNEL_ENDED;
}

/* ---- Reading */

static size_t total_size(const struct iovec *parts, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += parts[i].iov_len;
    return size;
}

/* Tells a client that speaks plaintext from one that begins a TLS handshake. */
static void check_first_byte(struct channel *channel)
{
    uint8_t first;
    ssize_t count = recv(channel->socket, &first, 1, MSG_PEEK);
    channel->awaits_first_byte = count < 0 && (errno == EAGAIN || errno == EINTR);
    if (count != 1 || first == SSL3_RT_HANDSHAKE)
        return;
    channel->fault = CHANNEL_PLAINTEXT;
    SSL_free(channel->ssl);
    channel->ssl = NULL;
    /* Closing with bytes unread would reset the connection, and could lose the refusal. */
    uint8_t unwanted[CHANNEL_RECORD_BYTES];
    recv(channel->socket, unwanted, sizeof(unwanted), 0);
}

static ssize_t read_records(struct channel *channel, const struct iovec *parts, size_t count)
{
    size_t room = total_size(parts, count);
    size_t done = 0;
    ERR_clear_error();
    for (size_t i = 0; i < count; i++) {
        for (size_t at = 0, size; at < parts[i].iov_len; at += size, done += size) {
            if (done && !SSL_pending(channel->ssl) && room - done < CHANNEL_RECORD_BYTES)
                return (ssize_t)done;
            uint8_t *place = (uint8_t *)parts[i].iov_base + at;
            if (!SSL_read_ex(channel->ssl, place, parts[i].iov_len - at, &size)) {
                note_outcome(channel, 0);
                return result_of(channel, done);
            }
        }
    }
    return (ssize_t)done;
}

ssize_t channel_readv(struct channel *channel, const struct iovec *parts, size_t count)
{
    if (!channel->ssl && !channel->fault)
        return readv(channel->socket, parts, (int)count);
    if (channel->awaits_first_byte)
        check_first_byte(channel);
    return channel->awaits_first_byte || channel->fault ? result_of(channel, 0)
                                                        : read_records(channel, parts, count);
}

/* ---- Writing */

struct cursor {
    const struct iovec *part;
    size_t at;
};

/* Returns the next `size` bytes. If they span several parts they are copied to `gathered`, so that
 * small frames share a record. */
static const void *next_record(struct cursor *cursor, size_t size, uint8_t *gathered)
{
    for (size_t done = 0; done < size;) {
        const uint8_t *from = (const uint8_t *)cursor->part->iov_base + cursor->at;
        size_t step = MIN(size - done, cursor->part->iov_len - cursor->at);
        cursor->at += step;
        if (cursor->at == cursor->part->iov_len)
            *cursor = (struct cursor){cursor->part + 1, 0};
        if (step == size)
            return from;
        if (step)
            memcpy(gathered + done, from, step);
        done += step;
    }
    return gathered;
}

static ssize_t write_records(struct channel *channel, const struct iovec *parts, size_t count)
{
    uint8_t gathered[CHANNEL_RECORD_BYTES];
    struct cursor cursor = {parts, 0};
    size_t total = total_size(parts, count);
    size_t done = 0;
    ERR_clear_error();
    for (size_t written; done < total; done += written) {
        size_t size = MIN(total - done, CHANNEL_RECORD_BYTES);
        if (!SSL_write_ex(channel->ssl, next_record(&cursor, size, gathered), size, &written)) {
            note_outcome(channel, 0);
            return result_of(channel, done);
        }
    }
    return (ssize_t)done;
}

ssize_t channel_writev(struct channel *channel, const struct iovec *parts, size_t count)
{
    if (!channel->ssl) {
        struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = count};
        return sendmsg(channel->socket, &message, MSG_NOSIGNAL);
    }
    return channel->awaits_first_byte || channel->fault ? result_of(channel, 0)
                                                        : write_records(channel, parts, count);
}

bool channel_awaits_room(struct channel *channel, bool has_output)
{
    if (!channel->ssl || channel->fault || SSL_is_init_finished(channel->ssl))
        return has_output;
    /* A handshake that found the socket full is resumed here, as the owner may have nothing to
     * write. */
    if (SSL_want_write(channel->ssl)) {
        ERR_clear_error();
        int result = SSL_do_handshake(channel->ssl);
        if (result == 1)
            return has_output;
        note_outcome(channel, result);
    }
    return SSL_want_write(channel->ssl);
}
