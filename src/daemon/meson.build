# All that follows a capture.
daemon_sources = files(
  'chores.c', 'scheduler.c', 'step_announce.c', 'step_compress.c', 'step_deliver.c', 'step_trace.c',
  'steps.c', 'notify/entries.c', 'notify/hook.c', 'notify/metrics.c', 'notify/sentry.c', 'notify/sentry_event.c',
  'oom/kills.c', 'upload/rclone.c', 'upload/upload.c',
)
daemon_needs = [answer]
daemon = declare_dependency(link_with: static_library('daemon', daemon_sources, dependencies: daemon_needs),
  dependencies: daemon_needs)

if libsystemd.found()
  installed_programs += executable('corecatchd', 'main.c', 'loop.c', 'oom/oom.c', dependencies: daemon, install: true,
    install_dir: libexecdir)
endif
