/* One crash on its way into the store. Each function takes one message of crash/handover.h. */
#pragma once

#include "config/config.h"
#include "store/corefile/seekable.h"
#include "store/lock.h"
#include "store/retention/evict.h"
#include "store/writer.h"
#include "storer/keepers.h"

struct storing {
	struct handed_setup setup;
	struct config config;
	struct store store;
	struct keepers keepers;
	struct storer_reply reply;

	struct handed_crash crash;
	struct record *record;
	char *error_report;
	struct settings settings; /* of its rule */
	struct lock busy;
	struct eviction_notes evicted;

	struct plan plan;
	struct result result;
	struct writer stacks, core;
	struct compressor compressor;
};

/* These give an error only if the record could not be saved, or the message cannot be right. */
int storing_begin(struct storing *storing, const struct message *message);
int storing_take_piece(struct storing *storing, const struct message *message);
/* ret_fd gets the core's file, if the handler wants that. */
int storing_end_core(struct storing *storing, const struct message *message, int *ret_fd);
/* message is NULL if the handler has died. */
int storing_finish(struct storing *storing, const struct message *message);
/* What nobody has to wait for. */
void storing_clear_up(struct storing *storing);
