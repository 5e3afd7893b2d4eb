/* A request's arguments, as the details of its event. They are read from the schema, so a new
 * operation or field needs nothing here. Text may be a body or a secret, so it is given only by its
 * size unless it is known to be a name or a message's key. */
#pragma once

#include "proto/arena.h"
#include "proto/audit.pb-c.h"
#include "proto/client.pb-c.h"

/* What these add to the event lasts as long as `arena` and the request. */
void details_describe(Wire__AuditEvent *event, struct arena *arena, const Wire__Request *request);
void details_add(Wire__AuditEvent *event, struct arena *arena, const char *name, const char *value);
