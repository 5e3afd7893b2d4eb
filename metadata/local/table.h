/* The local store's files. Calls wait for the disk, and come from one thread at a time.
 *
 * data.mdb, an LMDB with little-endian numbers:
 *     key     -> checksum (8) | revision (8) | value
 *     "\x01"  -> checksum (8) | the store's revision (8) | format (8) | sum of the checksums (8)
 * A checksum covers the key and all that follows it, and the sum shows a record that has vanished.
 *
 * witness: checksum (8) | revision (8), written after each commit. Damage to LMDB's meta page
 * undoes the last commit silently, and the witness is then ahead. It may lag, so it needs no
 * fsync. */
#pragma once

#include "metadata/backend.h"

struct local_table;

/* False if the table in `directory` is in a file format that this LMDB cannot read, which is not
 * damage. It changes no file, and is true if there is none. */
bool local_table_check_format(const char *directory, struct metadata_error *error);

/* Verifies every record first. */
struct local_table *local_table_open(const char *directory, struct metadata_error *error);
void local_table_close(struct local_table *table);

/* Carries out the jobs in order, in one durable commit. After a failure, call it no more. */
bool local_table_run(struct local_table *table, struct metadata_job *list,
                     struct metadata_error *error);
