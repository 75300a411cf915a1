# A process, through /proc, and the names by which people know it.
process_sources = files(
  'as_user.c', 'cgroup.c', 'debug_files.c', 'identity.c', 'interpreters.c', 'keys.c', 'last_words.c', 'maps.c',
  'memory.c', 'modules.c', 'mounts.c', 'process.c', 'program.c', 'protected.c', 'room_limits.c', 'service.c',
  'state.c',
)
process_needs = [boundary]
process = declare_dependency(link_with: static_library('process', process_sources, dependencies: process_needs),
  dependencies: process_needs)
