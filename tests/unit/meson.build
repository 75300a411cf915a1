# A program looks for its reader beside itself.
own_reader = custom_target(input: reader, output: 'corecatch-reader', command: ['cp', '@INPUT@', '@OUTPUT@'],
  build_by_default: true)

foreach name : ['base', 'config', 'elfcore', 'process', 'naming', 'record', 'store', 'catalog', 'writer', 'corefile', 'retention', 'plan',
                'outcome', 'texts', 'intake', 'release', 'boundary', 'answer', 'oom', 'daemon', 'notify']
  test(name, executable('test-' + name, 'test_' + name + '.c', dependencies: [runtimes, cli, cmocka]), timeout: 300, suite: 'unit', depends: own_reader,
    workdir: meson.project_source_root())
endforeach
