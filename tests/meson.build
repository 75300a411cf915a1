cmocka = dependency('cmocka', required: get_option('tests'))
if cmocka.found() or get_option('test_programs') or get_option('benchmarks').enabled()
  subdir('programs')
endif

if cmocka.found()
  subdir('unit')
endif
if cmocka.found() and libsystemd.found()
  test('programs', find_program('smoke.py'), timeout: 300, protocol: 'tap',
    args: [bindir, libexecdir, with_cores, crasher, corecheck, installed_programs])
endif

liburing = dependency('liburing', required: get_option('benchmarks'))
if liburing.found()
  executable('writebench', 'bench/writebench.c', 'bench/patterns.c', dependencies: [cli, liburing])
endif

if get_option('benchmarks').enabled()
  executable('least', 'bench/least.c', dependencies: cli)
endif

if get_option('fuzzers')
  subdir('fuzz')
endif
