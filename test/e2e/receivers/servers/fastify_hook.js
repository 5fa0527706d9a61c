// A Fastify webhook that acts on every POST.
const fs = require("fs");
const app = require("fastify")();

app.post("/hook", async (request) => {
  fs.appendFileSync(process.env.RUNS, `${request.body?.id ?? ""}\n`);
  return "ok";
});
app.listen({ port: Number(process.env.PORT), host: "127.0.0.1" });
