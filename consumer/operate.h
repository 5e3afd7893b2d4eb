/* What an operator can do to a partition. Each is numbered, so a retry does not do it again. */
#ifndef SHARDQ_CONSUMER_OPERATE_H
#define SHARDQ_CONSUMER_OPERATE_H

#include "consumer/numbered.h"

numbered_operation operate_run_purge;
numbered_operation operate_run_skip;
numbered_operation operate_run_seek;

#endif
