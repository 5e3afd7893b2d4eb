/* What a protocol has to tell the audit log.
 *
 * The node logs the acts and denials among a job's native calls by itself, with the job's protocol
 * and address. So a protocol reports only what it decides without a call: a failed login, a right
 * that it has checked itself, or a change to what the gateway alone keeps. */
#pragma once

#include "gateway/core/job.h"

/* Whatever does not apply is left zero. Nothing here may hold a secret or a body. */
struct audit_report {
    const char *act;    /* the native operation's name if there is one, or "login" */
    const char *key_id; /* only that of a key that exists: any other may be a misplaced secret */
    struct slice queue;
    struct slice group;
    Wire__Denial denial; /* without one, it is an act that has been carried out */
    unsigned right;      /* the one that the key lacks */
    bool challenged;     /* the denial only asks a client for the login that it has yet to offer */
};

/* The report of a wrong secret or an unknown key, given the id that the client has claimed. */
struct audit_report audit_failed_login(const struct access_keys *keys, struct slice id);

/* Without a `key_id`, the report has that of job_authorize(). */
void job_audit(const struct gateway_job *job, struct audit_report report);
/* For a request that has no job. */
void gateway_audit(struct gateway *gateway, Wire__AuditProtocol protocol, const char *address,
                   struct audit_report report);
