/* What a session's driver adds for nodes that do not admit everyone. */
#ifndef SHARDQ_CLIENT_CORE_ADMISSION_H
#define SHARDQ_CLIENT_CORE_ADMISSION_H

#include "client/core/session.h"

/* Takes ID:SECRET, with any byte order mark and line end that its file had, before the first call.
 * Returns NULL, or what is wrong with the text. */
const char *client_session_set_key(struct client_session *session, const char *text);

/* As client_session_closed(), for a cause that trying again will not cure, such as a certificate
 * that is not trusted. Once every node has refused, calls fail with SHARDQ_DENIED. */
void client_session_refused(struct client_session *session, uint64_t now_ms, uint64_t connection,
                            const char *reason);

#endif
