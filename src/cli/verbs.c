/* The table of verbs, which drives parsing and help. */
#include "cli/command.h"

#define WITH(name) OPTION_BIT(OPTION_##name)
/* Every option from --program to --until. */
#define FILTERS ((WITH(UNTIL) << 1) - WITH(PROGRAM))

const struct verb verbs[] = {
	{
		.name = "list",
		.operands = "[NAME|PID]...",
		.summary = "List recent crashes",
		.run = verb_list,
		.store_use = READS_STORE,
		.options = FILTERS | WITH(JSON) | WITH(ALL) | WITH(LINES) | WITH(FOLLOW),
		.max_operands = SIZE_MAX,
		.examples = "corecatch list --since yesterday --unit redis-server\n"
			    "corecatch list --signal ABRT --outcome complete --json\n"
			    "corecatch list --follow\n",
	},
	{
		.name = "top",
		.operands = "[NAME]...",
		.summary = "Group crashes by the bug behind them",
		.run = verb_top,
		.store_use = READS_STORE,
		.options = FILTERS | WITH(JSON) | WITH(LINES) | WITH(FLEET) | WITH(NEW_SINCE),
		.max_operands = SIZE_MAX,
		.examples = "corecatch top --since '7 days ago'\n"
			    "corecatch top --fleet --new-since yesterday\n",
	},
	{
		.name = "info",
		.operands = "[CRASH|BUNDLE]",
		.summary = "Show a crash's facts, outcome and trace",
		.run = verb_info,
		.store_use = READS_STORE,
		.options = WITH(ALL) | WITH(JSON) | WITH(NO_WAIT),
		.max_operands = 1,
		.examples = "corecatch info\n"
			    "corecatch info redis-server\n",
	},
	{
		.name = "report",
		.operands = "[CRASH|BUNDLE]",
		.summary = "Print a ticket for a crash, in Markdown",
		.run = verb_report,
		.store_use = READS_STORE,
		.options = WITH(ARGUMENTS) | WITH(LAST_OUTPUT),
		.max_operands = 1,
		.examples = "corecatch report redis-server >ticket.md\n"
			    "corecatch report --last-output ./crash.tar.zst\n",
	},
	{
		.name = "debug",
		.operands = "[CRASH|BUNDLE] [-- DEBUGGER-ARGS]",
		.summary = "Run a debugger on the binaries that the process ran",
		.run = verb_debug,
		.store_use = READS_STORE,
		.options = WITH(STACKS) | WITH(DEBUGGER),
		.max_operands = 1,
		.examples = "corecatch debug 4711\n"
			    "corecatch debug redis-server -- -batch -ex 'thread apply all bt'\n"
			    "corecatch debug --debugger=lldb ./crash.tar.zst\n",
	},
	{
		.name = "dump",
		.operands = "[CRASH]",
		.summary = "Write out the plain core",
		.run = verb_dump,
		.store_use = READS_STORE,
		.options = WITH(OUTPUT) | WITH(STACKS),
		.max_operands = 1,
		.examples = "corecatch dump redis-server -o redis.core\n"
			    "corecatch dump | sha256sum\n",
	},
	{
		.name = "export",
		.operands = "[CRASH]",
		.summary = "Bundle a crash with its binaries, for another machine",
		.run = verb_export,
		.store_use = READS_STORE,
		.options = WITH(OUTPUT) | WITH(STACKS) | WITH(REDACT),
		.max_operands = 1,
		.examples = "corecatch export redis-server -o crash.tar.zst\n"
			    "corecatch export --redact -o for-the-vendor.tar.zst\n",
	},
	{
		.name = "import",
		.operands = "FILE|FOLDER...",
		.summary = "Bring cores and bundles from elsewhere into the store",
		.run = verb_import,
		.store_use = USES_NO_STORE, /* it makes one, once it has found a core */
		.options = WITH(EXE) | WITH(SYSROOT),
		.max_operands = SIZE_MAX,
		.examples = "corecatch import /var/lib/systemd/coredump\n"
			    "corecatch import core.4711.gz --exe ./server --sysroot /mnt/image\n",
	},
	{
		.name = "snapshot",
		.operands = "PID|UNIT|POD|CONTAINER",
		.summary = "Show why living processes hang",
		.run = verb_snapshot,
		.store_use = USES_NO_STORE, /* it chooses one itself */
		.options = WITH(ALL) | WITH(FULL) | WITH(OUTPUT) | WITH(REDACT),
		.writes_to_folder = true,
		.max_operands = 1,
		.examples = "corecatch snapshot postgresql.service\n"
			    "corecatch snapshot --full --output=. 4711\n",
	},
	{
		.name = "run",
		.operands = "-- COMMAND...",
		.summary = "Run a command, and answer its crashes and its hang",
		.run = verb_run,
		.store_use = USES_NO_STORE,
		.options = WITH(ALL) | WITH(TIMEOUT) | WITH(FAIL_ON_CRASH) | WITH(OUTPUT) | WITH(FULL) | WITH(STACKS) |
	                   WITH(REDACT),
		.writes_to_folder = true,
		.examples = "corecatch run -- pytest\n"
			    "corecatch run --timeout=20min --output=crashes -- ctest -j8\n",
	},
	{
		.name = "retrace",
		.operands = "[CRASH]...",
		.summary = "Trace again, with the symbols that are there now",
		.run = verb_retrace,
		.store_use = WRITES_STORE,
		.options = FILTERS,
		.max_operands = SIZE_MAX,
		.examples = "corecatch retrace\n"
			    "corecatch retrace --service billing --since yesterday\n",
	},
	{
		.name = "rm",
		.operands = "[CRASH]...",
		.summary = "Remove crashes, or all that the filters select",
		.options = FILTERS | WITH(DRY_RUN),
		.run = verb_rm,
		.store_use = WRITES_STORE,
		.min_operands = 1,
		.max_operands = SIZE_MAX,
		.examples = "corecatch rm 20261225T054335Z-redis-server-4711\n"
			    "corecatch rm --service billing --until yesterday --dry-run\n",
	},
	{
		.name = "pin",
		.operands = "[CRASH]...",
		.summary = "Protect crashes from eviction",
		.run = verb_pin,
		.store_use = WRITES_STORE,
		.max_operands = SIZE_MAX,
		.examples = "corecatch pin 4711\n",
	},
	{
		.name = "unpin",
		.operands = "[CRASH]...",
		.summary = "Let crashes be evicted again",
		.run = verb_unpin,
		.store_use = WRITES_STORE,
		.max_operands = SIZE_MAX,
		.examples = "corecatch unpin 4711\n",
	},
	{
		.name = "mark",
		.operands = "CRASH|SIGNATURE known|fixed|open [NOTE]",
		.summary = "Set the state of a bug, with a note",
		.run = verb_mark,
		.store_use = WRITES_STORE,
		.max_operands = 3,
		.examples = "corecatch mark redis-server known https://bugs.example.org/4711\n"
			    "corecatch mark 3fa4c2d19b07 fixed\n",
	},
	{
		.name = "prune",
		.operands = "",
		.summary = "Apply MaxUse, MaxAge and MaxRecords now",
		.run = verb_prune,
		.store_use = WRITES_STORE,
		.options = WITH(DRY_RUN),
		.examples = "corecatch prune --dry-run\n",
	},
	{
		.name = "doctor",
		.operands = "[PID|UNIT]",
		.summary = "Check each link between a crash and a core",
		.run = verb_doctor,
		.needs_service = true,
		.store_use = USES_NO_STORE,
		.options = WITH(JSON),
		.max_operands = 1,
		.examples = "corecatch doctor\n"
			    "corecatch doctor postgresql.service\n",
	},
	{
		.name = "selftest",
		.operands = "",
		.summary = "Crash a child, and check what comes of it",
		.run = verb_selftest,
		.needs_service = true,
		.store_use = USES_NO_STORE,
		.options = WITH(JSON),
		.examples = "corecatch selftest\n",
	},
	{
		.name = "config",
		.operands = "",
		.summary = "Check the config, and show each value's origin",
		.run = verb_config,
		.store_use = USES_NO_STORE,
		.options = WITH(JSON),
		.examples = "corecatch config\n"
			    "corecatch --config=new.conf config --json\n",
	},
	{
		.name = "metrics",
		.operands = "",
		.summary = "Print the metrics for Prometheus",
		.run = verb_metrics,
		.store_use = READS_STORE,
		.examples = "corecatch metrics | grep crashes_total\n",
	},
	{
		.name = "register",
		.operands = "",
		.summary = "Make corecatch the kernel's core handler",
		.run = verb_register,
		.needs_service = true,
		.store_use = USES_NO_STORE,
		.options = WITH(HANDLER) | WITH(VERIFY) | WITH(SOCKET),
		.examples = "corecatch register --verify\n",
	},
	{
		.name = "unregister",
		.operands = "",
		.summary = "Put the earlier core handler back",
		.run = verb_unregister,
		.store_use = USES_NO_STORE,
		.options = WITH(SOCKET),
		.examples = "corecatch unregister\n",
	},
	{ 0 },
};
