wants_all_programs = get_option('tests').enabled() or get_option('test_programs')
if wants_all_programs or get_option('benchmarks').enabled()
  subdir('programs')
endif

cmocka = dependency('cmocka', required: get_option('tests'))
if cmocka.found()
  subdir('unit')
endif

liburing = dependency('liburing', required: get_option('benchmarks'))
if liburing.found()
  executable('writebench', 'bench/writebench.c', 'bench/patterns.c', dependencies: [layers, liburing])
endif

if get_option('benchmarks').enabled()
  executable('least', 'bench/least.c', dependencies: layers)
endif

if get_option('fuzzers')
  subdir('fuzz')
endif
