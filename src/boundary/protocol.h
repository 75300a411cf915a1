/*
 * The boundary. Any user shapes the bytes of a core, a binary, a log, a script and a bundle. Code that interprets such
 * bytes lies in src/confined, and runs in a program that has given up all privileges. Code that has privileges links
 * none of it, and asks a reader instead.
 *
 * A reader is one process of corecatch-reader, corecatch-packer or corecatch-courier, which serves one crash through a
 * socket. Each request names a job, and brings the descriptors for it. The reader may answer with any number of pieces
 * and notices, and ends with SAY_DONE. It may have been taken over by what it has read. So all that it says is numbers,
 * ranges and opaque bytes, and the files in this folder check them before anything else sees them.
 *
 * This header is what the two sides share.
 */
#pragma once

#include "base/range.h"

/* To be raised with any change here, since a running daemon may start the reader of a later release. */
#define PROTOCOL_MARK 0x63630004U
#define PIECE_MAX_BYTES (256 * KIB)

/* Each comment gives what the request brings, and then what the reader gives. */
enum message_kind {
	/* The jobs of corecatch-reader. The first two choose the core that the later ones are about. */
	ASK_OPEN_FILE,     /* file; wants a hash -> core_summary, segments, thread pointers */
	ASK_OPEN_STREAM,   /* a file that grows with the stream's start -> SAY_WANT..., then the same */
	ASK_LEAVE_OUT,     /* ranges -> the new headers as pieces, then the same */
	ASK_MAPPED_FILES,  /* -> named ranges */
	ASK_LINK_MAP,      /* -> named ranges */
	ASK_FIRST_PAGE,    /* an address -> the page; where its build ID starts and ends */
	ASK_BUILD_ID,      /* a file's first page -> where its build ID starts and ends */
	ASK_RANK,          /* perhaps a file with the stacks; ranges -> their indexes */
	ASK_MEMORY,        /* an address and a length -> the bytes */
	ASK_WANTED_PARTS,  /* -> the ranges of a stream that its stacks may need */
	ASK_CHOOSE_STACKS, /* a stacks_kind, with what that needs -> a size and a stack key */
	ASK_WRITE_STACKS,  /* -> pieces; the size */
	ASK_COMPRESS,      /* file -> pieces; the size */
	ASK_COMPARE,       /* a compressed file and a plain one */
	ASK_EXTRACT,       /* file, output; whether that is an empty file */
	ASK_OPERAND, /* an interpreter; its arguments -> whether it runs a path; whether it is a worker; what it runs */
	ASK_ERROR_FILE,       /* a JVM's arguments or environment as a file; its PID; which of the two -> a path */
	ASK_FIRST_FOLDER,     /* an environment as a file -> its PWD */
	ASK_CONTAINER_NAME,   /* a runtime's file; a container's ID -> its name */
	ASK_SCRIPT_ENDS_WITH, /* perhaps a shell's script; a count of names; those and its arguments -> yes or no */
	ASK_REPORT_IS_OF,     /* a PID; a JVM's report -> yes or no */
	ASK_POD_LOG,          /* a time; a pod's log -> its lines of stderr */
	ASK_LOG_EXCERPT,      /* a size; a log -> its end, behind the first lines of the reports before that */

	/* The jobs of corecatch-packer. Those that can fail in many ways give a text with their error. */
	ASK_IS_CORE,       /* file -> yes or no; -EPROTONOSUPPORT for a big-endian one */
	ASK_IS_BUNDLE,     /* file -> yes or no */
	ASK_DECOMPRESS,    /* file -> pieces; the size */
	ASK_RECORD,        /* file; whether it is a bundle -> the record, written anew */
	ASK_BRIEF_RECORD,  /* file; an ID -> the record, packed */
	ASK_UNPACK,        /* file -> SAY_FILE with its pieces, or SAY_LINK, for each member */
	ASK_BUNDLE_START,  /* output; a time; the ID */
	ASK_BUNDLE_MEMBER, /* file; its path */
	ASK_BUNDLE_LINK,   /* a path and its target, each with its NUL */
	ASK_BUNDLE_END,
	ASK_BINARY_FACTS, /* file; wants its checksum -> binary_facts */

	/* The jobs of corecatch-courier. */
	ASK_DOWNLOAD,      /* the most bytes; an address -> pieces; the size. -ENOENT if the server has no such file. */
	ASK_POST_ENVELOPE, /* an address, a key and an envelope, each with its NUL -> the status; the seconds to wait */
	JOB_COUNT,

	SAY_DONE,
	SAY_PIECE,    /* an offset; bytes of the job's output */
	SAY_PROGRESS, /* bytes done, and in all */
	SAY_WANT,     /* how long the stream's start should be; whether to wait only briefly. It gets SAY_DONE. */
	SAY_FILE,     /* its size, and that without its holes; its path */
	SAY_LINK,     /* a path and its target, each with its NUL */
};

/* On the socket, the bytes follow it. */
struct message_header {
	uint32_t mark;
	uint16_t kind;
	uint16_t is_compressed; /* the request's first file is a compressed core */
	int64_t error;          /* of SAY_DONE: 0 or -errno */
	uint64_t numbers[2];
	uint64_t length;
};

/* Past these a core is still stored whole, but only as a stream, and it gets no stacks core. */
#define CORE_MAX_SEGMENTS 262144
#define CORE_MAX_HEAD_BYTES (32 * MIB)
#define CORE_MAX_NOTES_BYTES GIB /* the kernel has as many in memory while it dumps */
/* The stacks of further threads are left out: a core has room for only so many segments. */
#define STACKS_MAX_THREADS 16384U
/* So much of a passing stream is kept for its stacks. */
#define WANTED_PARTS_MAX_BYTES (20 * MIB)

enum head_status {
	HEAD_VALID,
	HEAD_UNREADABLE, /* the source failed, or ended first */
	HEAD_NOT_A_CORE,
	HEAD_CORRUPT, /* a count, a size or an offset is absurd */
};

/* A mapping of the process, and where its bytes are in the core. */
struct segment {
	struct range memory;
	uint64_t offset;
	uint64_t file_bytes; /* the part of the memory, from its start, that is in the core */
	uint32_t flags;
	uint32_t sizes_offset; /* of the two words in its header that give file_bytes and the memory's size */
};

static inline struct range segment_dumped(const struct segment *segment)
{
	return (struct range){ segment->memory.start, segment->memory.start + segment->file_bytes };
}

/* What a core's headers and notes tell. IDs are those of the process's own namespaces, and UNKNOWN if missing. */
struct core_summary {
	uint64_t head_status;
	int64_t read_error; /* why the headers or the notes are missing */
	uint64_t machine, word_bytes, core_bytes;
	struct range notes;
	uint64_t segment_count, thread_count;
	uint64_t has_notes;      /* or at least their start */
	uint64_t has_all_notes;  /* and all segments, so that a stacks core can be made */
	uint64_t has_other_data; /* such as arm64's memory tags, which only the stream carries */
	uint64_t notes_hash;
	uint64_t stack_key; /* as far as the registers alone give one */

	uint64_t pid, uid, gid, crashed_tid, entry_address;
	uint64_t signal, fault_address, sender_pid, sender_uid, system_call;
	int64_t signal_code; /* INT64_MIN if it is not known */
	char comm[24], arguments[88], exe[PATH_MAX];
	char system[16]; /* such as "NetBSD"; empty for Linux */

	uint64_t stack_pointer, registers[40]; /* of the thread that crashed */
	uint64_t auxv_bytes, tail_bytes;
	uint8_t auxv[KIB];
	uint8_t tail[64]; /* with which the kernel ends a core of 65,535 mappings or more */
};

#define BUILD_ID_MAX_BYTES 64

/* Of an executable, a library or a debug file. Build IDs are in hexadecimal, and a text is empty for none. */
struct binary_facts {
	uint64_t has_code, has_names, has_lines;
	uint64_t entry_offset; /* of its first instruction, from where its start is loaded */
	uint32_t checksum,
		link_checksum; /* its own, if that was asked for, and that of the debug file which it names */
	char build_id[2 * BUILD_ID_MAX_BYTES + 8], link[NAME_MAX + 1];
	/* The file into which dwz has moved some of its debug information. */
	char shared_id[2 * BUILD_ID_MAX_BYTES + 8], shared_path[512];
};

enum stacks_kind {
	STACKS_OF_CORE,
	STACKS_OF_PROCESS, /* its memory as a file; the ranges of that which must not be read */
	STACKS_OF_PARTS,   /* the ranges of the stream that its file has */
	STACKS_TO_EXPORT,  /* the core is a stacks core, which an older version may have written with the environment */
	STACKS_REDACTED,   /* the same, with nothing but addresses: see confined/elfcore/redact.h */
};
