#include "gateway/core/audit.h"

#include "cluster/audit/denials.h"
#include "cluster/node.h"
#include "proto/binary.h"

struct audit_report audit_failed_login(const struct access_keys *keys, struct slice id)
{
    const struct access_key *key = access_find(keys, id);
    return (struct audit_report){.act = "login",
                                 .key_id = key ? key->id : NULL,
                                 .denial =
                                     key ? WIRE__DENIAL__WRONG_SECRET : WIRE__DENIAL__UNKNOWN_KEY};
}

void gateway_audit(struct gateway *gateway, Wire__AuditProtocol protocol, const char *address,
                   struct audit_report report)
{
    Wire__AuditEvent event = WIRE__AUDIT_EVENT__INIT;
    event.act = (char *)report.act;
    event.result = report.challenged ? DENIAL_CHALLENGED : report.denial ? "" : "ok";
    event.denial = report.denial;
    event.key_id = report.key_id ? (char *)report.key_id : "";
    event.address = (char *)address;
    event.protocol = protocol;
    event.queue = binary_of(report.queue);
    event.group = binary_of(report.group);
    Wire__AuditDetail right = WIRE__AUDIT_DETAIL__INIT;
    Wire__AuditDetail *details[] = {&right};
    if (report.right) {
        right.name = "right";
        right.value = binary_of(slice_of_text(access_right_name(report.right)));
        event.details = details;
        event.n_details = 1;
    }
    node_audit(gateway->sessions.node, &event);
}

void job_audit(const struct gateway_job *job, struct audit_report report)
{
    if (!report.key_id && job->session)
        report.key_id = job->session->key_id;
    gateway_audit(job->gateway, job->protocol->audited_as, job->address, report);
}
