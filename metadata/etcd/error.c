#include "metadata/etcd/error.h"

#include "base/memory.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/param.h>

#define GATEWAY_REMEDY "if it is etcd, its JSON gateway is off: set `enable-grpc-gateway: true`"
#define CERTIFICATE_REMEDY "with --client-cert-auth, etcd's own certificate needs clientAuth"

static const struct {
    const char *text;
    enum etcd_error_kind kind;
    const char *remedy;
} known_errors[] = {
    {"database space exceeded", ETCD_ERROR_NO_SPACE,
     "compact and defragment etcd, then disarm its NOSPACE alarm"},
    {"not supported for learner", ETCD_ERROR_OF_MEMBER, "name its voting members in --etcd"},
    {"is a future revision", ETCD_ERROR_OF_MEMBER, NULL},
    {"authentication is not enabled", ETCD_ERROR_AUTH_IS_OFF, NULL},
    {"user name is empty", ETCD_ERROR_NEEDS_LOGIN, "it has authentication on, so give --etcd-user"},
    {"invalid auth token", ETCD_ERROR_NEEDS_LOGIN, NULL},
    {"revision of auth store is old", ETCD_ERROR_NEEDS_LOGIN, NULL},
    {"revision in header is old", ETCD_ERROR_NEEDS_LOGIN, NULL},
    /* The gateway calls its own member, and shows the member's certificate as a client's. Which
     * of these it says when that is rejected depends on timing and on the version of TLS. */
    {"connection closed", ETCD_ERROR_OF_MEMBER, CERTIFICATE_REMEDY},
    {"tls: bad certificate", ETCD_ERROR_OF_MEMBER, CERTIFICATE_REMEDY},
};

static void quote(struct etcd_error *error, long status, struct slice text)
{
    while (text.size && isspace(text.data[text.size - 1]))
        text.size--;
    (void)snprintf(error->quote, sizeof error->quote, "HTTP %ld: %.*s", status,
                   (int)MIN(text.size, sizeof error->quote),
                   text.size ? (const char *)text.data : "");
    for (char *letter = error->quote; *letter; letter++)
        if (*letter < ' ' || *letter > '~')
            *letter = ' ';
}

struct etcd_error etcd_error_read(const struct http_exchange *exchange, const json_t *response)
{
    const char *message = json_string_value(json_object_get(response, "message"));
    long status = exchange->status;
    struct etcd_error error = {.kind = ETCD_ERROR_OF_MEMBER};
    quote(&error, status, message ? slice_of_text(message) : buffer_slice(&exchange->reply));
    for (size_t i = 0; message && i < COUNT_OF(known_errors); i++) {
        if (strstr(message, known_errors[i].text)) {
            error.kind = known_errors[i].kind;
            error.remedy = known_errors[i].remedy;
            return error;
        }
    }
    if (status == 404)
        error.remedy = GATEWAY_REMEDY;
    else if (message && status == 401)
        error.kind = ETCD_ERROR_NEEDS_LOGIN;
    else if (message && (status == 400 || status == 403))
        error.kind = ETCD_ERROR_REFUSAL;
    return error;
}
