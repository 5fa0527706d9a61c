# A Sinatra webhook that acts on every POST.
require "json"
require "sinatra"

post "/hook" do
  File.write(ENV["RUNS"], "#{JSON.parse(request.body.read)["id"] rescue ""}\n", mode: "a")
  "ok"
end
