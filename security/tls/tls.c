#include "security/tls/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

struct tls {
    SSL_CTX *context;
    BIO_METHOD *quiet_socket; /* OpenSSL's own uses write(), which raises SIGPIPE */
};

/* ---- Files */

static bool file_failed(struct tls_error *error, const char *path, const char *what)
{
    unsigned long first = ERR_peek_error();
    if (ERR_SYSTEM_ERROR(first))
        (void)snprintf(error->text, sizeof(error->text), "cannot read %s: %s", path,
                       strerror(ERR_GET_REASON(first)));
    else
        (void)snprintf(error->text, sizeof(error->text), "%s is not %s", path, what);
    ERR_clear_error();
    return false;
}

static bool load_identity(SSL_CTX *context, const struct tls_files *files, struct tls_error *error)
{
    /* Without a passphrase to try, OpenSSL would ask the terminal for one. */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");
    if (SSL_CTX_use_certificate_chain_file(context, files->cert) != 1)
        return file_failed(error, files->cert, "a usable certificate in PEM form");
    if (X509_cmp_current_time(X509_get0_notAfter(SSL_CTX_get0_certificate(context))) < 0)
        return file_failed(error, files->cert, "valid any more: it has expired, so renew it");
    if (SSL_CTX_use_PrivateKey_file(context, files->key, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(context) != 1)
        return file_failed(error, files->key,
                           "the certificate's private key, in PEM form and without a passphrase");
    return true;
}

static bool load_files(SSL_CTX *context, const struct tls_files *files, struct tls_error *error)
{
    if (!files->ca)
        SSL_CTX_set_default_verify_paths(context);
    ERR_clear_error();
    if (files->ca && SSL_CTX_load_verify_file(context, files->ca) != 1)
        return file_failed(error, files->ca, "a list of authorities' certificates in PEM form");
    return !files->cert || load_identity(context, files, error);
}

bool tls_reload(struct tls *tls, const struct tls_files *files, struct tls_error *error)
{
    *error = (struct tls_error){"out of memory"};
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    if (!context || !load_files(context, files, error)) {
        SSL_CTX_free(context);
        return false;
    }
    /* An intermediate authority may be trusted without its root. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    /* Frames and HTTP bodies carry their lengths, so truncation is noticed without TLS's help. */
    SSL_CTX_set_options(context,
                        SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS |
                                  SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_free(tls->context);
    tls->context = context;
    return true;
}

/* ---- The socket */

static int socket_of(BIO *bio)
{
    return (int)(intptr_t)BIO_get_data(bio);
}

static int socket_result(BIO *bio, ssize_t count, int direction)
{
    BIO_clear_retry_flags(bio);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        BIO_set_flags(bio, direction | BIO_FLAGS_SHOULD_RETRY);
    return (int)count;
}

static int socket_read(BIO *bio, char *data, int size)
{
    return socket_result(bio, recv(socket_of(bio), data, (size_t)size, 0), BIO_FLAGS_READ);
}

static int socket_write(BIO *bio, const char *data, int size)
{
    return socket_result(bio, send(socket_of(bio), data, (size_t)size, MSG_NOSIGNAL),
                         BIO_FLAGS_WRITE);
}

static long socket_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

bool tls_attach(const struct tls *tls, SSL *ssl, int socket)
{
    BIO *bio = BIO_new(tls->quiet_socket);
    if (!bio)
        return false;
    BIO_set_data(bio, (void *)(intptr_t)socket); // NOLINT(performance-no-int-to-ptr)
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    return true;
}

/* ---- Life */

struct tls *tls_create(const struct tls_files *files, struct tls_error *error)
{
    *error = (struct tls_error){"out of memory"};
    struct tls *tls = calloc(1, sizeof(*tls));
    if (tls)
        tls->quiet_socket = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "socket without SIGPIPE");
    if (!tls || !tls->quiet_socket || !tls_reload(tls, files, error)) {
        tls_free(tls);
        return NULL;
    }
    BIO_meth_set_read(tls->quiet_socket, socket_read);
    BIO_meth_set_write(tls->quiet_socket, socket_write);
    BIO_meth_set_ctrl(tls->quiet_socket, socket_control);
    return tls;
}

void tls_free(struct tls *tls)
{
    if (!tls)
        return;
    SSL_CTX_free(tls->context);
    BIO_meth_free(tls->quiet_socket);
    free(tls);
}

/* A final dot only keeps the resolver from trying its search domains. Certificates seldom have it,
 * and the name in the handshake must not. To OpenSSL an empty name means that any will do. */
static bool expect_host(SSL *ssl, const char *host)
{
    SSL_set_verify(ssl, SSL_VERIFY_PEER, NULL);
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host))
        return true;
    size_t size = strlen(host);
    char *name = strndup(host, size - (size && host[size - 1] == '.'));
    bool expected = name && *name && SSL_set1_host(ssl, name) && SSL_add1_host(ssl, host) &&
                    SSL_set_tlsext_host_name(ssl, name);
    free(name);
    return expected;
}

SSL *tls_begin(const struct tls *tls, const char *host)
{
    SSL *ssl = SSL_new(tls->context);
    if (!ssl || (host && !expect_host(ssl, host))) {
        SSL_free(ssl);
        return NULL;
    }
    if (host)
        SSL_set_connect_state(ssl);
    else
        SSL_set_accept_state(ssl);
    return ssl;
}
