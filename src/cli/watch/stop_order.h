/*
 * How the watcher has the front stop and go on as the command does, so that a shell sees the job stop.
 *
 * The order lies in memory that the two share. It cannot be the signal itself: Ctrl-Z sends that to the front too, and
 * the kernel merges two of a kind that are waiting, so the order would be lost.
 */
#pragma once

#include "base/base.h"

struct stop_order;

/* Before the fork. NULL on failure, with errno set. */
struct stop_order *stop_order_new(void);

/* For the watcher. signal_number is the one that has stopped the command. The front is woken with a SIGCHLD. */
void stop_order_give(struct stop_order *order, pid_t front, int signal_number);
/* For the watcher, when the command goes on or ends. */
void stop_order_withdraw(struct stop_order *order, pid_t front);

/* For the front, which blocks all signals. If there is an order, this returns only once the front is continued. */
void stop_order_obey(struct stop_order *order);
