install_data('completion/corecatch.bash', rename: 'corecatch', install_dir: datadir / 'bash-completion/completions')
install_data('completion/_corecatch', install_dir: datadir / 'zsh/site-functions')
if not libsystemd.found()
  subdir_done()
endif

foreach unit : ['corecatch.service', 'corecatch-listener.service', 'corecatch-listener.socket',
                'corecatch-verify.service', 'corecatchd.service']
  configure_file(input: 'systemd' / unit + '.in', output: unit,
    configuration: {'bindir': bindir, 'libexecdir': libexecdir}, install_dir: get_option('unitdir'))
endforeach

install_data('systemd/systemd-coredump-register.conf', rename: 'corecatch.conf',
  install_dir: get_option('unitdir') / 'systemd-coredump-register.service.d')
if not get_option('selinux').disabled()
  install_data('selinux/corecatch.cil', install_dir: datadir / 'selinux/packages')
  install_data('selinux/load-module.sh', rename: 'corecatch-selinux', install_dir: libexecdir, install_mode: 'rwxr-xr-x')
endif
install_data('systemd/corecatch.catalog', install_dir: 'lib/systemd/catalog')
install_data('systemd/corecatch.sysusers', rename: 'corecatch.conf', install_dir: 'lib/sysusers.d')
install_data('examples/webhook.sh', 'helm/corecatch/alerts.yml', install_dir: datadir / 'corecatch')

# install_data() would overwrite an administrator's file.
meson.add_install_script('install-config.sh', files('corecatch.conf'), sysconfdir)

if get_option('static_handler')
  install_data('kubernetes/corecatch-node', install_dir: libexecdir, install_mode: 'rwxr-xr-x')
endif
