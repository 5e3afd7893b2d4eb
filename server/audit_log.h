/* Writes the audit log's events into the server's log. docs/security.md lists their fields. */
#pragma once

#include "proto/audit.pb-c.h"

void audit_log_write(const Wire__AuditEvent *event);
