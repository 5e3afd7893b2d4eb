/* The first step of each route, named as its operationId in openapi.json is. */
#pragma once

#include "gateway/http/job.h"

/* messages/ */
api_step api_enqueue, api_receive, api_dequeue, api_ack, api_nack, api_extend, api_peek, api_read;

/* queues/ */
api_step api_list_queues, api_show_queue, api_list_groups;
api_step api_create_queue, api_update_queue, api_delete_queue, api_pause, api_resume;
api_step api_create_group, api_delete_group, api_seek_group;
api_step api_purge, api_skip, api_redrive, api_cancel_redrive, api_list_blocked;
api_step api_promote, api_cancel_promotion, api_unmirror;

/* cluster/ */
api_step api_show_cluster, api_show_ring, api_list_stats, api_show_identity;
