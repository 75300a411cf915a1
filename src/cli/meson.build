# The command.
cli_sources = files(
  'admin.c', 'await.c', 'bugs.c', 'cache.c', 'debug.c', 'debuggers.c', 'describe.c', 'elsewhere.c', 'export.c',
  'fleet.c', 'hangs.c', 'import.c', 'import_core.c', 'info.c', 'list.c', 'manage.c', 'options.c', 'output.c',
  'own_capture.c', 'remote.c', 'report.c', 'run.c', 'select.c', 'showconfig.c', 'snapshot.c', 'table.c', 'terminal.c',
  'top.c', 'verbs.c', 'verify.c', 'doctor/diagnosis.c', 'doctor/kernel.c', 'doctor/plan.c', 'doctor/process.c',
  'doctor/selftest.c', 'doctor/sentry.c', 'doctor/store.c', 'doctor/unit.c', 'living/calls.c', 'living/core.c',
  'living/jvm.c', 'living/notes.c', 'living/stop.c', 'living/waits.c', 'watch/answers.c', 'watch/front.c',
  'watch/handover.c', 'watch/stop_order.c', 'watch/tree.c', 'watch/unseen.c', 'watch/watcher.c',
)
cli_needs = [daemon, handler]
cli = declare_dependency(link_with: static_library('cli', cli_sources, dependencies: cli_needs),
  dependencies: cli_needs)
installed_programs += executable('corecatch', 'main.c', dependencies: cli, install: true,
  export_dynamic: libsystemd.found()) # so that selftest finds its function's name in a stripped program
install_data('corecatch-gdb.py', install_dir: libexecdir, install_mode: 'rw-r--r--')
