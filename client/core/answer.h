/* Checks on a successful response, made once here so that nothing that reads it need check. */
#pragma once

#include "client/core/session.h"

/* Whether the response has the result that proto/operations.h names, and that result is sound. */
bool answer_fits(const Wire__Request *request, const Wire__Response *response);
/* NULL is allowed. */
void client_answer_free(struct client_answer *answer);
