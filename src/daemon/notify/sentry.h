/*
 * Events for Sentry, or for a server that speaks its protocol. sentry_event.c makes one from a record, sentry.c has the
 * courier post it, and sentry.c also keeps a crash loop and a server's limits in check.
 */
#pragma once

#include "base/json.h"
#include "store/records.h"

/* So many events are sent for one bug in an Interval. One more follows at its end, with the count of the rest. */
#define SENTRY_EVENTS_OF_A_BUG 10

/* The same for every attempt, so that the server knows one that it has already. */
char *sentry_event_id(const struct record *record);
/* The event stands for this crash, and for so many others that got none. */
char *sentry_envelope(const struct record *record, uint64_t thinned_count);

struct sentry_answer {
	char *failure; /* a sentence, or NULL */
	uint64_t status;
	uint64_t wait_usec; /* for which the server wants no events */
};
struct sentry_answer sentry_post(const char *dsn_text, const char *envelope);

/* The file of the limits, under its lock. */
struct sentry_limits {
	const struct store *store;
	struct lock lock;
	json_t *state;
};
int sentry_limits_open(struct sentry_limits *limits, const struct store *store);
int sentry_limits_save(const struct sentry_limits *limits);
void sentry_limits_close(struct sentry_limits *limits);

/* Gives the time at which the crash's event is to be sent, or UNLIMITED if it is only counted. */
uint64_t sentry_admit(struct sentry_limits *limits, const struct record *record, uint64_t interval_usec);
/* How many crashes of its bug have been counted, and are in no event yet. */
uint64_t sentry_thinned_count(const struct sentry_limits *limits, const struct record *record);
void sentry_note_answer(struct sentry_limits *limits, const struct record *record, struct sentry_answer answer);
/* The time until which the server wants no events. */
uint64_t sentry_blocked_until(const struct sentry_limits *limits);
