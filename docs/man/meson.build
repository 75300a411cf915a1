scdoc = find_program('scdoc', required: get_option('man'), native: true)
if scdoc.found()
  foreach page : ['corecatch.1', 'corecatch.conf.5', 'corecatch-handler.8', 'corecatchd.8', 'corecatch-tracer.8',
                  'corecatch-reader.8', 'corecatch-storer.8',
                  'corecatch-packer.8', 'corecatch-courier.8', 'corecatch-gdb.py.8', 'corecatch-selinux.8']
    custom_target(page, input: page + '.scd', output: page, command: scdoc, feed: true, capture: true,
      install: true, install_dir: get_option('mandir') / 'man' + page.split('.')[-1])
  endforeach
endif
