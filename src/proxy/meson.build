sources += files(
  'context.cpp',
  'exchange.cpp',
  'hoard.cpp',
  'policy.cpp',
  'pool.cpp',
  'record.cpp',
  'snapshot.cpp',
  'stats.cpp',
  'upload.cpp',
)
