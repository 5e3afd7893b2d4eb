/* A machine's disk, and the threads that work on it: a writer that commits all that waits at once,
 * readers that overtake it, and a scrub. A store with a damaged structure serves on until the
 * node says that it may be replaced. */
#pragma once

#include "tests/sim/machine.h"

struct sim_disk *disk_create(struct machine *machine);
void disk_destroy(struct sim_disk *disk);

/* The process starts and ends. An unclean end keeps the commit in flight or loses it. */
void disk_open(struct sim_disk *disk);
void disk_close(struct sim_disk *disk, bool clean);
void disk_submit(struct sim_disk *disk, struct broker_job *job);

/* While closed: an empty store with a new id takes the old one's place. */
void disk_replace(struct sim_disk *disk);
/* In an item that has had no bit flipped yet. */
void disk_flip_bit(struct sim_disk *disk);
void disk_set_full(struct sim_disk *disk, bool full);
/* No job that is begun from now on ends before then. */
void disk_hang(struct sim_disk *disk, uint64_t until_us);

/* Keeps a copy of the store as it is, in place of any earlier one. */
void disk_take_copy(struct sim_disk *disk);
/* Whether it has a copy of this very store, which has counted writes since. */
bool disk_has_outrun_copy(struct sim_disk *disk);
/* While closed: the copy takes the store's place. */
void disk_restore_copy(struct sim_disk *disk);
bool disk_is_old_copy(const struct sim_disk *disk);

uint64_t disk_store_id(const struct sim_disk *disk);
size_t disk_stored_bytes(const struct sim_disk *disk);
/* Whether a bit was flipped, and no scrub since has found the store whole. */
bool disk_damaged(const struct sim_disk *disk);
