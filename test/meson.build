subdir('bench')

catch2 = dependency('catch2', required: get_option('tests'))
if not catch2.found()
  subdir_done()
endif

unit_sources = files(
  'app/resources_test.cpp',
  'base/atomic_folder_test.cpp',
  'base/containers_test.cpp',
  'base/ip_test.cpp',
  'base/json_filter_test.cpp',
  'base/memory_test.cpp',
  'base/text_test.cpp',
  'certs/pair_test.cpp',
  'certs/pki.cpp',
  'certs/reloader_test.cpp',
  'certs/validation_test.cpp',
  'config/command_line_test.cpp',
  'config/examples_test.cpp',
  'config/file_test.cpp',
  'config/sites_test.cpp',
  'config/values_test.cpp',
  'downstream/acceptor_test.cpp',
  'downstream/reset_limiter_test.cpp',
  'gate/gate_test.cpp',
  'http/parser_test.cpp',
  'http/target_test.cpp',
  'issuer/model_test.cpp',
  'issuer/planner_test.cpp',
  'kube/object_test.cpp',
  'net/listener_lookup_test.cpp',
  'net/proxy_protocol_test.cpp',
  'net/stream_test.cpp',
  'overload/capacity_test.cpp',
  'overload/manager_test.cpp',
  'proxy/policy_test.cpp',
  'proxy/rate_limiter_test.cpp',
  'proxy/review_reader_test.cpp',
  'upstream/attempt_test.cpp',
  'upstream/route_test.cpp',
)

# Catch2 3 ships its main as a library; with Catch2 2 it is compiled here.
if catch2.version().version_compare('>= 3')
  catch2 = dependency('catch2-with-main')
else
  catch2 = declare_dependency(link_whole: static_library('catch2_main', 'support/catch2_main.cpp', dependencies: catch2), dependencies: catch2)
endif

unit = executable(
  'unit', unit_sources,
  cpp_args: '-DHOOKGATE_SOURCE_DIR="@0@"'.format(meson.project_source_root()),
  dependencies: [core, catch2],
  build_by_default: false,
)
test('unit', unit, timeout: 120)
