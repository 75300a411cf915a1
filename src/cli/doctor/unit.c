/* doctor UNIT. A unit that is stopped is judged by its settings, and by its last crash. */
#include "base/accounts.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "cli/doctor/doctor.h"
#include "cli/doctor/plan.h"
#include "handler/release/role.h"
#include "store/catalog.h"

/* Lines of "Key=value". They are empty without systemd. */
static char *read_properties(const char *unit)
{
	char wanted[] = "--property=Id,LoadState,ActiveState,Result,MainPID,LimitCORE,LimitCORESoft,User,ExecStart";
	char *const argv[] = { "systemctl", "show", wanted, "--", (char *)unit, NULL };
	AUTO_CLOSE int fd = child_buffer("");
	if (child_run(&(struct child_options){ .argv = argv, .fds = { -1, fd, -1 } }, 10 * SEC) != 0)
		return text_copy("");
	return child_buffer_text(fd, MIB);
}

/* Its first word. */
static char *property(const char *properties, const char *key)
{
	const char *value = text_field(properties, key) ?: "";
	return must(strndup(value, strcspn(value, " \n")));
}

struct last_crash {
	const char *unit;
	struct record *record;
};

static void keep_if_last(struct record *record, void *context)
{
	struct last_crash *last = context;
	if (!streq(record->cgroup.unit, last->unit) || record_is_imported(record) || record->kind == KIND_SNAPSHOT)
		return;
	if (last->record && record_arrival(record, clock_realtime()) < record_arrival(last->record, clock_realtime()))
		return;
	record_free(&last->record);
	last->record = record_copy(record);
}

static struct record *find_last_crash(const struct config *config, const char *unit)
{
	AUTO(store_close) struct store store = STORE_NONE;
	struct last_crash last = { .unit = unit };
	struct catalog_visit visit = {
		.part = RECORD_BRIEF, .quiet = true, .callback = keep_if_last, .context = &last
	};
	if (store_open(&store, &config->settings, STORE_READ) >= 0 && catalog_each(&store, &visit) >= 0 && last.record)
		crash_refresh(&store, last.record);
	return last.record;
}

/* What the rules would see of its main process. */
static struct record *imagine_crash(const char *properties, const char *unit)
{
	struct record *record = record_new(clock_realtime());
	record->signal = signal_parse("SEGV");
	record->cgroup.unit = text_copy(unit);

	AUTO_FREE char *path = property(properties, "ExecStart={ path="), *user = property(properties, "User=");
	record->process.exe = realpath(path, NULL);
	record->process.comm = must(strndup(path_basename(path), 15));
	uid_t uid = 0;
	if (!*user || account_find_user(user, &uid, &(gid_t){ 0 }) >= 0)
		record->uid = uid;
	return record;
}

static json_t *examine_stopped(struct diagnosis *diagnosis, const struct config *config, const char *properties)
{
	AUTO_FREE char *unit = property(properties, "Id="), *state = property(properties, "ActiveState=");
	AUTO_FREE char *result = property(properties, "Result=");
	AUTO_FREE char *text = text_format("%s has no running process (%s, %s).", unit, state, result);
	AUTO_RECORD struct record *record = find_last_crash(config, unit);
	if (record)
		text_append(&text, " Its last crash is %s, with the outcome %s. %s", record->id,
		            outcome_names[record->outcome], record->reason ?: "");
	else
		text_append(&text, " The store has no crash of it.");
	finding_add(diagnosis, "unit", STATUS_NOTE, NULL, "%s", text_trim(text));
	if (!record)
		record = imagine_crash(properties, unit);

	AUTO_FREE char *soft = property(properties, "LimitCORESoft="), *hard = property(properties, "LimitCORE=");
	struct core_limits limits = { .soft_bytes = UNLIMITED, .hard_bytes = UNLIMITED };
	count_parse(soft, &limits.soft_bytes);
	count_parse(hard, &limits.hard_bytes);
	if (!doctor_core_limit(diagnosis, limits))
		return NULL;

	AUTO(forecast_end) struct forecast forecast;
	forecast_start(&forecast, config, record, limits);
	forecast.situation.core_bytes = record->core_bytes;
	forecast.situation.touched_bytes = MIN(record->state.rss_bytes, record->core_bytes);
	struct plan plan = plan_make(forecast.situation);
	AUTO_FREE char *condition = text_format("%s crashed after a start now", unit);
	record->pid = UNKNOWN;
	return doctor_plan(diagnosis, condition, record, &plan);
}

static pid_t find_process(const char *properties)
{
	uint64_t pid = known_or(text_field_number(properties, "MainPID="), 0);
	if (pid == 0)
		return 0;
	return role_find_program(pid);
}

json_t *doctor_unit(struct diagnosis *diagnosis, const struct config *config, const char *unit)
{
	AUTO_FREE char *properties = read_properties(unit), *load_state = property(properties, "LoadState=");
	pid_t pid = find_process(properties);
	if (pid != 0)
		return doctor_process(diagnosis, config, pid);
	if (streq(load_state, "loaded"))
		return examine_stopped(diagnosis, config, properties);

	finding_add(diagnosis, "process", STATUS_PROBLEM, "give a PID, or a unit that systemctl knows",
	            "%s cannot be examined: there is no such process or unit.", unit);
	return NULL;
}
