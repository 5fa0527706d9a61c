sources += files(
  'head.cpp',
  'normaliser.cpp',
  'parser.cpp',
  'target.cpp',
  'writer.cpp',
)
