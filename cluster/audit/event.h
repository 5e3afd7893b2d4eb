/* What the files of the audit log all do with an event. proto/audit.proto defines it. */
#pragma once

#include "cluster/env.h"

/* Gives the event to the driver, if that keeps an audit log. */
void audit_write(struct node_env *env, const Wire__AuditEvent *event);

/* The parts of one act have the same fingerprint: it covers who asked for what, and not the result.
 */
uint64_t audit_fingerprint(const Wire__AuditPart *part);

Wire__AuditPart *audit_copy_part(struct arena *arena, const Wire__AuditPart *part);
