/* Sends exchanges and handles their answers. It retries each until it is answered for good, or has
 * made no progress for the timeout. Every attempt has a new id, and only the answer to the latest
 * can end the exchange. */
#pragma once

#include "client/core/exchange.h"

/* Sends what is due, and ends or recalls what has waited too long. */
void dispatch_step(struct client_session *session);
/* Hands the answer to its exchange, or frees it. */
void dispatch_answer(struct client_session *session, struct endpoint *endpoint,
                     struct client_answer *answer);
/* Recalls the attempts whose endpoints have gone down. */
void dispatch_recall_lost(struct client_session *session);
