/* Only the latest speed counts, because a slow disk shows only once the page cache is full. */
#include "handler/transfer/pace.h"

#define MEASURE_USEC (60 * MSEC)
/* A fast disk stalls too, but not this often in a row. */
#define MIN_LOSSES 3
/* Reading the memory in order goes at about this speed, and is not shared among the threads. */
#define READ_BYTES_PER_USEC 3000.0
#define MIN_GAIN 1.1

bool pace_note(struct pace *pace, uint64_t bytes, uint64_t now_usec)
{
	pace->written_bytes += bytes;
	pace->since_bytes += bytes;
	return now_usec >= pace->since_usec + MEASURE_USEC && pace->since_bytes > 0;
}

static bool disk_loses(const struct pace *pace, double disk_speed)
{
	const struct pace_sample *samples = &pace->samples;
	if (samples->plain_bytes == 0)
		return false;

	double scale = (double)pace->total_bytes / (double)samples->plain_bytes;
	double cpu_usec =
		scale * (double)samples->cpu_usec / pace->threads + (double)pace->total_bytes / READ_BYTES_PER_USEC;
	double compressing_usec = MAX(cpu_usec, scale * (double)samples->compressed_bytes / disk_speed);
	double going_on_usec = (double)sub_or_zero(pace->total_bytes, pace->written_bytes) / disk_speed;
	return going_on_usec > MIN_GAIN * compressing_usec;
}

bool pace_judge(struct pace *pace, struct pace_sample sample, uint64_t now_usec)
{
	pace->samples.plain_bytes += sample.plain_bytes;
	pace->samples.compressed_bytes += sample.compressed_bytes;
	pace->samples.cpu_usec += sample.cpu_usec;

	double disk_speed = (double)TAKE(pace->since_bytes, 0) / (double)(now_usec - pace->since_usec);
	pace->since_usec = now_usec;
	if (disk_loses(pace, disk_speed))
		pace->losses++;
	else
		pace->losses = 0;
	return pace->losses >= MIN_LOSSES;
}
