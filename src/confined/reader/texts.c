/* The jobs that read a script or a log. */
#include "reader/jobs.h"
#include "texts/logs.h"
#include "texts/script.h"

int job_script_ends_with(void *state, struct message *request, struct reply *reply)
{
	(void)state;
	const char *script = request->bytes, *end = script + request->header.length;
	AUTO(text_list_free) struct text_list names = { 0 };
	for (const char *name = script + strlen(script) + 1; name < end; name += strlen(name) + 1)
		text_list_add(&names, "%s", name);
	reply->numbers[0] = script_ends_with(script, &names);
	return 0;
}

int job_report_is_of(void *state, struct message *request, struct reply *reply)
{
	(void)state;
	reply->numbers[0] = error_report_is_of(request->bytes, request->header.numbers[0]);
	return 0;
}

int job_pod_log(void *state, struct message *request, struct reply *reply)
{
	(void)state;
	reply_with_text(reply, pod_log_extract(request->bytes, request->header.numbers[0]));
	return 0;
}

int job_log_excerpt(void *state, struct message *request, struct reply *reply)
{
	(void)state;
	reply_with_text(reply, log_excerpt(request->bytes, request->header.numbers[0]));
	return 0;
}
