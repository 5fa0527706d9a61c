sources += files(
  'buffer_account.cpp',
  'capacity.cpp',
  'manager.cpp',
  'usage.cpp',
)
