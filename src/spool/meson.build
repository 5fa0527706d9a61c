sources += files(
  'database.cpp',
  'format.cpp',
  'inspector.cpp',
  'lock_file.cpp',
  'parts.cpp',
  'spool.cpp',
  'sqlite.cpp',
  'store.cpp',
  'upkeep.cpp',
)
