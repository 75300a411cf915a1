# The programs find each other by relative paths, so an installed tree runs wherever it is.
relative = ['realpath', '--canonicalize-missing', '--no-symlinks', '--relative-to']
configure_file(output: 'build.h', configuration: {
  'VERSION': '"@0@"'.format(meson.project_version()),
  'HAS_SERVICE': libsystemd.found().to_int(),
  'HAS_CURL': libcurl.found().to_int(),
  'CONFIG_PATH': '"@0@"'.format(sysconfdir / 'corecatch.conf'),
  'BIN_TO_LIBEXEC': '"@0@"'.format(run_command(relative, bindir, libexecdir, check: true).stdout().strip()),
  'LIBEXEC_TO_BIN': '"@0@"'.format(run_command(relative, libexecdir, bindir, check: true).stdout().strip()),
})

headers = declare_dependency(include_directories: '.')
installed_programs = []

# Each folder is a library, and can link only those that it names. All but the last may run with privileges. None of
# them gets the headers or the libraries of confined/, and so none has a parser of a core, a binary, a log or a bundle.
foreach folder : ['base', 'config', 'boundary', 'process', 'crash', 'handler', 'store', 'storer', 'answer', 'daemon',
                  'cli', 'confined']
  subdir(folder)
endforeach

if get_option('static_handler')
  static_libraries = [dependency('threads')]
  foreach name : ['jansson', 'libacl', 'libzstd', 'libseccomp']
    static_libraries += dependency(name, static: true)
  endforeach
  static_arguments = ['-ffunction-sections', '-DPROGRAM_SUFFIX="-static"']
  static_layers = declare_dependency(
    link_with: static_library('corecatch-static', base_sources, config_sources, boundary_sources, process_sources,
      crash_sources, handler_sources, store_sources, dependencies: static_libraries, c_args: static_arguments),
    compile_args: static_arguments,
    link_args: ['-static', '-Wl,--gc-sections'],
    dependencies: [headers, static_libraries],
  )
  foreach name, sources : {
    'handler': files('handler/main.c'),
    'storer': files('storer/main.c') + storer_sources,
    'reader': files('confined/reader/main.c') + reader_sources + parser_sources,
  }
    executable('corecatch-@0@-static'.format(name), sources, dependencies: static_layers, pie: false,
      include_directories: 'confined', install: true, install_dir: libexecdir)
  endforeach
endif
