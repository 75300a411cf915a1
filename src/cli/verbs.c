/* The table of verbs, which drives parsing and help. */
#include "cli/command.h"

#define WITH(name) (1U << OPTION_##name)
/* Every option from --program to --until. */
#define FILTERS ((WITH(UNTIL) << 1) - WITH(PROGRAM))

const struct verb verbs[] = {
	{ "list", "[PROGRAM|PID]...", "List recent crashes", verb_list, READS_STORE,
	  FILTERS | WITH(JSON) | WITH(ALL) | WITH(LINES) | WITH(FOLLOW), 0, SIZE_MAX,
	  "corecatch list --since yesterday --unit redis-server\n"
	  "corecatch list --signal ABRT --outcome complete --json\n"
	  "corecatch list --follow\n" },
	{ "top", "[PROGRAM]...", "Group crashes by the bug behind them", verb_top, READS_STORE,
	  FILTERS | WITH(JSON) | WITH(LINES), 0, SIZE_MAX, "corecatch top --since '7 days ago'\n" },
	{ "info", "[CRASH]", "Show a crash's facts, outcome and trace", verb_info, READS_STORE, WITH(JSON), 0, 1,
	  "corecatch info\n"
	  "corecatch info redis-server\n" },
	{ "debug", "[CRASH|BUNDLE] [-- GDB-ARGS]", "Run gdb on the binaries that the process really ran", verb_debug,
	  READS_STORE, WITH(STACKS), 0, 1,
	  "corecatch debug 4711\n"
	  "corecatch debug redis-server -- -batch -ex 'thread apply all bt'\n"
	  "corecatch debug ./crash.tar.zst\n" },
	{ "dump", "[CRASH]", "Write out the plain core", verb_dump, READS_STORE, WITH(OUTPUT) | WITH(STACKS), 0, 1,
	  "corecatch dump redis-server -o redis.core\n"
	  "corecatch dump | sha256sum\n" },
	{ "export", "[CRASH]", "Bundle a crash with its binaries, for another machine", verb_export, READS_STORE,
	  WITH(OUTPUT) | WITH(STACKS), 0, 1,
	  "corecatch export redis-server -o crash.tar.zst\n"
	  "corecatch export --stacks -o small.tar.zst\n" },
	{ "rm", "CRASH...", "Remove crashes", verb_rm, WRITES_STORE, 0, 1, SIZE_MAX,
	  "corecatch rm 20261225T054335Z-redis-server-4711\n" },
	{ "pin", "[CRASH]...", "Protect crashes from eviction", verb_pin, WRITES_STORE, 0, 0, SIZE_MAX,
	  "corecatch pin 4711\n" },
	{ "unpin", "[CRASH]...", "Let crashes be evicted again", verb_unpin, WRITES_STORE, 0, 0, SIZE_MAX,
	  "corecatch unpin 4711\n" },
	{ "prune", "", "Apply MaxUse, MaxAge and MaxRecords now", verb_prune, WRITES_STORE, WITH(DRY_RUN), 0, 0,
	  "corecatch prune --dry-run\n" },
	{ "doctor", "[PID|UNIT]", "Check each link between a crash and a core", verb_doctor, USES_NO_STORE, WITH(JSON),
	  0, 1,
	  "corecatch doctor\n"
	  "corecatch doctor postgresql.service\n" },
	{ "selftest", "", "Crash a child, and check what comes of it", verb_selftest, USES_NO_STORE, WITH(JSON), 0, 0,
	  "corecatch selftest\n" },
	{ "config", "", "Check the config, and show each value's origin", verb_config, USES_NO_STORE, WITH(JSON), 0, 0,
	  "corecatch config\n"
	  "corecatch --config=new.conf config --json\n" },
	{ "metrics", "", "Print the metrics for Prometheus", verb_metrics, READS_STORE, 0, 0, 0,
	  "corecatch metrics | grep crashes_total\n" },
	{ "register", "", "Make corecatch the kernel's core handler", verb_register, USES_NO_STORE, WITH(HANDLER), 0, 0,
	  "corecatch register\n" },
	{ "unregister", "", "Put the earlier core handler back", verb_unregister, USES_NO_STORE, 0, 0, 0,
	  "corecatch unregister\n" },
	{ 0 },
};
