# Stores a crash. It links no code that takes one.
storer_sources = files(
  'confine.c', 'keepers.c', 'storing.c',
)
storer_needs = [store]
storer = declare_dependency(link_with: static_library('storer', storer_sources, dependencies: storer_needs),
  dependencies: storer_needs)
storer_program = executable('corecatch-storer', 'main.c', dependencies: storer, install: true, install_dir: libexecdir)
installed_programs += storer_program
