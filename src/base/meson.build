# What any program needs.
base_sources = files(
  'accounts.c', 'arch.c', 'arm64.c', 'base.c', 'child.c', 'clock.c', 'io.c', 'journal.c', 'json.c', 'ledger.c',
  'log.c', 'map.c', 'range.c', 'stream.c', 'text.c', 'thread.c', 'times.c', 'units.c', 'x86.c',
)
base_needs = [headers, dependency('threads'), jansson]
base = declare_dependency(link_with: static_library('base', base_sources, dependencies: base_needs),
  dependencies: base_needs)
