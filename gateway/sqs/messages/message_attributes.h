/* A message's attributes, and the headers that they are stored as:
 *
 *   NAME         an attribute of the type String
 *   NAME:TYPE    one of any other type; a binary value is not in base64
 *   AWS.NAME     a system attribute. SQS reserves the prefix, so no attribute has such a name. */
#pragma once

#include "gateway/sqs/job.h"

#define HEADER_TRACE "AWS.TraceHeader"
#define HEADER_DEDUP_ID "AWS.MessageDeduplicationId"

enum {
    SQS_MESSAGE_ATTRIBUTES = 10
};

struct attribute {
    struct slice name;
    struct slice type;
    struct slice value;
};

/* Reads and checks one member of MessageAttributes or MessageSystemAttributes. */
bool attribute_read(struct arena *arena, const struct param *member, struct attribute *attribute,
                    struct sqs_error *error);
void attribute_write(struct sqs_job *job, const struct attribute *attribute);

shardq_header attribute_to_header(struct arena *arena, const struct attribute *attribute);
/* False for a header that SQS cannot carry as an attribute. */
bool attribute_of_header(struct slice name, struct slice value, struct attribute *attribute);

/* Sorts them by name, and keeps the first with each name. Returns how many are left. */
size_t attributes_sort(struct attribute *attributes, size_t count);
/* The attributes must be sorted. */
struct slice attributes_md5(struct sqs_job *job, const struct attribute *attributes, size_t count);
