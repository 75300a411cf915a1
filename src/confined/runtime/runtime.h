/*
 * What each language's runtime can tell of a crash. Each is one file behind this interface, and runs only in the
 * tracer. All that they read is the crashed process's own, so every walk has a limit, and a structure that looks wrong
 * gives no answer.
 */
#pragma once

#include "base/range.h"
#include "base/stream.h"
#include "base/text.h"
#include "explain/findings.h"

#define WORD_BYTES sizeof(uint64_t)

struct symbols {
	/* Looks in the executable, and in the libraries whose file names start so. 0 if there is none. */
	uint64_t (*find)(void *context, const char *library, const char *name);
	/* The mangled name of what lies at the address, or NULL. */
	const char *(*name_at)(void *context, uint64_t address);
	/* Whether the address is in a part of a binary that cannot be written. */
	bool (*is_constant)(void *context, uint64_t address);
	void *context;
};

/* The crash, as a runtime sees it. */
struct scene {
	struct source memory;            /* the core, and the read-only parts of the binaries */
	bool has_heap;                   /* the full core is there, and not only the stacks */
	struct ranges kept;              /* the memory that the stacks core has */
	struct ranges heap;              /* the writable memory that the full core has, by address */
	const struct call_layout *calls; /* or NULL */
	bool is_64_bit;                  /* otherwise no runtime reads memory */
	struct symbols symbols;

	/* The thread that crashed. The registers are those that it had when the original signal arrived. */
	const struct frames *frames;
	uint64_t pid, tid, signal, stack_pointer, goroutine; /* the IDs are those that the process knows */
	uint64_t last_stack_pointer;                         /* a handler may have run on a stack of its own */
	bool was_caught, is_own_abort; /* a handler had the signal; the process sent it to itself, or set a trap */
	const uint64_t *registers;
	size_t register_count;
	struct range thread_variables;

	/* Each is "" for none. The output may be anyone's: see printed.h. */
	const char *output, *error_report;
	bool output_is_own;
	struct evidence *evidence;
};

struct explanation {
	char *message;
	const char *cause; /* a sentence */
	char *kind;        /* what tells it from other bugs at the same place, and is the same in every build */
	/* The crashed thread's frames, where a runtime lists them in its report. */
	enum language language;
	struct frames frames;
};

/* The frames of one thread in a language that is interpreted. */
struct script_thread {
	uint64_t tid, control_block; /* the second is its pthread_t; either may be 0 */
	enum language language;
	struct frames frames;
	uint64_t state;      /* the address of the interpreter's own data on it, or 0 */
	char *awaited_lock;  /* one of the language's own, or NULL */
	uint64_t holder_tid; /* of that, or 0 */
};

struct script_threads {
	struct script_thread *items;
	size_t count;
	char *remark; /* a sentence on why there are none */
};

struct runtime {
	/* It leaves the explanation empty if the crash is none of its own. */
	void (*explain)(const struct scene *scene, struct explanation *ret);
	/* May be NULL. */
	void (*find_script_threads)(const struct scene *scene, struct script_threads *threads);
};

extern const struct runtime runtime_cxx, runtime_glibc, runtime_go, runtime_jvm, runtime_node, runtime_python,
	runtime_redis, runtime_rust, runtime_dotnet, runtime_verdicts, runtime_last_line;

/* The message and the cause of the first runtimes that have one. */
struct explanation runtimes_explain(const struct scene *scene);
struct script_threads runtimes_find_script_threads(const struct scene *scene);
void script_threads_free(struct script_threads *threads);

/* For the runtimes. */
/* Whether the name of some frame's function contains the text. */
bool scene_has_frame(const struct scene *scene, const char *part);
/* The same, for the name of its binary. */
bool scene_has_module(const struct scene *scene, const char *part);
/* Whether the process ended itself, by abort() or by a trap. */
bool scene_is_abort(const struct scene *scene);
/* A copy up to the end of the line. NULL stays NULL. */
char *text_copy_line(const char *text);
