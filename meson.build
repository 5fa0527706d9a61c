project(
  'hookgate', 'cpp',
  version: '0.2.0',
  meson_version: '>= 1.0',
  # Most of the compiler's time goes on the standard headers, so files are compiled 15 at a time.
  default_options: ['warning_level=3', 'buildtype=release', 'b_pie=true', 'unity=on', 'unity_size=15'],
)

cpp = meson.get_compiler('cpp')
if cpp.get_id() == 'gcc' and cpp.version().version_compare('< 16')
  error('hookgate needs GCC 16, and this is GCC @0@. Delete the build folder, then run packaging/build or set CXX.'.format(cpp.version()))
endif
# Debian 12's meson does not know this value of cpp_std.
add_project_arguments('-std=c++23', language: 'cpp')

add_project_arguments(
  cpp.get_supported_arguments(
    '-Wshadow', '-Wconversion', '-Wno-sign-conversion', '-Wno-missing-field-initializers',
    '-fstack-protector-strong', '-fstack-clash-protection', '-fcf-protection', '-fno-plt',
  ),
  '-D_GLIBCXX_ASSERTIONS',
  language: 'cpp',
)
if get_option('optimization') not in ['0', 'g', 'plain'] and get_option('b_sanitize') == 'none'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'cpp')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'cpp')

static = get_option('static')
if static
  add_project_link_arguments('-static-pie', '-Wl,--gc-sections,-z,pack-relative-relocs', language: 'cpp')
endif

# Compiled from its headers, since the shared library would load the system's libstdc++ beside one that is linked in.
toml_prefix = dependency('tomlplusplus', version: '>= 3.3', method: 'pkg-config').get_variable('prefix')
toml = declare_dependency(compile_args: '-idirafter' + toml_prefix / 'include')

# In 1.67 and 1.68, one malformed request ends every call on its connection.
nghttp2 = dependency('libnghttp2', version: ['>= 1.52', '!= 1.67.0', '!= 1.67.1', '!= 1.68.0', '!= 1.68.1'], static: static)
# It came in 1.57, and distributions added it to earlier versions.
if cpp.has_header_symbol('nghttp2/nghttp2.h', 'nghttp2_option_set_stream_reset_rate_limit', dependencies: nghttp2)
  add_project_arguments('-DHOOKGATE_NGHTTP2_LIMITS_RESETS', language: 'cpp')
endif

libraries = [
  toml,
  dependency('threads'),
  dependency('libuv', version: '>= 1.44', static: static),
  dependency('openssl', version: '>= 3.0', static: static),
  # Older releases have known request-smuggling faults.
  dependency('libllhttp', version: '>= 9.2.1', static: static),
  nghttp2,
  dependency('sqlite3', version: '>= 3.37', static: static),
  dependency('CLI11', version: '>= 2.1'),
  dependency('nlohmann_json', version: '>= 3.11'),
]

subdir('src')
hookgate = executable('hookgate', ['src/app/main.cpp', 'src/app/allocation.cpp'], dependencies: core, install: true)

# A second program, so that YAML stays out of the proxy. The static build is the image's, which does without it.
if not static
  subdir('src/kubectl')
  executable('kubectl-hookgate', kubectl_sources, dependencies: [core, dependency('yaml-0.1', version: '>= 0.2.5')], install: true)
endif

subdir('test')
subdir('packaging')
