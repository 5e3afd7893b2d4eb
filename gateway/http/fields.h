/* A request's fields: those of its query if it is a GET, and otherwise those of its JSON body.
 *
 * Each field_*() function returns what an absent field stands for if the field is absent or wrong,
 * and in the second case fails the job. */
#pragma once

#include "gateway/http/job.h"

/* Numbers stay below this, so that every JSON parser holds them exactly. */
#define MOST_EXACT_NUMBER ((UINT64_C(1) << 53) - 1)

#define BAD_CURSOR "\"cursor\" must be the \"next\" of the page before"

/* Fails the job if the fields cannot be read. */
bool fields_read(struct api_job *job, const struct http_request *request, bool from_query);

struct json_value field_value(struct api_job *job, const char *name);
bool field_given(struct api_job *job, const char *name);

struct number_rule {
    uint64_t least, most;
    uint64_t absent;
};

uint64_t field_number(struct api_job *job, const char *name, struct number_rule rule);
bool field_flag(struct api_job *job, const char *name);
/* In milliseconds, and 0 if it is absent. */
uint64_t field_duration(struct api_job *job, const char *name, uint64_t most_ms);
struct slice field_text(struct api_job *job, const char *name, size_t most_bytes);
/* The name of a queue or a group. */
ProtobufCBinaryData field_name(struct api_job *job, const char *name);
/* Starts a walk over a list that is required. */
bool field_list(struct api_job *job, const char *name, struct json_reader *members);

/* The size of a page or of a take. */
uint32_t field_count(struct api_job *job, uint32_t absent, uint32_t most);
/* Pins the call if there is a "partition". */
void field_partition(struct api_job *job, struct client_request *call);
/* Fails the job if a seq_id could mean a message in each of several partitions. */
bool field_check_partition(struct api_job *job, bool given);

/* Reads the conditions seq, key, origin_group and text. Returns how many were given. */
unsigned field_selector(struct api_job *job, Wire__Selector *selector);
