foreach name : ['base', 'config', 'elfcore', 'process', 'identity', 'record', 'store', 'index', 'write_mode', 'seekable', 'eviction', 'plan',
                'outcome', 'script', 'transfer', 'signature', 'scheduler', 'report']
  sources = ['test_' + name + '.c']
  if name == 'scheduler'
    sources += daemon_work
  endif
  test(name, executable('test-' + name, sources, dependencies: [parsers, cmocka]), timeout: 300,
    workdir: meson.project_source_root())
endforeach
