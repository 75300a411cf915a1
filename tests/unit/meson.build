foreach name : ['base', 'config', 'elfcore', 'process', 'naming', 'record', 'store', 'catalog', 'writer', 'corefile', 'retention', 'plan',
                'outcome', 'texts', 'transfer', 'answer', 'oom', 'daemon', 'notify']
  sources = ['test_' + name + '.c']
  if name == 'daemon'
    sources += daemon_work
  endif
  test(name, executable('test-' + name, sources, dependencies: [parsers, cmocka]), timeout: 300, suite: 'unit',
    workdir: meson.project_source_root())
endforeach
