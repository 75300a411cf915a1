# The programs find each other by relative paths, so an installed tree runs wherever it is.
relative = ['realpath', '--canonicalize-missing', '--no-symlinks', '--relative-to']
configure_file(output: 'build.h', configuration: {
  'VERSION': '"@0@"'.format(meson.project_version()),
  'CONFIG_PATH': '"@0@"'.format(sysconfdir / 'corecatch.conf'),
  'BIN_TO_LIBEXEC': '"@0@"'.format(run_command(relative, bindir, libexecdir, check: true).stdout().strip()),
  'LIBEXEC_TO_BIN': '"@0@"'.format(run_command(relative, libexecdir, bindir, check: true).stdout().strip()),
})

# Everything here may run with privileges. None of it can include or link what lies in confined/, and so it has no
# parser of a core, a binary, a log or a bundle: only that folder's own targets get its headers and its libraries.

# The layers that the handler needs, in order: each includes only those before it.
handler_layers = files(
  'base/accounts.c', 'base/base.c', 'base/child.c', 'base/clock.c', 'base/io.c', 'base/journal.c', 'base/json.c',
  'base/log.c', 'base/range.c', 'base/rights.c', 'base/stream.c', 'base/text.c', 'base/thread.c', 'base/units.c',
  'base/arch.c', 'base/arm64.c', 'base/x86.c',
  'config/config.c', 'config/dsn.c', 'config/lexer.c', 'config/match.c', 'config/settings.c', 'config/values.c',
  'process/cgroup.c', 'process/container_names.c', 'process/pod.c', 'process/program.c', 'process/service.c',
  'boundary/core.c', 'boundary/message.c', 'boundary/reader.c',
  'process/access.c', 'process/as_user.c', 'process/debug_files.c', 'process/script.c',
  'process/identity.c', 'process/keys.c', 'process/last_words.c', 'process/maps.c', 'process/memory.c',
  'process/modules.c', 'process/mounts.c', 'process/process.c', 'process/protected.c', 'process/state.c',
  'handler/intake/file.c', 'handler/intake/intake.c', 'handler/intake/pipe.c', 'handler/intake/socket.c', 'handler/intake/watchdog.c',
  'crash/fields.c', 'crash/json.c', 'crash/packed.c', 'crash/record.c',
  'crash/outcome.c', 'crash/plan.c', 'crash/rules.c',
  'store/bug_files.c', 'store/counters.c', 'store/files.c', 'store/lock.c', 'store/names.c', 'store/records.c', 'store/sharing.c', 'store/store.c',
  'config/register.c', 'config/sysctl.c',
  'handler/release/claims.c', 'handler/release/departures.c', 'handler/release/early.c', 'handler/release/exit_pages.c', 'handler/release/filesystems.c',
  'handler/release/leases.c', 'handler/release/limits.c', 'handler/release/lingering.c', 'handler/release/mapped_files.c', 'handler/release/parking.c',
  'handler/release/permit.c', 'handler/release/reasons.c', 'handler/release/role.c', 'handler/release/room.c', 'handler/release/taken.c',
  'store/aio_queue.c', 'store/pieces.c', 'store/space.c', 'store/write_mode.c', 'store/writer.c',
  'store/catalog.c', 'store/index.c',
  'store/corefile/corefile.c', 'store/corefile/seekable.c', 'store/corefile/stacksfile.c', 'store/corefile/view.c',
  'store/binaries.c',
  'store/retention/ages.c', 'store/retention/burst.c', 'store/retention/evict.c', 'store/retention/eviction.c', 'store/retention/inventory.c',
  'store/retention/make_room.c', 'store/retention/orphans.c', 'store/retention/prune.c', 'store/retention/stored_crash.c', 'store/retention/turns.c',
  'handler/transfer/chunks.c', 'handler/transfer/direct.c', 'handler/transfer/direct_checks.c',
  'handler/transfer/in_order.c', 'handler/transfer/origin.c', 'handler/transfer/pace.c', 'handler/transfer/result.c', 'handler/transfer/size_estimate.c',
  'handler/transfer/stacks_from_stream.c', 'handler/transfer/stream.c', 'handler/transfer/transfer.c',
  'answer/cause.c', 'answer/history.c',
  'daemon/notify/entries.c',
  'handler/arguments.c', 'handler/capture.c', 'storer/commit.c', 'handler/exclude.c', 'handler/facts.c',
  'handler/identify.c', 'storer/keep_binaries.c', 'handler/let_go.c', 'handler/opening.c', 'handler/privileges.c', 'storer/reserve.c',
  'storer/trial.c',
)
handler_program = files('handler/connection.c', 'handler/listener.c', 'handler/main.c')
other_layers = files(
  'cli/verify.c',
  'daemon/upload/rclone.c', 'daemon/upload/upload.c', 'daemon/upload/uploads.c',
  'store/corefile/compress.c', 'store/corefile/remains.c', 'store/corefile/stored.c',
  'store/by_path.c',
  'cli/living/core.c', 'cli/living/notes.c', 'cli/living/stop.c',
  'cli/watch/front.c', 'cli/watch/handover.c', 'cli/watch/stop_order.c', 'cli/watch/tree.c', 'cli/watch/watcher.c',
  'daemon/oom/describe.c', 'daemon/oom/kills.c', 'daemon/oom/oom.c',
  'answer/symbols/downloads.c', 'answer/symbols/shelf.c', 'answer/symbols/symbols.c',
  'answer/bundle/bundle.c', 'answer/bundle/layout.c', 'answer/bundle/redact.c', 'answer/bundle/unpack.c',
  'answer/bug_book.c', 'answer/bug_memory.c',
  'answer/answer.c', 'answer/logs.c', 'answer/names.c', 'answer/package.c', 'answer/signature.c', 'answer/stored.c',
  'answer/text.c', 'answer/trace.c', 'answer/tracer.c', 'answer/tracing.c',
  'daemon/notify/hook.c', 'daemon/notify/metrics.c', 'daemon/notify/sentry.c', 'daemon/notify/sentry_event.c', 'daemon/notify/sentry_limits.c',
  'cli/doctor/findings.c', 'cli/doctor/kernel.c', 'cli/doctor/pattern.c', 'cli/doctor/plan.c', 'cli/doctor/process.c', 'cli/doctor/release.c',
  'cli/doctor/selftest.c', 'cli/doctor/sentry.c', 'cli/doctor/store.c', 'cli/doctor/unit.c',
)

library_names = ['jansson', 'libacl', 'libzstd', 'libseccomp']
libraries = [dependency('threads'), dependency('libsystemd')]
foreach name : library_names
  libraries += dependency(name)
endforeach

layers = declare_dependency(
  link_with: static_library('corecatch', handler_layers, other_layers, dependencies: libraries),
  include_directories: '.',
  dependencies: libraries,
)

installed_programs = [
  executable('corecatch-handler', handler_program, dependencies: layers, install: true, install_dir: libexecdir),
]

daemon_work = files(
  'daemon/queue.c', 'daemon/scheduler.c', 'daemon/step_access.c', 'daemon/step_announce.c', 'daemon/step_compress.c',
  'daemon/step_deliver.c', 'daemon/step_recover.c', 'daemon/step_remember.c',
  'daemon/step_trace.c', 'daemon/steps.c',
)
installed_programs += executable('corecatchd', 'daemon/chores.c', 'daemon/loop.c', 'daemon/main.c', daemon_work,
  dependencies: layers, install: true, install_dir: libexecdir)

installed_programs += executable('corecatch',
  'cli/admin.c', 'cli/await.c', 'cli/bugs.c', 'cli/cache.c', 'cli/debug.c', 'cli/debuggers.c',
  'cli/describe.c', 'cli/dump.c', 'cli/elsewhere.c',
  'cli/export.c', 'cli/fleet.c', 'cli/import.c', 'cli/import_core.c', 'cli/info.c', 'cli/list.c', 'cli/main.c',
  'cli/manage.c', 'cli/mark.c', 'cli/options.c', 'cli/ordered.c', 'cli/output.c', 'cli/remote.c', 'cli/report.c',
  'cli/retrace.c', 'cli/run.c', 'cli/scratch.c', 'cli/select.c', 'cli/showconfig.c', 'cli/snapshot.c',
  'cli/table.c', 'cli/terminal.c', 'cli/top.c', 'cli/verbs.c',
  dependencies: layers, export_dynamic: true, install: true)
install_data('cli/corecatch-gdb.py', install_dir: libexecdir, install_mode: 'rw-r--r--')

if get_option('static_handler')
  static_libraries = [dependency('threads')]
  foreach name : library_names
    static_libraries += dependency(name, static: true)
  endforeach
  static_arguments = ['-ffunction-sections', '-DREADER_PROGRAM="corecatch-reader-static"']
  static_layers = declare_dependency(
    link_with: static_library('corecatch-static', handler_layers, dependencies: static_libraries,
      c_args: static_arguments),
    compile_args: static_arguments,
    include_directories: '.',
    link_args: ['-static', '-Wl,--gc-sections'],
    dependencies: static_libraries,
  )
  executable('corecatch-handler-static', handler_program, dependencies: static_layers, pie: false,
    install: true, install_dir: libexecdir)
endif

subdir('confined')
