/* What the dashboard's page is told, as JSON. Bytes that users chose become printable text.
 * The caller frees each buffer. */
#pragma once

#include "client/core/session.h"
#include "cluster/node.h"
#include "security/access/access.h"

/* An array with the result in each answer, under the names that client.proto gives its fields.
 * Messages become an array of objects, with long values cut short. */
struct buffer dashboard_json_answers(const struct client_answer *answers);

/* The queues that `key` may monitor, and their stats as of the node's last survey. */
struct buffer dashboard_json_queues(const struct node *node, struct instant now,
                                    const struct access_key *key);

/* The ring in force and, during a change, the one that it is leaving. */
struct buffer dashboard_json_rings(const struct node *node);
