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
  'arch/arch.c', 'arch/arm64.c', 'arch/x86.c',
  'config/config.c', 'config/dsn.c', 'config/lexer.c', 'config/match.c', 'config/settings.c', 'config/values.c',
  'naming/cgroup.c', 'naming/container_names.c', 'naming/pod.c', 'naming/program.c', 'naming/service.c',
  'boundary/core.c', 'boundary/message.c', 'boundary/reader.c',
  'process/access.c', 'process/as_user.c', 'process/debug_files.c', 'process/script.c',
  'process/identity.c', 'process/keys.c', 'process/last_words.c', 'process/maps.c', 'process/memory.c',
  'process/modules.c', 'process/mounts.c', 'process/process.c', 'process/protected.c', 'process/state.c',
  'intake/file.c', 'intake/intake.c', 'intake/pipe.c', 'intake/socket.c', 'intake/watchdog.c',
  'record/fields.c', 'record/json.c', 'record/packed.c', 'record/record.c',
  'plan/outcome.c', 'plan/plan.c', 'plan/rules.c',
  'store/bug_files.c', 'store/counters.c', 'store/files.c', 'store/lock.c', 'store/names.c', 'store/records.c', 'store/sharing.c', 'store/store.c',
  'register/register.c', 'register/sysctl.c',
  'release/claims.c', 'release/departures.c', 'release/early.c', 'release/exit_pages.c', 'release/filesystems.c',
  'release/leases.c', 'release/limits.c', 'release/lingering.c', 'release/mapped_files.c', 'release/parking.c',
  'release/permit.c', 'release/reasons.c', 'release/role.c', 'release/room.c', 'release/taken.c',
  'writer/aio_queue.c', 'writer/pieces.c', 'writer/space.c', 'writer/write_mode.c', 'writer/writer.c',
  'catalog/catalog.c', 'catalog/index.c',
  'corefile/corefile.c', 'corefile/seekable.c', 'corefile/stacksfile.c', 'corefile/view.c',
  'binaries/binaries.c',
  'retention/ages.c', 'retention/burst.c', 'retention/evict.c', 'retention/eviction.c', 'retention/inventory.c',
  'retention/make_room.c', 'retention/orphans.c', 'retention/prune.c', 'retention/stored_crash.c', 'retention/turns.c',
  'transfer/chunks.c', 'transfer/direct.c', 'transfer/direct_checks.c',
  'transfer/in_order.c', 'transfer/origin.c', 'transfer/pace.c', 'transfer/result.c', 'transfer/size_estimate.c',
  'transfer/stacks_from_stream.c', 'transfer/stream.c', 'transfer/transfer.c',
  'answer/cause.c', 'answer/history.c',
  'notify/entries.c',
  'capture/arguments.c', 'capture/capture.c', 'capture/commit.c', 'capture/exclude.c', 'capture/facts.c',
  'capture/identify.c', 'capture/keep_binaries.c', 'capture/let_go.c', 'capture/opening.c', 'capture/privileges.c', 'capture/reserve.c',
  'capture/trial.c',
)
handler_program = files('handler/connection.c', 'handler/listener.c', 'handler/main.c')
other_layers = files(
  'register/verify.c',
  'upload/rclone.c', 'upload/upload.c', 'upload/uploads.c',
  'corefile/compress.c', 'corefile/remains.c', 'corefile/stored.c',
  'binaries/by_path.c',
  'living/core.c', 'living/notes.c', 'living/stop.c',
  'watch/front.c', 'watch/handover.c', 'watch/stop_order.c', 'watch/tree.c', 'watch/watcher.c',
  'oom/describe.c', 'oom/kills.c', 'oom/oom.c',
  'symbols/downloads.c', 'symbols/shelf.c', 'symbols/symbols.c',
  'bundle/bundle.c', 'bundle/layout.c', 'bundle/redact.c', 'bundle/unpack.c',
  'answer/bug_book.c', 'answer/bug_memory.c',
  'answer/answer.c', 'answer/logs.c', 'answer/names.c', 'answer/package.c', 'answer/signature.c', 'answer/stored.c',
  'answer/text.c', 'answer/trace.c', 'answer/tracer.c', 'answer/tracing.c',
  'notify/hook.c', 'notify/metrics.c', 'notify/sentry.c', 'notify/sentry_event.c', 'notify/sentry_limits.c',
  'doctor/findings.c', 'doctor/kernel.c', 'doctor/pattern.c', 'doctor/plan.c', 'doctor/process.c', 'doctor/release.c',
  'doctor/selftest.c', 'doctor/sentry.c', 'doctor/store.c', 'doctor/unit.c',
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
