#include "server/http/login.h"

#include "base/base64.h"
#include "gateway/core/audit.h"
#include "server/http/http.h"
#include "server/state.h"

#include <strings.h>

enum {
    ENCODED_BYTES = 1024,
};

static bool refuse(struct evhttp_request *request, const struct server *server,
                   struct audit_report report, int status, const char *why)
{
    char address[CLIENT_ADDRESS_BYTES];
    http_client_address(request, address);
    gateway_audit(server->gateway, WIRE__AUDIT_PROTOCOL__HTTP, address, report);
    http_reply_text(request, status, why);
    return false;
}

static bool from_loopback(struct evhttp_request *request)
{
    struct evhttp_connection *connection = evhttp_request_get_connection(request);
    const struct sockaddr *peer = connection ? evhttp_connection_get_addr(connection) : NULL;
    return peer && address_is_loopback(peer);
}

static const struct access_key *log_in(const struct access_keys *keys, const char *header,
                                       struct audit_report *report)
{
    static const char scheme[] = "Basic ";
    report->denial = header ? WIRE__DENIAL__BAD_CREDENTIALS : WIRE__DENIAL__NO_KEY;
    if (!header || strncasecmp(header, scheme, strlen(scheme)) != 0 ||
        strlen(header) > ENCODED_BYTES)
        return NULL;
    const char *encoded = header + strlen(scheme);
    encoded += strspn(encoded, " \t");
    char room[ENCODED_BYTES] = "";
    struct slice decoded;
    if (!base64_decode(slice_of_text(encoded), room, &decoded))
        return NULL;
    *report = audit_failed_login(keys, (struct slice){(uint8_t *)room, strcspn(room, ":")});
    return access_log_in(keys, slice_of_text(room));
}

bool login_require(struct evhttp_request *request, const struct server *server,
                   const struct access_key **key)
{
    const struct access_keys *keys = gateway_keys(server->gateway);
    *key = NULL;
    if (!keys)
        return true;
    struct audit_report report = {.act = "login", .denial = WIRE__DENIAL__NO_TLS};
    if (!server->security.tls && !from_loopback(request))
        return refuse(request, server, report, HTTP_FORBIDDEN,
                      "a secret would cross the network in the clear; give the node --tls-cert "
                      "and --tls-key, or come from its own machine, as through an SSH tunnel");
    *key =
        log_in(keys, evhttp_find_header(evhttp_request_get_input_headers(request), "Authorization"),
               &report);
    if (*key)
        return true;
    evhttp_add_header(evhttp_request_get_output_headers(request), "WWW-Authenticate",
                      "Basic realm=\"shardq\"");
    return refuse(request, server, report, HTTP_UNAUTHORIZED,
                  "log in with an access key: its id as the user name, its secret as the password");
}

bool login_require_everywhere(struct evhttp_request *request, const struct server *server,
                              const struct access_key *key)
{
    if (!key || access_allows_everywhere(key, ACCESS_MONITOR))
        return true;
    struct audit_report report = {.act = "monitor",
                                  .key_id = key->id,
                                  .denial = WIRE__DENIAL__NO_RIGHT,
                                  .right = ACCESS_MONITOR};
    return refuse(request, server, report, HTTP_FORBIDDEN,
                  "this access key lacks the right monitor=*; use another key, or add that to its "
                  "line in --auth-file");
}
