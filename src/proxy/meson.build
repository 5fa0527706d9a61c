sources += files(
  'balancer.cpp',
  'context.cpp',
  'policy.cpp',
  'rate_limiter.cpp',
  'record.cpp',
  'request.cpp',
  'request_body.cpp',
  'request_id.cpp',
  'review_reader.cpp',
  'snapshot.cpp',
)
