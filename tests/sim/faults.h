/* The faults of a run. Each ends by world->faults_end_us. They stay within what shardq promises to
 * survive: after a disk is lost or damaged, no other is until the cluster has been healthy. The
 * one exception is the loss of two disks, which an operator then accepts (rescuer.h). */
#pragma once

#include "tests/sim/world.h"

void faults_create(struct world *world);
void faults_destroy(struct world *world);

void faults_begin(struct world *world);
/* The host's swap has just been applied: a good moment to strike. */
void faults_ambush(struct world *world, int host);
/* The host has just taken a step of a merge, which is not over. */
void faults_ambush_merge(struct world *world, int host);
/* For a run's second act: they begin again, and last until faults_end(). Only merges are struck. */
void faults_begin_for_merges(struct world *world);
void faults_end(struct world *world);
/* A status that was asked for at `asked_us` says "healthy". */
void faults_cluster_healthy(struct world *world, uint64_t asked_us);

/* After their end, again and again: puts the clocks right, and brings back a lost machine unless
 * the cluster has agreed to do without it. */
void faults_heal(struct world *world);
