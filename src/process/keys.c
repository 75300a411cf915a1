/* Finds the mappings that have a protection key. */
#include "process/keys.h"

#include "base/arch.h"
#include "base/io.h"
#include "base/text.h"
#include "base/thread.h"

struct key_scan {
	FILE *smaps;
	char buffer[16 * KIB]; /* stdio would read 1 KiB at a time, which is about one mapping */
	pthread_t thread;
	pthread_mutex_t mutex;
	bool is_running, has_failed;
	struct ranges guarded;
};

static void read_keys(struct key_scan *scan)
{
	AUTO_FREE char *line = NULL;
	struct range current = { 0 };
	setvbuf(scan->smaps, scan->buffer, _IOFBF, sizeof(scan->buffer));
	flockfile(scan->smaps); /* once, and not for each line */
	for (size_t capacity = 0; getline(&line, &capacity, scan->smaps) > 0;) {
		/* A mapping starts with its addresses, and the lines that follow it start with a capital. */
		if (*line < 'A' || *line > 'Z') {
			char *dash;
			current.start = strtoull(line, &dash, 16);
			current.end = strtoull(text_after(dash, "-") ?: "", NULL, 16);
		} else if (*line == 'P' && text_after(line, "ProtectionKey:") &&
		           text_field_number(line, "ProtectionKey:") != 0) {
			ranges_add(&scan->guarded, current);
		}
	}
	scan->has_failed = ferror(scan->smaps);
	funlockfile(scan->smaps);
}

static void *read_keys_on_thread(void *scan)
{
	read_keys(scan);
	return NULL;
}

struct key_scan *key_scan_start(int process_fd)
{
	if (!cpu_has_protection_keys())
		return NULL;

	struct key_scan *scan = must(malloc(sizeof(*scan)));
	*scan = (struct key_scan){ .smaps = file_open(process_fd, "smaps"), .mutex = PTHREAD_MUTEX_INITIALIZER };
	if (!scan->smaps)
		scan->has_failed = true;
	else if (thread_start(&scan->thread, read_keys_on_thread, scan) >= 0)
		scan->is_running = true;
	else
		read_keys(scan);
	return scan;
}

static void wait_for(struct key_scan *scan)
{
	pthread_mutex_lock(&scan->mutex);
	if (TAKE(scan->is_running, false))
		pthread_join(scan->thread, NULL);
	pthread_mutex_unlock(&scan->mutex);
}

bool key_scan_guards(struct key_scan *scan, uint64_t address)
{
	if (!scan)
		return false;
	wait_for(scan);
	const struct ranges *guarded = &scan->guarded;
	size_t index = range_search(guarded->items, guarded->count, sizeof(struct range), address);
	return scan->has_failed || (index < guarded->count && range_has(guarded->items[index], address));
}

void key_scan_free(struct key_scan **scan)
{
	if (!*scan)
		return;
	wait_for(*scan);
	file_close(&(*scan)->smaps);
	ranges_free(&(*scan)->guarded);
	free(TAKE(*scan, NULL));
}
