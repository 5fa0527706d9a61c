sources += files(
  'context.cpp',
  'policy.cpp',
  'record.cpp',
  'request.cpp',
  'request_body.cpp',
  'review_reader.cpp',
  'snapshot.cpp',
)
