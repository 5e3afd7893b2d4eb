#include "gateway/core/http.h"

#include "base/base64.h"
#include "gateway/core/audit.h"
#include "gateway/core/text.h"

enum {
    ENCODED_BYTES = 1024,
};

/* Sets `*key` to the key whose id was given, even if the secret is wrong. */
static Wire__Denial check_credentials(const struct access_keys *keys, struct slice header,
                                      const struct access_key **key)
{
    if (!header.size)
        return WIRE__DENIAL__NO_KEY;
    if (header.size > ENCODED_BYTES || !text_is_in_any_case(text_cut(&header, ' '), "Basic"))
        return WIRE__DENIAL__BAD_CREDENTIALS;
    while (text_begins(header, " ") || text_begins(header, "\t"))
        header = text_from(header, 1);
    char room[ENCODED_BYTES];
    struct slice decoded;
    if (!base64_decode(header, room, &decoded))
        return WIRE__DENIAL__BAD_CREDENTIALS;
    *key = access_log_in(keys, decoded);
    if (*key)
        return WIRE__DENIAL__NOT_DENIED;
    *key = access_find(keys, text_cut(&decoded, ':'));
    return *key ? WIRE__DENIAL__WRONG_SECRET : WIRE__DENIAL__UNKNOWN_KEY;
}

struct http_login http_log_in(struct gateway *gateway, const struct http_request *request)
{
    const struct access_keys *keys = gateway_keys(gateway);
    if (!keys)
        return (struct http_login){0};
    const struct access_key *key = NULL;
    bool exposed = !request->over_tls && !request->from_loopback;
    Wire__Denial denial =
        exposed ? WIRE__DENIAL__NO_TLS
                : check_credentials(keys, http_request_header(request, "Authorization"), &key);
    if (!denial)
        return (struct http_login){.key = key};
    /* A browser sends its login only after it has been asked for one. */
    bool routine = denial == WIRE__DENIAL__NO_KEY && http_request_only_reads(request);
    gateway_audit(gateway, WIRE__AUDIT_PROTOCOL__HTTP, request->address,
                  (struct audit_report){.act = "login",
                                        .key_id = key ? key->id : NULL,
                                        .denial = denial,
                                        .challenged = routine});
    if (exposed)
        return (struct http_login){
            .refusal =
                "a secret would cross the network in the clear; give the node --tls-cert and "
                "--tls-key, or come from its own machine, as through an SSH tunnel"};
    return (struct http_login){
        .refusal = "log in with an access key: its id as the user name, its secret as the password",
        .challenge = true};
}
