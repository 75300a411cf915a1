/* doctor: who can read the key for Sentry, and whether the server answers. */
#include "daemon/notify/sentry.h"
#include "base/units.h"
#include "cli/doctor/doctor.h"
#include "config/dsn.h"

static void check_secrecy(struct diagnosis *diagnosis, const struct config *config)
{
	FOREACH_N(line, config->main.assignments, config->main.assignment_count) {
		struct stat file;
		if (line->setting->type != TYPE_DSN || stat(line->file, &file) < 0 || !(file.st_mode & S_IROTH))
			continue;
		AUTO_FREE char *remedy = text_format("move the line to a file of mode 0600 in %s.d", config->path);
		finding_add(diagnosis, "sentry", STATUS_PROBLEM, remedy,
		            "Every user can read the key of SentryDSN in %s.", line->file);
	}
}

void doctor_sentry(struct diagnosis *diagnosis, const struct config *config)
{
	AUTO(dsn_free) struct dsn dsn = { 0 };
	if (!config->settings.sentry_dsn || !dsn_parse(config->settings.sentry_dsn, &dsn))
		return;
	check_secrecy(diagnosis, config);
	if (!text_after(dsn.address, "https:"))
		finding_add(diagnosis, "sentry", STATUS_NOTE, NULL, "Events and the key go to %s without TLS.",
		            dsn.host);

	/* An envelope without items makes no event. Sentry's Relay takes it under any key, so only a refusal tells of
	 * that. */
	struct sentry_answer answer = sentry_post(config->settings.sentry_dsn, "{}\n");
	AUTO_FREE char *failure = answer.failure;
	if (answer.wait_usec > 0)
		finding_add(diagnosis, "sentry", STATUS_NOTE, NULL, "%s wants no events for %s, so they wait.",
		            dsn.host, duration_label(answer.wait_usec).text);
	else if (failure)
		finding_add(diagnosis, "sentry", STATUS_PROBLEM, "check the key, the host and the project in SentryDSN",
		            "%s", failure);
	else
		finding_add(diagnosis, "sentry", STATUS_OK, NULL,
		            "%s answers. Only an event that shows up there proves that the key is right.", dsn.host);
}
