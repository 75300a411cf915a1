/*
 * A crash's record. It owns its texts, which hold the process's own bytes. A text that is not known is NULL, and a
 * number UNKNOWN. fields.c gives each member its name in the JSON.
 *
 * Each struct starts with "unknown": the fields that this version cannot read, which are written back as they came.
 */
#pragma once

#include "base/text.h"
#include "process/identity.h"
#include "process/state.h"

#define RECORD_FORMAT 1
/* To be raised whenever the same crash would get another signature. The daemon then traces the stored crashes again. */
#define SIGNATURE_VERSION 4
#define RECORD_MAX_BYTES (8 * MIB)
/* The name of the child that "corecatch selftest" crashes. */
#define RECORD_SELFTEST_COMM "corecatch-test"
/* The name and the signal of the child that "corecatch register --verify" crashes. It gets no record. */
#define TRIAL_COMM "corecatch-trial"
#define TRIAL_SIGNAL 3 /* SIGQUIT */
#define NO_USER ((uid_t)-1)
#define NO_SIGNAL_CODE INT64_MIN

struct json_t;

enum outcome {
	OUTCOME_UNKNOWN, /* such as one of a later version */
	OUTCOME_CAPTURING,
	OUTCOME_COMPLETE,
	OUTCOME_TRUNCATED,
	OUTCOME_STACKS,
	OUTCOME_SKIPPED,
	OUTCOME_FAILED
};

enum record_kind {
	KIND_CRASH,
	KIND_SNAPSHOT,
	KIND_OOM
};

/* Whether its bug was news when the crash came. See answer/bug_memory.h. */
enum novelty {
	NOVELTY_UNKNOWN,
	NOVELTY_NEW,
	NOVELTY_REGRESSED,
	NOVELTY_REPEAT
};

/* Who may read a crash, beside root and ReaderGroup. See handler/identify.c. */
enum access {
	ACCESS_UNCHECKED, /* in an older record, which has only "dumpable" to go by */
	ACCESS_ROOT,
	ACCESS_USER
};

enum task_state {
	TASK_NEW,
	TASK_PENDING,
	TASK_DONE,
	TASK_FAILED
};

/* Each is indexed by its enum, and ends with NULL. */
extern const char *const thread_state_names[];
extern const char *const outcome_names[], *const kind_names[], *const novelty_names[], *const task_state_names[],
											       *const access_names[];

#define LIST_OF(type)                                      \
	struct {                                           \
		type *items;                               \
		size_t count;                              \
		bool is_present; /* even if it is empty */ \
	}

/* How far the daemon has come with a step, a hook or the upload. */
struct task {
	struct json_t *unknown;
	char *name; /* of a hook */
	enum task_state state;
	uint64_t attempts, next_usec, done_usec;
	uint64_t awaits_room_bytes; /* of the compression */
	char *error;
	char *address;    /* of the upload */
	bool record_only; /* it was uploaded without a bundle, past UploadRepeats */
	bool thinned;     /* it got no event for Sentry, and is counted in another */
};

struct steps {
	struct json_t *unknown;
	struct task trace, retrace, symbols, preview, compress, announce;
};

/* From a binary's ELF package note. */
struct package {
	struct json_t *unknown;
	char *name, *version;
};

struct binary {
	struct json_t *unknown;
	char *path;
	struct range memory;
	char *file;     /* its name in the store, if it was kept */
	char *error;    /* why it was not */
	bool skip_path; /* the file at its path must not be used in its place */
	char *build_id;
	LIST_OF(char *) split_files; /* the .dwo files that its frames have asked for, with their escapes */
	struct package package;
};

/* An argument or a local variable of one of the crashed thread's top frames. It is as secret as the core. */
struct value {
	struct json_t *unknown;
	uint64_t frame; /* its number in the trace */
	char *function, *name, *value;
};

/* A frame of the crashed thread, as data. That of a script has no address and no module. */
struct stored_frame {
	struct json_t *unknown;
	uint64_t address, line;
	char *module, *function, *file;
	bool own; /* it is of the program, and not of a library or a reporter */
	bool in_signature;
};

struct thread_name {
	struct json_t *unknown;
	uint64_t tid;
	char *name;
};

/* The later ones tell more of a hang. */
enum thread_state {
	THREAD_WAITING,
	THREAD_RUNNING,
	THREAD_STUCK,
	THREAD_STOPPED,
	THREAD_FROZEN
};

/* What one thread of a snapshot was doing, or some goroutines that are alike. See crash/hang.h. */
struct activity {
	struct json_t *unknown;
	uint64_t tid;             /* as its process knows it; UNKNOWN for goroutines */
	uint64_t goroutine_count; /* UNKNOWN for a thread */
	enum thread_state state;
	char *function, *location; /* the program's own */
	char *doing;               /* such as "waiting in poll" */
	char *awaited;             /* such as "ledger_lock, which thread 7 holds"; NULL for a thread that is idle */
	uint64_t holder_pid, holder_tid; /* the other process, or else the other thread, that could end the wait */
	bool is_for_lock, is_timed;
};

/* The other process that sent the signal. */
struct sender {
	uint64_t pid, uid;
	char *comm;
};

struct record {
	struct json_t *unknown;
	bool is_brief; /* it lacks some fields, and cannot be saved */

	uint64_t format;
	char *id;
	enum record_kind kind;
	uint64_t time_usec, received_usec;
	uint64_t boottime_usec; /* when it was received or imported, by the clock of that boot */

	/* Who crashed, and how. */
	uint64_t pid, uid, gid, dumpable, core_limit_bytes;
	enum access access;
	uint64_t tid, signal, fault_address;
	uint64_t original_signal;   /* that a handler of the process caught, before it raised another */
	uint64_t mapped_file_bytes; /* of the file in which a SIGBUS struck */
	struct sender sender;
	struct process_state state;
	struct proc_texts proc;
	LIST_OF(struct thread_name) thread_names;
	LIST_OF(struct activity) activities;
	bool stderr_is_socket;
	int64_t signal_code;
	struct process_names process;
	struct cgroup_names cgroup;
	struct pod_names pod;
	struct identity identity; /* see record_program() and record_service() */
	char *hostname, *boot_id, *architecture;

	/* What was kept. store/files.h checks the names of the files. */
	enum outcome outcome, captured_as;
	char *reason, *core, *stacks, *hs_err;
	uint64_t core_bytes, disk_bytes, hold_usec;
	uint64_t missing_bytes, oom_kills; /* if the process went before its core was written */
	char *method, *rule, *not_direct, *not_early, *reader_error;
	LIST_OF(char *) excluded; /* kinds of memory */
	bool released_early, through_memory, oom_unshielded;
	bool uncounted, pinned, evicted;
	bool past_burst; /* it got a core only because its stack looked new */
	bool redacted;   /* by "export --redact" */

	/* Of a crash that "corecatch import" brought. The hash is of its core's notes. */
	uint64_t imported_usec;
	char *imported_from, *imported_boot_id, *import_hash;

	/* The answer: why, where, and which bug in which build. */
	char *cause, *message, *last_output, *location, *trace, *overview;
	char *signature, *previous_signature, *bare_signature;
	enum novelty novelty;
	uint64_t signature_version, answer_version;
	bool last_output_shared; /* others may have written some of it */
	char *build_id, *script_id, *package, *version;
	LIST_OF(char *) code_ids; /* of the further binaries and scripts in which the signature's frames lie */
	LIST_OF(struct stored_frame) stack; /* the innermost first, and then those of a script */
	LIST_OF(struct value) values;
	LIST_OF(char *) missing_symbols; /* build IDs */
	char *symbols_error;             /* why a server could not be asked for them */

	/* What followed the capture. */
	LIST_OF(char *) frames;
	LIST_OF(struct binary) binaries;
	LIST_OF(struct binary) debug_files; /* that came from a container or a bundle */
	bool binaries_by_path;
	struct steps steps;
	LIST_OF(struct task) hooks;
	struct task upload, sentry;
};

/* Empties such a list of texts. */
#define TEXTS_CLEAR(list)                                                                      \
	do {                                                                                   \
		text_list_free(&(struct text_list){ TAKE((list).items, NULL), (list).count }); \
		(list).count = 0;                                                              \
	} while (0)

#define AUTO_RECORD AUTO(record_free)

/* A capture that is under way, and has no ID yet. */
struct record *record_new(uint64_t time_usec) __attribute__((returns_nonnull));
struct record *record_copy(const struct record *record) __attribute__((returns_nonnull));
void record_free(struct record **record);

/* Forgets all that was true only of the store that it came from: its files, its steps and its pin. */
void record_forget_store(struct record *record);
/* For a copy that goes where the core may not. */
void record_forget_values(struct record *record);
/* reason may be NULL. */
void record_set_outcome(struct record *record, enum outcome outcome, const char *reason);
struct binary *record_add_binary(struct record *record, const char *path, struct range memory);
struct binary *record_add_debug_file(struct record *record, const char *path);
struct activity *record_add_activity(struct record *record, uint64_t tid);
/* NULL if the hook was not chosen for this crash. */
struct task *record_find_hook(const struct record *record, const char *name);
/* Gives the one that is there, if any. */
struct task *record_add_hook(struct record *record, const char *name);

/* TIME-COMM-PID, with "-2" and so on for a number above 1. */
char *crash_id_make(const struct record *record, unsigned number);
/* 0 if its time cannot be read. */
uint64_t record_time(const struct record *record);
/* When it reached the handler, by which crashes are ordered. 0 if that is unknown, or lies days ahead of now_usec. */
uint64_t record_arrival(const struct record *record, uint64_t now_usec);
/* The one user beside root who may read the crash, or NO_USER. */
uid_t record_allowed_user(const struct record *record);
/* The executable's path, or else its name, or "". */
const char *record_executable(const struct record *record) __attribute__((returns_nonnull));
/* A record without these fields takes part by its executable's path, and by its pod or unit. */
const char *record_program(const struct record *record) __attribute__((returns_nonnull));
char *record_service(const struct record *record) __attribute__((returns_nonnull));
/* What stands for the build of its program, which for a script is not the interpreter's. NULL if it is not known. */
const char *record_build_id(const struct record *record);
/* A hash of that and of its code_ids, or 0. */
uint64_t record_build(const struct record *record);
/* Whether a core that it names is an ELF core, whole or not. After a failed capture it may be any bytes. */
bool record_has_known_core(const struct record *record);
/* A crash that "corecatch selftest" made pages nobody: it is not counted, and sets off no hook or upload. */
bool record_is_selftest(const struct record *record);
/* An import is root's alone, since its user is another machine's. It is never counted, announced or uploaded. */
bool record_is_imported(const struct record *record);
/* Whether the capture has ended, and the task is neither done nor given up. */
bool task_is_open(const struct record *record, const struct task *task);
