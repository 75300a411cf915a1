/*
 * Who crashed: from the kernel's arguments, from /proc once the process is known to be the right one, and from the
 * notes.
 */
#include <sys/resource.h>
#include <sys/utsname.h>

#include "archive/corefile.h"
#include "base/io.h"
#include "base/log.h"
#include "base/sandbox.h"
#include "base/text.h"
#include "capture/capture.h"
#include "process/pod.h"

/* gdb writes the notes last. They are waited for only while such a core arrives briskly. */
#define LATE_NOTES_PATIENCE_USEC (300 * MSEC)
/* Of notes past the limit, the start still tells who crashed. */
#define FIRST_NOTES_BYTES (64 * KIB)

static void describe_arguments(const struct arguments *arguments, json_t *record)
{
	object_set_number(record, "pid", arguments->pid);
	object_set_number(record, "uid", arguments->uid);
	object_set_number(record, "gid", arguments->gid);
	object_set_number(record, "signal", arguments->signal);
	/* The notes' ids are of the process's own namespace, so they never decide who may read. */
	object_set_number(record, "dumpable", arguments->uid == UNKNOWN ? UNKNOWN : arguments->dumpable);
	object_set_number(record, "core_limit", arguments->core_limit);

	struct utsname machine;
	object_set_text(record, "hostname", uname(&machine) < 0 ? NULL : machine.nodename);
	object_give_text(record, "boot_id", current_boot_id());
}

static void apply_rule(struct capture *capture)
{
	const struct section *rule = config_find_rule(capture->config, capture->record);
	capture->rule = rule ? rule->name : NULL;
	capture->settings = config_settings(capture->config, rule);
	watchdog_set_limits(&capture->watchdog, capture->settings.max_hold_usec, capture->settings.max_stall_usec);
}

static bool open_process(struct capture *capture)
{
	const struct arguments *arguments = &capture->arguments;
	uint64_t tid = arguments->tid == UNKNOWN ? arguments->pid : arguments->tid;
	if (arguments->pid > INT_MAX || tid > INT_MAX || !capture->input.is_pipe)
		return false;

	AUTO_CLOSE int proc_fd = open_at(AT_FDCWD, "/proc", O_PATH | O_DIRECTORY, 0);
	return process_open(&capture->process, proc_fd, arguments->pid, tid) >= 0 &&
	       process_is_dumping(&capture->process, arguments->pidfd > INT_MAX ? -1 : (int)arguments->pidfd);
}

void capture_open_process(struct capture *capture)
{
	describe_arguments(&capture->arguments, capture->record);
	capture->has_process = open_process(capture);
	if (!capture->has_process)
		return;

	process_describe(&capture->process, capture->record);
	if (config_rules_need_pods(capture->config))
		pod_describe(capture->settings.kubelet_logs, capture->record);
	process_core_limits(&capture->process, &capture->situation.soft_limit_bytes,
	                    &capture->situation.hard_limit_bytes);
	apply_rule(capture);
	if (decide(&capture->settings, &capture->situation).keep == KEEP_RECORD)
		return;

	/* A descriptor for each binary and each large piece of shared memory. */
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) >= 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	capture->has_memory = process_open_memory(&capture->process) >= 0;
	if (capture->has_memory && capture->settings.release == RELEASE_EARLY)
		early_check(&capture->early, &capture->process);
}

/*
 * From here on the handler parses what the process wrote. It keeps the right to read that process, to
 * read its binaries whoever owns them, and to enlarge pipes. Neither step is worth a core if it fails.
 */
void capture_confine(struct capture *capture)
{
	uint64_t keep = CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_SYS_RESOURCE);
	int r = sandbox_keep_capabilities(keep | (capture->has_memory ? CAPABILITY(CAP_SYS_PTRACE) : 0));
	if (r < 0)
		log_failure(r, "Going on with all capabilities, which could not be dropped");
	r = sandbox_filter_calls(SANDBOX_ALLOW_WRITING | SANDBOX_ALLOW_PEEKING);
	if (r < 0)
		log_failure(r, "Going on without seccomp");
}

static void read_notes(struct capture *capture)
{
	struct input *input = &capture->input;
	struct range notes = capture->head.notes;
	if (input->is_file) {
		capture->has_notes = core_notes_read(&capture->notes, &capture->head, input_source(input)) >= 0;
		return;
	}

	bool come_first = notes.start <= capture->head.data_offset;
	int r = input_fill(input, notes.end, come_first ? UNLIMITED : LATE_NOTES_PATIENCE_USEC);
	if (r == -E2BIG && come_first)
		input_fill(input, notes.start + FIRST_NOTES_BYTES, UNLIMITED);
	capture->has_notes = r >= 0;

	notes.end = MIN(notes.end, input->prefix_bytes);
	if (range_bytes(notes) > 0)
		core_notes_parse(&capture->notes, &capture->head, input->prefix + notes.start, range_bytes(notes));
}

static void fill_number(json_t *record, const char *key, uint64_t number)
{
	if (object_number(record, key, UNKNOWN) == UNKNOWN)
		object_set_number(record, key, number);
}

static void fill_text(json_t *record, const char *key, const char *text)
{
	if (!*object_text(record, key) && *text)
		object_set_text(record, key, text);
}

static void describe_notes(const struct core_notes *notes, json_t *record)
{
	if (!notes->raw)
		return;

	const struct core_file *exe = core_notes_find_file(notes, core_notes_auxv(notes, AT_ENTRY));
	AUTO_FREE char *path = path_strip_deleted(must(strndup(exe ? exe->path : "", PATH_MAX)));
	AUTO_FREE char *arguments = text_copy(notes->arguments);
	fill_number(record, "pid", notes->pid);
	fill_number(record, "uid", notes->uid);
	fill_number(record, "gid", notes->gid);
	fill_number(record, "signal", notes->signal);
	fill_text(record, "comm", notes->comm);
	fill_text(record, "exe", path);
	fill_text(record, "cmdline", text_trim(arguments));
	if (notes->has_signal_code)
		json_object_set_new(record, "signal_code", json_integer(notes->signal_code));
	if (notes->fault_address != UNKNOWN)
		object_give_text(record, "fault_address", text_format("0x%" PRIx64, notes->fault_address));
}

/* The facts from /proc were provisional: without a pidfd, only the notes prove whose they are. */
static void confirm_process(struct capture *capture)
{
	const struct core_notes *notes = &capture->notes;
	bool can_compare = capture->process.auxv_bytes > 0 && notes->auxv && notes->thread_count > 0;
	if (can_compare ? process_has_identity(&capture->process, notes->auxv, notes->auxv_bytes, notes->threads[0].tid)
	                : capture->arguments.pidfd != UNKNOWN)
		return;

	/* If it may be the right process, a limit of 0 is still obeyed. */
	if (can_compare)
		capture->situation =
			(struct situation){ capture->arguments.core_limit, UNLIMITED, UNKNOWN, UNKNOWN, UNLIMITED };
	capture->has_process = capture->has_memory = false;
	process_close(&capture->process);

	AUTO_JSON json_t *provisional = capture->record;
	capture->record = record_new(record_time(provisional));
	describe_arguments(&capture->arguments, capture->record);
}

static void describe_head(struct capture *capture)
{
	if (capture->head_error < 0)
		return;
	capture->situation.core_bytes = capture->head.core_bytes;
	object_set_number(capture->record, "core_bytes", capture->head.core_bytes);
	object_set_text(capture->record, "architecture", core_head_architecture(&capture->head));
	describe_notes(&capture->notes, capture->record);
}

void capture_read_head(struct capture *capture)
{
	if (capture->head_error >= 0)
		capture->head_error = core_head_read(&capture->head, input_source(&capture->input));
	if (capture->head_error >= 0)
		read_notes(capture);
	if (capture->has_process)
		confirm_process(capture);

	capture->has_notes &= !capture->head.too_many_segments;
	capture->has_memory &= capture->has_notes;
	describe_head(capture);
	apply_rule(capture);
	if (capture->rule)
		object_set_text(capture->record, "rule", capture->rule);
}

void capture_reread_head(struct capture *capture)
{
	AUTO(corefile_close) struct corefile file = COREFILE_NONE;
	if (corefile_open(&file, capture->core.fd, capture->decision.method == METHOD_COMPRESS) < 0)
		return;

	if (capture->head_error == -E2BIG)
		capture->head_error = core_head_read(&capture->head, corefile_source(&file));
	if (capture->head_error >= 0 && !capture->notes.auxv) {
		core_notes_free(&capture->notes);
		core_notes_read(&capture->notes, &capture->head, corefile_source(&file));
	}
	describe_head(capture);
}
