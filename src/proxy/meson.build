sources += files(
  'context.cpp',
  'policy.cpp',
  'record.cpp',
  'request.cpp',
  'request_body.cpp',
  'snapshot.cpp',
)
