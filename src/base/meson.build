sources += files(
  'atomic_folder.cpp',
  'buffer.cpp',
  'file.cpp',
  'ip.cpp',
  'json_filter.cpp',
  'log.cpp',
  'memory.cpp',
  'result.cpp',
  'text.cpp',
)
