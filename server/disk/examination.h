/* The second look at a store that is under suspicion. A child process opens the store afresh and
 * walks all of it while nothing writes to it, so no race and no state of the process that raised
 * the suspicion can sway the answer, and a crash is an answer too. */
#pragma once

#include "broker/store/lmdb_store.h"
#include "server/disk/folder.h"

/* Whether the folder's store is damaged, and if so how. An examination that cannot be carried out,
 * or not within `timeout_s` unless that is 0, finds no damage. Call it before any thread starts,
 * with the store closed. */
bool examination_finds_damage(const struct folder *folder, unsigned timeout_s,
                              struct lmdb_problem *problem);
