/* Puts a living process through the checks of an early release. */
#include "cli/doctor/release.h"

#include <elf.h>

#include "base/arch.h"
#include "base/units.h"
#include "handler/release/permit.h"
#include "handler/release/role.h"
#include "handler/release/room.h"

/* The kernel tells a process the size of its program headers, which differs between 32 and 64 bits. */
static bool architecture_allows_it(const struct process *process)
{
	return process_auxv(process, AT_PHENT) == sizeof(Elf64_Phdr) && architecture_of_machine()->can_release_early;
}

static struct shortage find_obstacle(struct permit *permit, const struct process *process, const struct plan *plan)
{
	/* The handler decides before it knows of the store's room. */
	struct situation situation = plan->situation;
	situation.room_bytes = UNLIMITED;
	if (permit->refusal != HOLD_NONE)
		return (struct shortage){ .reason = permit->refusal };
	if (plan_make(situation).method != METHOD_DIRECT)
		return (struct shortage){ .reason = HOLD_NOT_DIRECT };
	if (!architecture_allows_it(process))
		return (struct shortage){ .reason = HOLD_ARCHITECTURE };

	/* What is not private would be copied into the handler's memory. */
	struct room_need need = { .limits = &permit->limits,
		                  .store = store_place_find(situation.settings),
		                  .core_bytes = plan->needed_bytes };
	uint64_t own_bytes = sub_or_zero(plan->needed_bytes, process_private_bytes(process) + permit->leases.bytes);
	if (need.store.is_in_memory)
		own_bytes += plan->needed_bytes;
	if (limits_add_own(&permit->limits, own_bytes) < 0)
		return (struct shortage){ .reason = HOLD_ROOM_UNKNOWN };
	return room_check(need);
}

const char *doctor_release(struct findings *findings, const struct process *process, const struct plan *plan,
                           const char *not_direct)
{
	/* Only root may open the mapped files, and without that every one would seem to be locked. */
	if (geteuid() != 0) {
		finding_add(findings, "release", STATUS_NOTE, "run this as root",
		            "Whether it would be released early cannot be checked by an ordinary user.");
		return "that could not be checked";
	}

	AUTO(modules_close) struct modules modules = { 0 };
	modules_open(&modules, process);
	AUTO(reader_close) struct reader reader = READER_NEW;
	AUTO(permit_close)
	struct permit permit =
		permit_ask(process, &modules, role_check(process, &reader), plan->situation.settings->release);
	struct shortage obstacle = find_obstacle(&permit, process, plan);
	enum hold_reason reason = obstacle.reason;
	const char *why = hold_reason_text(reason), *remedy = hold_reason_remedy(reason);
	if (reason == HOLD_NOT_DIRECT && not_direct) {
		why = not_direct;
		remedy = NULL;
	} else if (reason == HOLD_NOT_DIRECT) {
		why = "its memory would not be read directly";
	}

	if (reason == HOLD_NONE)
		finding_add(findings, "release", STATUS_OK, NULL,
		            "It would be released early, and could restart while its core is written.");
	else if (reason == HOLD_TOO_SMALL)
		finding_add(findings, "release", STATUS_OK, NULL,
		            "It would be held until its memory has been copied: with less than %s of private memory, "
		            "an early "
		            "release gains nothing.",
		            size_label(EARLY_THRESHOLD_BYTES).text);
	else if (obstacle.needed_bytes > 0)
		finding_add(findings, "release", STATUS_NOTE, remedy,
		            "It would be held until its memory has been copied, because %s, which takes %s.", why,
		            size_label(obstacle.needed_bytes).text);
	else
		finding_add(findings, "release", STATUS_NOTE, remedy,
		            "It would be held until its memory has been copied, because %s.", why);
	return why;
}
