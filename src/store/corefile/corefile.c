/* A stored core, raw or compressed, behind one interface. */
#include "store/corefile/corefile.h"

#include "boundary/reader.h"

int corefile_open(struct corefile *ret, int fd, bool compressed)
{
	AUTO(corefile_close) struct corefile file = { .fd = fcntl(fd, F_DUPFD_CLOEXEC, 3), .compressed = compressed };
	struct stat st;
	if (file.fd < 0 || fstat(file.fd, &st) < 0)
		return last_error();

	file.size_bytes = st.st_size;
	if (compressed) {
		int r = seek_table_read(&file.table, source_from_fd(&file.fd), st.st_size);
		if (r < 0)
			return r;
		file.size_bytes = 0;
		if (file.table.count > 0)
			file.size_bytes = file.table.frames[file.table.count - 1].plain.end;
	}
	*ret = TAKE(file, COREFILE_NONE);
	return 0;
}

void corefile_close(struct corefile *file)
{
	fd_close(&file->fd);
	seek_table_free(&file->table);
}

const char *corefile_strerror(int error)
{
	if (error == -EBADMSG || error == -ENODATA)
		return "the file is damaged or cut short";
	if (error == CORE_LACKS_STACKS)
		return "the core has none of its threads' stacks";
	if (error == CORE_LACKS_REGISTERS)
		return "its notes lack the process or the registers of its threads";
	if (error == -E2BIG)
		return "its headers and notes are past the limit";
	if (error == -ENOEXEC)
		return "it is no ELF core";
	if (error == READER_FAILED)
		return "its reader failed";
	return strerror(-error);
}
