#include "server/http/login.h"

#include "gateway/core/audit.h"
#include "server/http/http.h"
#include "server/state.h"

bool login_require(struct evhttp_request *request, const struct server *server,
                   const struct access_key **key)
{
    struct http_request parsed = http_read_request(server->http, request);
    struct http_login login = http_log_in(server->gateway, &parsed);
    free((void *)parsed.headers);
    *key = login.key;
    if (login.challenge)
        evhttp_add_header(evhttp_request_get_output_headers(request), "WWW-Authenticate",
                          LOGIN_CHALLENGE);
    if (login.refusal)
        http_reply_text(request, login.challenge ? HTTP_UNAUTHORIZED : HTTP_FORBIDDEN,
                        login.refusal);
    return !login.refusal;
}

bool login_require_everywhere(struct evhttp_request *request, const struct server *server,
                              const struct access_key *key)
{
    if (!key || access_allows_everywhere(key, ACCESS_MONITOR))
        return true;
    char address[CLIENT_ADDRESS_BYTES];
    http_client_address(request, address);
    gateway_audit(server->gateway, WIRE__AUDIT_PROTOCOL__HTTP, address,
                  (struct audit_report){.act = "monitor",
                                        .key_id = key->id,
                                        .denial = WIRE__DENIAL__NO_RIGHT,
                                        .right = ACCESS_MONITOR});
    http_reply_text(request, HTTP_FORBIDDEN,
                    "this access key lacks the right monitor=*; use another key, or add that to "
                    "its line in --auth-file");
    return false;
}
