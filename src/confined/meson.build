# The programs that interpret what a stranger has shaped, and run without privileges. See sandbox/sandbox.h.
parser_sources = files(
  'sandbox/sandbox.c', 'sandbox/serve.c', 'elfcore/clues.c', 'elfcore/environment.c', 'elfcore/goroutines.c',
  'elfcore/head.c', 'elfcore/linkmap.c', 'elfcore/notes.c', 'elfcore/redact.c', 'elfcore/relevance.c',
  'elfcore/selection.c', 'elfcore/stack_key.c', 'elfcore/stacks.c', 'texts/containers.c', 'texts/launch.c',
  'texts/logs.c', 'texts/script.c', 'contents/contents.c', 'contents/extract.c', 'runtime/python_frames.c',
  'runtime/python_layout.c', 'explain/findings.c',
)
parsers = declare_dependency(
  link_with: static_library('parsers', parser_sources, dependencies: answer),
  include_directories: '.',
  dependencies: answer,
)

reader_sources = files(
  'reader/facts.c', 'reader/files.c', 'reader/python.c', 'reader/stacks.c', 'reader/texts.c',
)
reader = executable('corecatch-reader', 'reader/main.c', reader_sources, dependencies: parsers, install: true,
  install_dir: libexecdir)

packer_sources = files(
  'packer/binary.c', 'packer/bundle.c', 'packer/unpack.c',
)
packer_libraries = [parsers, libarchive, libdw, libelf, zlib]
packing = declare_dependency(
  link_with: static_library('packing', packer_sources, dependencies: packer_libraries),
  dependencies: packer_libraries,
)
packer = executable('corecatch-packer', 'packer/main.c', dependencies: packing, install: true, install_dir: libexecdir)

if libcurl.found()
  courier = executable('corecatch-courier', 'courier/main.c', dependencies: [parsers, libcurl],
    install: true, install_dir: libexecdir)
endif

runtime_sources = files(
  'runtime/cxx.c', 'runtime/dotnet.c', 'runtime/glibc.c', 'runtime/go.c', 'runtime/go_table.c', 'runtime/jvm.c',
  'runtime/node.c', 'runtime/printed.c', 'runtime/python.c', 'runtime/redis.c', 'runtime/reports.c',
  'runtime/runtime.c', 'runtime/rust.c', 'runtime/verdicts.c', 'explain/answer.c', 'explain/names.c',
  'explain/roles.c', 'explain/signature.c', 'explain/text.c',
)
runtimes = declare_dependency(
  link_with: static_library('runtimes', runtime_sources, dependencies: parsers),
  dependencies: [parsers, libiberty],
)
tracer_libraries = [runtimes, libdw, libelf]
tracer_sources = files(
  'tracer/examine.c', 'tracer/expression.c', 'tracer/fold.c', 'tracer/go_module.c', 'tracer/guess.c',
  'tracer/image.c', 'tracer/origin.c', 'tracer/repack.c', 'tracer/scopes.c', 'tracer/signals.c', 'tracer/symbols.c',
  'tracer/tail_calls.c', 'tracer/unwind.c', 'tracer/values.c', 'tracer/waits.c',
)
tracer = executable('corecatch-tracer', 'tracer/main.c', tracer_sources,
  dependencies: tracer_libraries, install: true, install_dir: libexecdir)

installed_programs += [reader, packer, tracer]
