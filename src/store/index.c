/*
 * The index file: the layout's number, and then blocks. A block is its length and one zstd frame with a checksum. In it
 * are entries: a header, and a packed record.
 */
#include "store/index.h"

#include <zstd.h>

#include "base/io.h"
#include "crash/packed.h"

#define BLOCK_TARGET_BYTES (128 * KIB)
#define BLOCK_MAX_BYTES (BLOCK_TARGET_BYTES + 2 * RECORD_MAX_BYTES)

/* What shows that a record's file is unchanged. */
struct stamp {
	uint64_t inode, size_bytes, changed_nsec;
};

struct entry_header {
	struct stamp stamp;
	uint64_t packed_bytes;
};

static bool take_stamp(const struct store *store, const char *id, struct stamp *ret)
{
	AUTO_FREE char *name = crash_file_name(id, FILE_RECORD);
	struct stat file;
	if (fstatat(store->crashes_fd, name, &file, AT_SYMLINK_NOFOLLOW) < 0)
		return false;
	*ret = (struct stamp){
		.inode = file.st_ino,
		.size_bytes = file.st_size,
		.changed_nsec = file.st_ctim.tv_sec * SEC * 1000 + file.st_ctim.tv_nsec,
	};
	return true;
}

static bool read_exact(int fd, void *buffer, size_t length)
{
	return TEMP_FAILURE_RETRY(read(fd, buffer, length)) == (ssize_t)length;
}

bool index_start_reading(int fd)
{
	uint64_t layout;
	return fd >= 0 && read_exact(fd, &layout, sizeof(layout)) && layout == packed_layout();
}

bool index_read_block(int fd, struct index_block *ret)
{
	uint32_t length;
	if (!read_exact(fd, &length, sizeof(length)) || length == 0 || length > BLOCK_MAX_BYTES)
		return false;
	AUTO_FREE char *compressed = must(malloc(length));
	if (!read_exact(fd, compressed, length))
		return false;
	*ret = (struct index_block){ .compressed = TAKE(compressed, NULL), .compressed_bytes = length };
	return true;
}

void index_unpack_block(const struct store *store, struct index_block *block, enum record_part part,
                        void (*visit)(struct record *record, void *context), void *context)
{
	AUTO_FREE char *compressed = TAKE(block->compressed, NULL);
	uint64_t length = ZSTD_getFrameContentSize(compressed, block->compressed_bytes);
	if (length == 0 || length > BLOCK_MAX_BYTES)
		return;
	AUTO_FREE char *bytes = must(malloc(length));
	if (ZSTD_decompress(bytes, length, compressed, block->compressed_bytes) != length)
		return;

	struct entry_header header;
	for (size_t at = 0; length - at >= sizeof(header); at += header.packed_bytes) {
		memcpy(&header, bytes + at, sizeof(header));
		at += sizeof(header);
		if (header.packed_bytes > length - at)
			return;

		AUTO_RECORD struct record *record = record_unpack(bytes + at, header.packed_bytes, part);
		struct stamp now;
		if (record && take_stamp(store, record->id, &now) && memcmp(&now, &header.stamp, sizeof(now)) == 0)
			visit(record, context);
	}
}

static void append(struct index_draft *draft, const void *data, size_t length)
{
	if (draft->error == 0)
		draft->error = sink_write(draft->sink, data, length, draft->file_bytes);
	draft->file_bytes += length;
}

void index_draft_open(struct index_draft *draft, const struct store *store, struct sink sink)
{
	*draft = (struct index_draft){ .store = store, .sink = sink };
	uint64_t layout = packed_layout();
	append(draft, &layout, sizeof(layout));
}

static void end_block(struct index_draft *draft)
{
	if (!draft->entries)
		return;
	fclose(TAKE(draft->entries, NULL));
	AUTO_FREE char *entries = TAKE(draft->entry_bytes, NULL);

	size_t capacity = ZSTD_compressBound(draft->entry_length);
	AUTO_FREE char *compressed = must(malloc(capacity));
	ZSTD_CCtx *context = must(ZSTD_createCCtx());
	ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
	size_t length = ZSTD_compress2(context, compressed, capacity, entries, draft->entry_length);
	ZSTD_freeCCtx(context);
	if (ZSTD_isError(length))
		return;
	append(draft, &(uint32_t){ length }, sizeof(uint32_t));
	append(draft, compressed, length);
}

void index_draft_add(struct index_draft *draft, const struct record *record, uint64_t read_usec)
{
	struct entry_header header = { 0 };
	if (draft->error != 0 || !take_stamp(draft->store, record->id, &header.stamp) ||
	    header.stamp.changed_nsec / 1000 + FILE_TICK_USEC >= read_usec)
		return;

	AUTO_FREE char *packed = NULL;
	size_t length = 0;
	FILE *out = must(open_memstream(&packed, &length));
	record_pack(record, out);
	fclose(out);
	header.packed_bytes = length;

	if (!draft->entries)
		draft->entries = must(open_memstream(&draft->entry_bytes, &draft->entry_length));
	fwrite(&header, sizeof(header), 1, draft->entries);
	fwrite(packed, length, 1, draft->entries);
	if ((uint64_t)ftell(draft->entries) >= BLOCK_TARGET_BYTES)
		end_block(draft);
}

int index_draft_finish(struct index_draft *draft)
{
	end_block(draft);
	return draft->error;
}
