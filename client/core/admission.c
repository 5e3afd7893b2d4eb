#include "client/core/admission.h"

#include "client/core/core.h"

#include <ctype.h>

const char *client_session_set_key(struct client_session *session, const char *text)
{
    text += strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    struct slice key = slice_of_text(text + strspn(text, " \t\r\n"));
    while (key.size && isspace(key.data[key.size - 1]))
        key.size--;
    return key_text_split(key, session->key_id, session->secret);
}

void client_session_refused(struct client_session *session, uint64_t now_ms, uint64_t connection,
                            const char *reason)
{
    struct endpoint *endpoint = endpoint_of_connection(session, connection);
    bool greeting = endpoint && endpoint->state == ENDPOINT_DIALING;
    client_session_closed(session, now_ms, connection, reason);
    if (greeting)
        endpoint->refusal = SHARDQ_DENIED;
}
