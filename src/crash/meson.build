# What all the programs know of a crash: its record, its rule and its plan.
crash_sources = files(
  'burst.c', 'cause.c', 'entry.c', 'fields.c', 'hang.c', 'json.c', 'outcome.c', 'packed.c', 'plan.c', 'record.c',
  'rules.c', 'run_folder.c',
)
crash_needs = [config, process, libseccomp]
crash = declare_dependency(link_with: static_library('crash', crash_sources, dependencies: crash_needs),
  dependencies: crash_needs)
