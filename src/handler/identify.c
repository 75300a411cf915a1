/* Finds the crashed process under /proc, and opens all that the later steps will need of it. */
#include "handler/identify.h"

#include <linux/nsfs.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>

#include "base/accounts.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "crash/entry.h"
#include "crash/plan.h"
#include "crash/rules.h"
#include "handler/release/role.h"
#include "process/debug_files.h"
#include "process/last_words.h"
#include "process/process.h"
#include "process/program.h"
#include "process/protected.h"

#define MAX_PATIENCE_USEC (5 * SEC)
#define MANY_THREADS 32

/*
 * A core is as secret as the process was. So its user may read it only if the kernel would let that user open the
 * process's /proc/PID/mem. This follows the kernel's __ptrace_may_access() and cap_ptrace_access_check(), for a caller
 * with no capabilities. Yama and other security modules are not asked: they limit which program may attach, not whose.
 */

/* Whether a process's own user may read its memory. */

/* The line has the real, the effective and the saved ID. UNKNOWN if they differ. */
static uint64_t only_id(const struct process *process, const char *key)
{
	uint64_t real, effective, saved;
	const char *line = text_field(process->status, key) ?: "";
	if (sscanf(line, "%" SCNu64 " %" SCNu64 " %" SCNu64, &real, &effective, &saved) != 3)
		return UNKNOWN;
	if (real != effective || real != saved)
		return UNKNOWN;
	return real;
}

/* Whoever has made a user namespace has every capability in it, and in those below it. */
static bool is_in_namespace_of(const struct process *process, uid_t uid)
{
	AUTO_CLOSE int fd = open_at(process->dir_fd, "ns/user", O_RDONLY, 0);
	uid_t outermost_owner = -1;
	for (;;) {
		AUTO_CLOSE int parent_fd = ioctl(fd, NS_GET_PARENT);
		if (parent_fd < 0)
			return errno == EPERM && outermost_owner == uid;
		if (ioctl(fd, NS_GET_OWNER_UID, &outermost_owner) < 0)
			return false;
		SWAP(fd, parent_fd);
	}
}

/* dumpable is the kernel's %d. What cannot be found out counts as no. */
static bool process_admits_user(const struct process *process, uint64_t uid, uint64_t dumpable)
{
	if (dumpable != 1 || uid == UNKNOWN || text_field_number(process->status, "Uid:") != uid)
		return false;

	uint64_t gid = only_id(process, "Gid:");
	const char *capabilities = text_field(process->status, "CapPrm:");
	bool has_only_users_ids = only_id(process, "Uid:") == uid && gid != UNKNOWN && account_has_group(uid, gid);
	bool has_no_capabilities = capabilities && strtoull(capabilities, NULL, 16) == 0;
	return (has_only_users_ids && has_no_capabilities) || is_in_namespace_of(process, uid);
}

struct record *describe_arguments(const struct arguments *arguments)
{
	uint64_t time_usec = clock_realtime();
	if (arguments->time != UNKNOWN)
		time_usec = arguments->time * SEC;

	struct record *record = record_new(time_usec);
	if (arguments->order && arguments->order->is_snapshot)
		record->kind = KIND_SNAPSHOT;
	if (arguments->order && arguments->order->inspection) {
		AUTO_RECORD struct record *inspection = record_copy(arguments->order->inspection);
		SWAP(record->activities, inspection->activities);
	}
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

void limit_hold(struct intake *intake, struct reader *reader, const struct settings *settings)
{
	watchdog_set_limits(&intake->watchdog, settings->max_hold_usec, settings->max_stall_usec);
	reader->patience_usec = MIN(MAX_PATIENCE_USEC, MIN(settings->max_hold_usec, settings->max_stall_usec) / 2);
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
	struct crashed_process *crashed = argument;
	process_each_thread_name(&crashed->process, add_thread_name, crashed->description);
	return NULL;
}

/* Each name is a file of its own. Many are read by a thread, while the kernel sends as many notes. */
static void start_reading_thread_names(struct crashed_process *crashed)
{
	uint64_t count = crashed->description->state.threads;
	if (count > MANY_THREADS)
		crashed->is_reading_names = thread_start(&crashed->names_thread, read_thread_names, crashed) >= 0;
	if (count > 1 && !crashed->is_reading_names)
		read_thread_names(crashed);
}

void crashed_process_await_description(struct crashed_process *crashed)
{
	if (TAKE(crashed->is_reading_names, false))
		pthread_join(crashed->names_thread, NULL);
}

static bool is_jvm(const struct modules *modules)
{
	FOREACH_N(module, modules->items, modules->count)
		if (streq(path_basename(module->path), "libjvm.so"))
			return true;
	return false;
}

/* A successor may overwrite these files, and a container's go with it, so they are read during the hold. */
static void read_own_files(struct crashed_process *crashed, struct reader *reader)
{
	const struct settings *settings = &crashed->settings;
	struct record *description = crashed->description;
	const struct process *process = &crashed->process;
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
	debug_files_open(&crashed->files.debug_files, process, &crashed->files.modules, rights, reader);
	if (is_jvm(&crashed->files.modules) && description->kind == KIND_CRASH)
		crashed->error_report = process_read_error_report(
			process, rights, known_or(description->process.inner_pid, description->pid), reader);
}

/* What the stacks of an interpreter need is not all in its core, and a SIGBUS needs a look at the mapped file. */
static bool has_small_core(const struct crashed_process *crashed)
{
	const struct settings *settings = &crashed->settings;
	const struct process *process = &crashed->process;
	if (settings->release != RELEASE_AUTO || settings->method == METHOD_DIRECT ||
	    settings->exclude != EXCLUDE_NONE ||
	    interpreter_of(crashed->description->process.exe) != INTERPRETER_NONE ||
	    crashed->description->signal == SIGBUS)
		return false;

	bool dumps_files = process->maps.coredump_filter & (DUMP_FILE_PRIVATE | DUMP_FILE_SHARED);
	uint64_t bytes = 0;
	FOREACH_N(mapping, process->maps.items, process->maps.count)
		if (mapping->writable || mapping->backing != BACKING_FILE || dumps_files)
			bytes += range_bytes(mapping->memory);
	return bytes < DIRECT_THRESHOLD_BYTES;
}

static void open_memory(struct crashed_process *crashed, struct reader *reader)
{
	struct process *process = &crashed->process;
	raise_open_files_limit();
	crashed->has_memory = process_open_memory(process) >= 0;
	if (process_load_maps(process) < 0 || process->maps.count == 0)
		return;
	crashed->is_small = has_small_core(crashed);
	if (!crashed->is_small)
		reader_start(reader);

	process_files_open(&crashed->files, process);
	read_own_files(crashed, reader);
	start_reading_thread_names(crashed);
	if (!process->is_living)
		crashed->role = role_check(process, reader);
	if (!process->is_living && crashed->has_memory && crashed->settings.keep == KEEP_FULL) {
		crashed->permit =
			permit_ask(process, &crashed->files.modules, crashed->role, crashed->settings.release);
		protected_pages_copy(process);
	}
	if (crashed->description->kind == KIND_CRASH && crashed->permit.refusal != HOLD_NONE)
		process_files_find_urgent(&crashed->files, process, crashed->role == HOLD_NONE);
}

void identify_process(struct crashed_process *ret, const struct config *config, const struct arguments *arguments,
                      struct intake *intake, struct reader *reader)
{
	*ret = (struct crashed_process){
		.process = PROCESS_NONE,
		.description = describe_arguments(arguments),
		.limits = limits_from_arguments(arguments),
		.settings = config->settings,
		.role = HOLD_COMMAND,
		.permit = PERMIT_NONE,
	};
	ret->is_found = intake->can_hold && open_process(&ret->process, arguments);
	if (!ret->is_found) {
		reader_start(reader);
		return;
	}

	/* It gets ready beside the work here, unless it may not be needed before the release. */
	if (process_status_bytes(&ret->process, "VmData:") >= DIRECT_THRESHOLD_BYTES)
		reader_start(reader);
	struct record *description = ret->description;
	if (process_admits_user(&ret->process, description->uid, description->dumpable))
		description->access = ACCESS_USER;
	process_read_names(&ret->process, &description->process);
	process_read_cgroup(&ret->process, &description->cgroup);
	pod_find_names(config->settings.kubelet_logs, &description->cgroup, &description->pod);
	description->identity = identity_of_process(&ret->process, &description->process, &description->cgroup,
	                                            &description->pod, reader);
	description->state = process_read_state(&ret->process);
	description->proc = process_read_texts(&ret->process);
	process_read_core_limits(&ret->process, &ret->limits);

	ret->settings = arguments_apply(arguments, rule_settings(config, description));
	limit_hold(intake, reader, &ret->settings);
	if (plan_most_kept(&ret->settings, ret->limits) == KEEP_RECORD)
		return;
	/* Whatever becomes of the handler from here on, this much is known. */
	description->id = crash_id_make(description, 1);
	ret->has_start_entry = !arguments->order;
	if (ret->has_start_entry)
		entry_started(description);
	open_memory(ret, reader);
	if (arguments->order && arguments->order->thread_dump)
		text_replace(&ret->error_report, arguments->order->thread_dump);
}

void crashed_process_close(struct crashed_process *crashed)
{
	crashed_process_await_description(crashed);
	permit_close(&crashed->permit);
	process_files_close(&crashed->files);
	free(crashed->error_report);
	record_free(&crashed->description);
	process_close(&crashed->process);
}
