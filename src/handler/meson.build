# Takes a crash. It links no code of the store.
handler_sources = files(
  'arguments.c', 'capture.c', 'direct_checks.c', 'facts.c', 'files.c', 'identify.c', 'intake.c', 'listener.c',
  'socket.c', 'storer.c', 'transfer.c', 'watchdog.c', 'release/early.c', 'release/exit_pages.c',
  'release/filesystems.c', 'release/leases.c', 'release/lingering.c', 'release/mapped_files.c', 'release/parking.c',
  'release/permit.c', 'release/reasons.c', 'release/role.c', 'release/room.c', 'release/saved.c',
)
handler_needs = [crash]
handler = declare_dependency(link_with: static_library('handler', handler_sources, dependencies: handler_needs),
  dependencies: handler_needs)

if libsystemd.found()
  installed_programs += executable('corecatch-handler', 'main.c', dependencies: handler, install: true,
    install_dir: libexecdir)
endif
