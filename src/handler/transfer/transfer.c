/* Moves a core into its file, by the method of the plan. */
#include "handler/transfer/transfer.h"

#include "base/thread.h"
#include "handler/transfer/direct.h"
#include "handler/transfer/stream.h"
#include "store/corefile/seekable.h"

/* A smaller core is written before its speed is known. */
#define MIN_YIELDING_BYTES (64 * MIB)

static int create_file(const struct plan *plan, struct store *store, const struct record *record, struct writer *file)
{
	struct writer_options options = {
		.reader = record_reader(record),
		.chunk_bytes = plan->situation.settings->chunk_bytes,
		.max_bytes = plan->max_bytes,
		.dense = plan->method == METHOD_SPLICE || plan->method == METHOD_COMPRESS,
	};
	enum crash_file kind = FILE_COMPRESSED_CORE;
	if (plan->method != METHOD_COMPRESS) {
		kind = FILE_CORE;
		options.size_bytes = known_or(plan->situation.core_bytes, 0);
	}
	if (plan->method == METHOD_DIRECT || plan->method == METHOD_SPLICE)
		options.urgent_bytes = plan->needed_bytes;

	AUTO_FREE char *name = crash_file_name(record->id, kind);
	return writer_open(file, store, store->crashes_fd, name, options);
}

static struct transfer_result compress(const struct plan *plan, const struct core_origin *origin, struct writer *file,
                                       struct stacks_from_stream *stacks)
{
	AUTO(compressor_close) struct compressor compressor;
	compressor_open(&compressor, writer_sink(file), LEVEL_IN_CAPTURE, threads_available(COMPRESSOR_MAX_THREADS));

	struct transfer_result result;
	if (plan_reads_directly(plan))
		result = direct_copy_in_order(origin, compressor_sink(&compressor));
	else
		result = stream_copy(origin->intake, 0, compressor_sink(&compressor), stacks);

	/* An input that was cut still makes a valid file of what came. A frame that was not written does not. */
	if (result.stop == STOP_WRITE_FAILED || result.stop == STOP_AT_FLOOR || result.stop == STOP_AT_MAX_SIZE)
		return (struct transfer_result){ .stop = result.stop, .error = result.error };
	int r = compressor_finish(&compressor, result.good_bytes);
	if (r != 0)
		return stopped_by_write(r, 0);
	result.file_bytes = compressor.compressed_bytes;
	return result;
}

/* Starting anew must not cost the core. So there has to be room for a second one, whenever the first is freed. */
static bool may_yield_to_compression(const struct plan *plan, const struct store *store)
{
	const struct settings *settings = plan->situation.settings;
	if (plan->situation.process_has_gone || plan->situation.is_snapshot || !settings->compress ||
	    settings->method != METHOD_AUTO || plan->needed_bytes < MIN_YIELDING_BYTES)
		return false;
	struct space space;
	uint64_t worst_bytes = ZSTD_compressBound(plan->needed_bytes);
	return worst_bytes <= plan->max_bytes && space_measure(store, &space) >= 0 &&
	       space.room_bytes >= 2 * worst_bytes;
}

struct transfer_result transfer_core(const struct plan *plan, const struct core_origin *origin, struct store *store,
                                     const struct record *record, struct writer *file,
                                     struct stacks_from_stream *stacks)
{
	if (!plan_reads_directly(plan))
		intake_enlarge_buffer(origin->intake);
	int r = create_file(plan, store, record, file);
	if (r < 0)
		return stopped_by_write(r, 0);

	switch (plan->method) {
	case METHOD_COMPRESS:
		return compress(plan, origin, file, stacks);
	case METHOD_DIRECT:
		if (plan->situation.memory_is_full)
			write_mode_avoid_cache(&file->mode);
		return direct_copy(origin, file, plan->needed_bytes, may_yield_to_compression(plan, store));
	case METHOD_SPLICE:
		return stream_splice(origin->intake, file);
	default:
		return stream_copy(origin->intake, 0, writer_sink(file), stacks);
	}
}
