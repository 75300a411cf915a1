/* Finds the crashed process under /proc, and opens all that the later steps will need of it. */
#include "handler/identify.h"

#include <sys/utsname.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "crash/plan.h"
#include "crash/rules.h"
#include "handler/release/role.h"
#include "process/access.h"
#include "process/debug_files.h"
#include "process/last_words.h"
#include "process/program.h"
#include "process/protected.h"

#define MAX_PATIENCE_USEC (5 * SEC)
#define MANY_THREADS 32

struct record *describe_arguments(const struct arguments *arguments)
{
	uint64_t time_usec = clock_realtime();
	if (arguments->time != UNKNOWN)
		time_usec = arguments->time * SEC;

	struct record *record = record_new(time_usec);
	if (arguments->order && arguments->order->is_snapshot)
		record->kind = KIND_SNAPSHOT;
	/* Any other user has to be admitted by what /proc shows. */
	record->access = ACCESS_ROOT;
	if (arguments->uid == 0 && arguments->dumpable == 1)
		record->access = ACCESS_USER;
	record->pid = arguments->pid;
	record->tid = arguments->tid;
	record->uid = arguments->uid;
	record->gid = arguments->gid;
	record->signal = arguments->signal;
	record->core_limit_bytes = arguments->core_limit;
	/* The notes' ids are of the process's own namespace, so they never decide who may read. */
	if (arguments->uid != UNKNOWN)
		record->dumpable = arguments->dumpable;

	struct utsname machine;
	if (uname(&machine) >= 0)
		record->hostname = text_copy(machine.nodename);
	record->boot_id = current_boot_id();
	record->boottime_usec = clock_read(CLOCK_BOOTTIME);
	return record;
}

uint64_t patience_in_hold(const struct settings *settings)
{
	return MIN(MAX_PATIENCE_USEC, MIN(settings->max_hold_usec, settings->max_stall_usec) / 2);
}

void limit_reader_in_hold(struct reader *reader, const struct settings *settings)
{
	reader->patience_usec = patience_in_hold(settings);
	/* On a busy machine, MaxStall could end the capture before a reader that hangs has used that much. */
	reader->max_job_usec = settings->max_stall_usec / 4 * 3;
}

struct core_limits limits_from_arguments(const struct arguments *arguments)
{
	return (struct core_limits){ .soft_bytes = known_or(arguments->core_limit, UNLIMITED),
		                     .hard_bytes = UNLIMITED };
}

static bool open_process(struct process *ret, const struct arguments *arguments)
{
	uint64_t tid = known_or(arguments->tid, arguments->pid);
	if (arguments->pid > INT_MAX || tid > INT_MAX)
		return false;

	int pidfd = -1;
	if (arguments->pidfd <= INT_MAX)
		pidfd = arguments->pidfd;
	AUTO_CLOSE int proc_fd = open_at(AT_FDCWD, "/proc", O_PATH | O_DIRECTORY, 0);
	if (process_open(ret, proc_fd, arguments->pid, tid) < 0)
		return false;
	if (arguments->order) {
		ret->is_living = true;
		ret->mem_fd = fcntl(arguments->order->memory_fd, F_DUPFD_CLOEXEC, 0);
	}
	return process_is_dumping(ret, pidfd);
}

static void add_thread_name(uint64_t tid, const char *name, void *context)
{
	struct record *record = context;
	record->thread_names.is_present = true;
	*APPEND(record->thread_names.items, record->thread_names.count) =
		(struct thread_name){ .tid = tid, .name = text_copy(name) };
}

static void *read_thread_names(void *argument)
{
	struct candidate *candidate = argument;
	process_each_thread_name(&candidate->process, add_thread_name, candidate->description);
	return NULL;
}

/* Each name is a file of its own. Many are read by a thread, while the kernel sends as many notes. */
static void start_reading_thread_names(struct candidate *candidate)
{
	uint64_t count = candidate->description->state.threads;
	if (count > MANY_THREADS)
		candidate->is_reading_names = thread_start(&candidate->names_thread, read_thread_names, candidate) >= 0;
	if (count > 1 && !candidate->is_reading_names)
		read_thread_names(candidate);
}

void candidate_await_description(struct candidate *candidate)
{
	if (TAKE(candidate->is_reading_names, false))
		pthread_join(candidate->names_thread, NULL);
}

static bool is_jvm(const struct modules *modules)
{
	FOREACH_N(module, modules->items, modules->count)
		if (streq(path_basename(module->path), "libjvm.so"))
			return true;
	return false;
}

/* A successor may overwrite these files, and a container's go with it, so they are read during the hold. */
static void read_own_files(struct candidate *candidate, const struct settings *settings, struct reader *reader)
{
	struct record *description = candidate->description;
	const struct process *process = &candidate->process;
	if (description->uid == UNKNOWN || description->gid == UNKNOWN)
		return;

	struct file_rights rights = { .uid = description->uid, .gid = description->gid };
	description->stderr_is_socket = process_writes_to_socket(process);
	size_t reach = last_output_reach(description->signal, settings->last_output_bytes);
	if (reach > 0)
		description->last_output = last_output_shorten(reader, process_read_last_output(process, rights, reach),
		                                               settings->last_output_bytes);
	description->last_output_shared = description->last_output;

	const char *program = description->identity.program;
	if (program_is_script(program, description->process.exe) && *program == '/')
		description->script_id = process_read_script_id(process, rights, program);
	debug_files_open(&candidate->debug_files, process, &candidate->modules, rights, reader);
	if (!is_jvm(&candidate->modules))
		return;

	uint64_t inner_pid = known_or(description->process.inner_pid, description->pid);
	AUTO_FREE char *report = process_read_error_report(process, rights, inner_pid);
	if (report && reader_says_yes(reader, &(struct request){ .job = ASK_REPORT_IS_OF,
	                                                         .numbers = { inner_pid },
	                                                         .bytes = span_of_text(report) }))
		candidate->error_report = TAKE(report, NULL);
}

static void open_memory(struct candidate *candidate, const struct settings *settings, struct reader *reader)
{
	struct situation situation = { .settings = settings, .limits = candidate->limits, .core_bytes = UNKNOWN };
	if (plan_make(situation).keep == KEEP_RECORD)
		return;

	raise_open_files_limit();
	candidate->has_memory = process_open_memory(&candidate->process) >= 0;
	candidate->has_maps = process_load_maps(&candidate->process) >= 0 && candidate->process.maps.count > 0;
	if (!candidate->has_maps)
		return;
	modules_open(&candidate->modules, &candidate->process);
	read_own_files(candidate, settings, reader);
	start_reading_thread_names(candidate);
	candidate->role = HOLD_COMMAND;
	if (candidate->process.is_living)
		return;
	candidate->role = role_check(&candidate->process, reader);
	if (!candidate->has_memory || settings->keep != KEEP_FULL)
		return;
	candidate->permit = permit_ask(&candidate->process, &candidate->modules, candidate->role, settings->release);
	protected_pages_copy(&candidate->process);
}

void identify_process(struct candidate *ret, const struct config *config, const struct arguments *arguments,
                      struct intake *intake, struct reader *reader)
{
	*ret = (struct candidate){
		.process = PROCESS_NONE,
		.description = describe_arguments(arguments),
		.limits = limits_from_arguments(arguments),
		.permit = PERMIT_NONE,
	};
	ret->is_found = intake_can_hold(intake) && open_process(&ret->process, arguments);
	if (!ret->is_found)
		return;

	struct record *description = ret->description;
	if (process_admits_user(&ret->process, description->uid, description->dumpable))
		description->access = ACCESS_USER;
	process_read_names(&ret->process, &description->process);
	process_read_cgroup(&ret->process, &description->cgroup);
	pod_find_names(config->settings.kubelet_logs, &description->cgroup, &description->pod);
	description->identity =
		identity_of_process(&ret->process, &description->process, &description->cgroup, &description->pod);
	description->state = process_read_state(&ret->process);
	description->proc = process_read_texts(&ret->process);
	process_read_core_limits(&ret->process, &ret->limits);

	struct settings settings = arguments_apply(arguments, rule_settings(config, description));
	intake_set_limits(intake, &settings);
	limit_reader_in_hold(reader, &settings);
	open_memory(ret, &settings, reader);
}

void candidate_close(struct candidate *candidate)
{
	candidate_await_description(candidate);
	permit_close(&candidate->permit);
	modules_close(&candidate->modules);
	modules_close(&candidate->debug_files);
	free(candidate->error_report);
	record_free(&candidate->description);
	process_close(&candidate->process);
}
