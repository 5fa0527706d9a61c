foreach unit, values : {
  'hookgate.service': {'CONFIG': 'hookgate', 'SUFFIX': ''},
  'hookgate@.service': {'CONFIG': '%i', 'SUFFIX': ' (%i)'},
}
  configure_file(
    input: 'systemd/hookgate.service.in',
    output: unit,
    configuration: values + {'BINDIR': get_option('prefix') / get_option('bindir')},
    install_dir: 'lib/systemd/system',
  )
endforeach
install_data('systemd/sysusers.conf', rename: 'hookgate.conf', install_dir: 'lib/sysusers.d')

# Nothing goes to /etc, where installing again would overwrite the user's settings.
shared = get_option('datadir') / 'hookgate'
install_subdir('../conf', strip_directory: true, install_dir: shared)
install_data('systemd/root-owned-keys.conf', 'alerts.yaml', 'dashboard.json', install_dir: shared)
if not static
  install_subdir('helm', install_dir: shared)
endif

if meson.can_run_host_binaries()
  from_help = [find_program('python3'), files('from_help.py'), hookgate]
  custom_target(
    output: 'hookgate.1', command: from_help + 'man', capture: true,
    install: true, install_dir: get_option('mandir') / 'man1',
  )
  custom_target(
    output: 'hookgate.bash', command: from_help + 'bash', capture: true,
    install: true, install_dir: get_option('datadir') / 'bash-completion/completions',
  )
endif
