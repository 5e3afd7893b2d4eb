#include "server/certificates.h"

#include "server/log.h"
#include "server/monitoring/exposition.h"
#include "server/system.h"

#include <event2/event.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <time.h>

enum {
    DAY_SECONDS = 24 * 60 * 60,
    WARNING_SECONDS = 14 * DAY_SECONDS, /* packaging/alerts.yml has the same */
    CHECK_SECONDS = 60,
    WARNING_BYTES = 200,
};

static const char *const flags[CERTIFICATE_FILES] = {
    [CERTIFICATE_OF_NODE] = "tls-cert",
    [CERTIFICATE_AUTHORITIES] = "tls-ca",
    [CERTIFICATE_FOR_ETCD] = "etcd-cert",
    [CERTIFICATE_AUTHORITIES_OF_ETCD] = "etcd-ca",
};

/* 0 if the file has no certificate that can be read. */
static int64_t first_expiry(const char *path)
{
    int64_t first = 0;
    BIO *file = BIO_new_file(path, "r");
    for (X509 *each; file && (each = PEM_read_bio_X509_AUX(file, NULL, NULL, ""));) {
        struct tm end;
        if (ASN1_TIME_to_tm(X509_get0_notAfter(each), &end) && (!first || timegm(&end) < first))
            first = timegm(&end);
        X509_free(each);
    }
    BIO_free(file);
    ERR_clear_error();
    return first;
}

/* A file that is being replaced may be unreadable for a moment, and then the last date stands. */
static void read_file(struct certificates *self, enum certificate_file file)
{
    int64_t expires_at = self->paths[file] ? first_expiry(self->paths[file]) : 0;
    if (!expires_at || expires_at == self->expires_at[file])
        return;
    self->expires_at[file] = expires_at;
    self->warn_again_at[file] = 0;
}

static void explain(const struct certificates *self, enum certificate_file file, int64_t now,
                    char text[WARNING_BYTES])
{
    char date[32];
    struct tm utc;
    strftime(date, sizeof(date), "%FT%TZ", gmtime_r(&(time_t){self->expires_at[file]}, &utc));
    snprintf(text, WARNING_BYTES, "a certificate in --%s %s at %s; replace it, and send SIGHUP",
             flags[file], self->expires_at[file] < now ? "expired" : "expires", date);
}

static void warn(struct certificates *self)
{
    int64_t now = (int64_t)(system_now().wall_ms / 1000);
    int64_t soonest = INT64_MAX;
    char text[WARNING_BYTES];
    node_set_certificate_warning(self->node, "");
    for (enum certificate_file file = 0; file < CERTIFICATE_FILES; file++) {
        int64_t expires_at = self->expires_at[file];
        if (!expires_at || expires_at - now >= WARNING_SECONDS)
            continue;
        explain(self, file, now, text);
        if (now >= self->warn_again_at[file]) {
            log_event(expires_at < now ? NODE_ERROR : NODE_WARNING, "%s", text);
            int64_t tomorrow = now + DAY_SECONDS;
            self->warn_again_at[file] =
                expires_at >= now && expires_at < tomorrow ? expires_at + 1 : tomorrow;
        }
        if (expires_at < soonest) {
            soonest = expires_at;
            node_set_certificate_warning(self->node, text);
        }
    }
}

/* The files for etcd are read for each new connection, so what is on disk is what counts. */
void certificates_reread(struct certificates *certificates, bool tls_reloaded)
{
    if (tls_reloaded) {
        read_file(certificates, CERTIFICATE_OF_NODE);
        read_file(certificates, CERTIFICATE_AUTHORITIES);
    }
    read_file(certificates, CERTIFICATE_FOR_ETCD);
    read_file(certificates, CERTIFICATE_AUTHORITIES_OF_ETCD);
    if (certificates->node)
        warn(certificates);
}

static void on_timer(evutil_socket_t unused, short what, void *certificates)
{
    (void)unused, (void)what;
    certificates_reread(certificates, false);
}

void certificates_open(struct certificates *certificates, const struct server_config *config,
                       struct event_base *base)
{
    *certificates = (struct certificates){
        .paths = {config->tls_cert, config->tls_ca, config->etcd.cert_file, config->etcd.ca_file}};
    certificates->timer = memory_must(event_new(base, -1, EV_PERSIST, on_timer, certificates));
    event_add(certificates->timer, &(struct timeval){.tv_sec = CHECK_SECONDS});
    certificates_reread(certificates, true);
}

void certificates_warn_through(struct certificates *certificates, struct node *node)
{
    certificates->node = node;
    warn(certificates);
}

void certificates_expose(const struct certificates *certificates, struct exposition *page)
{
    expose_family(page, "shardq_certificate_expiry_timestamp_seconds",
                  "When the first certificate in that flag's file expires, since 1970.");
    for (enum certificate_file file = 0; file < CERTIFICATE_FILES; file++) {
        if (certificates->expires_at[file] <= 0)
            continue;
        expose_label(page, "file", slice_of_text(flags[file]));
        expose_count(page, (uint64_t)certificates->expires_at[file]);
    }
}

void certificates_close(struct certificates *certificates)
{
    if (certificates->timer)
        event_free(certificates->timer);
}
