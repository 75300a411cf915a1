/*
 * A parsed command line, and the verbs. The tables in verbs.c and options.c drive parsing and help. Each verb is one
 * function that returns the exit status, and finds its crashes through select.h. Data goes to stdout and all else to
 * stderr, and a process's text is escaped before it is shown.
 */
#pragma once

#include "config/config.h"
#include "store/records.h"

#define EXIT_USAGE 2

enum option_id {
	OPTION_CONFIG,
	OPTION_HELP,
	OPTION_VERSION,
	OPTION_JSON,
	OPTION_ALL,
	OPTION_LINES,
	OPTION_FOLLOW,
	OPTION_PROGRAM,
	OPTION_SERVICE,
	OPTION_COMMAND,
	OPTION_PID,
	OPTION_UNIT,
	OPTION_USER,
	OPTION_SIGNAL,
	OPTION_OUTCOME,
	OPTION_SIGNATURE,
	OPTION_NAMESPACE,
	OPTION_POD,
	OPTION_CONTAINER,
	OPTION_SINCE,
	OPTION_UNTIL,
	OPTION_FLEET,
	OPTION_NEW_SINCE,
	OPTION_ARGUMENTS,
	OPTION_LAST_OUTPUT,
	OPTION_NO_WAIT,
	OPTION_NO_PAGER,
	OPTION_REDACT,
	OPTION_DEBUGGER,
	OPTION_EXE,
	OPTION_SYSROOT,
	OPTION_OUTPUT,
	OPTION_STACKS,
	OPTION_FULL,
	OPTION_TIMEOUT,
	OPTION_FAIL_ON_CRASH,
	OPTION_DRY_RUN,
	OPTION_HANDLER,
	OPTION_VERIFY,
	OPTION_SOCKET,
	OPTION_COUNT,
};

#define OPTION_BIT(id) (UINT64_C(1) << (id))

struct command {
	const struct verb *verb;
	const char *values[OPTION_COUNT]; /* NULL if not given; "" for a flag */
	struct matches filters;
	uint64_t since_usec, until_usec, new_since_usec, timeout_usec, lines;
	char **operands;
	size_t operand_count;
	char **passed_on; /* after "--"; ends with NULL */

	struct config config;
	struct store store;
};

enum store_use {
	USES_NO_STORE,
	READS_STORE,
	WRITES_STORE
};

struct verb {
	const char *name, *operands, *summary;
	int (*run)(struct command *command);
	enum store_use store_use; /* a store that is yet to be made has no descriptors, and no crashes */
	uint64_t options;         /* a bit for each */
	bool writes_to_folder;    /* its --output names one, and not a file */
	bool needs_service;       /* the handler and the daemon, which a build may leave out */
	size_t min_operands, max_operands;
	const char *examples;
};

/* Ends with a NULL name. */
extern const struct verb verbs[];

int verb_list(struct command *command);
int verb_top(struct command *command);
int verb_info(struct command *command);
int verb_report(struct command *command);
int verb_import(struct command *command);
int verb_dump(struct command *command);
int verb_export(struct command *command);
int verb_debug(struct command *command);
int verb_snapshot(struct command *command);
int verb_run(struct command *command);
int verb_retrace(struct command *command);
int verb_rm(struct command *command);
int verb_pin(struct command *command);
int verb_unpin(struct command *command);
int verb_mark(struct command *command);
int verb_prune(struct command *command);
int verb_metrics(struct command *command);
int verb_config(struct command *command);
int verb_register(struct command *command);
int verb_unregister(struct command *command);
int verb_doctor(struct command *command);
int verb_selftest(struct command *command);

/* Starts the pager, unless the command line asks for none. */
void command_page(const struct command *command);
/* Prints one line, and gives the status. */
int fail(int status, const char *format, ...) PRINTF(2);
/* 0, or EXIT_USAGE after a message. verb stays NULL for a bare --help or --version. */
int command_parse(struct command *command, int argc, char **argv);
void command_print_help(const struct verb *verb);
void command_free(struct command *command);
