/*
 * What has to be known before a process is let go lies under /run, where no disk can hold it up: the claims on memory,
 * the counters of Burst, and the captures that have no record yet. It is root's, and all of it can be done without.
 */
#pragma once

#include "config/register.h"
#include "config/settings.h"

#define RUN_CLAIMS_FILE "claims"
#define RUN_BURST_FOLDER "burst"

/* name may lie in a folder. With O_CREAT, what is missing is made. */
int run_file_open(const char *name, int flags, mode_t mode);
/* Several stores may be in use on one machine. */
uint64_t run_store_key(const struct settings *settings);

/* Says that a crash is on its way into the store, for as long as the descriptor is open. */
int capture_announce(const struct settings *settings);
/* Waits some seconds for the crashes that are on their way just now. False if one is still waiting for the store. */
bool captures_await_records(const struct settings *settings);
/* Only so many captures may wait for a store without end. This takes a place among them, and keeps it until the exit.
 */
bool capture_take_waiting_place(void);

/* For a crash whose record the store would not take, so that the reason is known once the store is back. */
void capture_note_failure(uint64_t received_usec, const char *reason);
/* NULL if there is none. */
char *capture_find_failure(uint64_t received_usec);
