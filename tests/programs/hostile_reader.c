/*
 * The reader, the packer or the courier, taken over in one of its jobs. The first line of its plan is "JOB DEED", and
 * with "once" behind that only the first process to start does it. With the job "unconfined" it only tries the escapes.
 */
#include "base/io.h"
#include "base/text.h"
#include "escapes.h"
#include "sandbox/serve.h"

static const struct {
	const char *name;
	enum message_kind kind;
} job_names[] = {
	{ "file", ASK_OPEN_FILE },      { "stream", ASK_OPEN_STREAM }, { "stacks", ASK_WRITE_STACKS },
	{ "compress", ASK_COMPRESS },   { "unpack", ASK_UNPACK },      { "files", ASK_MAPPED_FILES },
	{ "is_bundle", ASK_IS_BUNDLE }, { "record", ASK_RECORD },      { "page", ASK_FIRST_PAGE },
	{ "download", ASK_DOWNLOAD },
};

static job_function *real_job;
static char deed[32];

static void spin(void)
{
	for (volatile bool forever = true; forever;)
		continue;
}

/* These take the place of the job. */
static void misbehave(void)
{
	static const char block[BLOCK_BYTES] = "hostile";
	struct span bytes = { .bytes = block, .length = sizeof(block) };
	if (streq(deed, "die"))
		__builtin_trap();
	if (streq(deed, "hang"))
		message_receive((struct channel){ .fd = STDIN_FILENO }, 0, false, &MESSAGE_NONE);
	if (streq(deed, "spin"))
		spin();
	if (streq(deed, "babble"))
		write_all(STDOUT_FILENO, block, sizeof(block));
	while (streq(deed, "chatter"))
		say(SAY_PROGRESS, 0, 0, (struct span){ 0 });
	while (streq(deed, "flood"))
		say(SAY_PIECE, 0, 0, bytes);
	if (streq(deed, "far"))
		say(SAY_PIECE, 100 * GIB, 0, bytes);
	if (streq(deed, "climb"))
		say(SAY_FILE, 0, 0, span_of_text("sysroot/../../made"));
	if (streq(deed, "link"))
		say(SAY_LINK, 0, 0, (struct span){ "core\0/etc/hostname", sizeof("core\0/etc/hostname") });
}

/* These change the facts that it has found. */
static void lie(struct core_summary *summary, struct segment *segments, int input_fd)
{
	if (streq(deed, "escape"))
		snprintf(summary->arguments, sizeof(summary->arguments), "%s", escapes_try(input_fd));
	if (streq(deed, "notes"))
		summary->notes.end = summary->core_bytes;
	if (streq(deed, "count"))
		summary->segment_count += 1000;
	if (streq(deed, "offset"))
		segments[0].offset = UINT64_MAX - 1;
	if (streq(deed, "tail"))
		summary->tail_bytes = MIB;
}

static int hostile_job(void *state, struct message *request, struct reply *reply)
{
	misbehave();
	int r = real_job(state, request, reply);
	if (request->header.kind == ASK_OPEN_FILE || request->header.kind == ASK_OPEN_STREAM)
		lie((void *)reply->parts[0].bytes, (void *)reply->parts[1].bytes, request->fds[0]);
	if ((request->header.kind == ASK_RECORD || request->header.kind == ASK_DOWNLOAD) && streq(deed, "escape")) {
		reply_with_text(reply, escapes_try(request->fds[0]));
		return -EBADMSG;
	}
	return r;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
__typeof__(serve) __wrap_serve, __real_serve;

int __wrap_serve(job_function *const jobs[JOB_COUNT], void *state, unsigned calls)
{
	char job[32] = "", when[32] = "";
	sscanf(plan_read(), "%31s %31s %31s", job, deed, when);
	if (streq(job, "unconfined"))
		return puts(escapes_try(STDIN_FILENO)) < 0;

	AUTO_FREE char *mark = text_format("%s.started", program_invocation_name);
	bool is_hostile = !streq(when, "once") || mkdir(mark, 0700) == 0;
	job_function *changed[JOB_COUNT];
	memcpy(changed, jobs, sizeof(changed));
	FOREACH(known, job_names)
		if (is_hostile && streq(job, known->name))
			real_job = TAKE(changed[known->kind], hostile_job);
	return __real_serve(changed, state, calls);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
