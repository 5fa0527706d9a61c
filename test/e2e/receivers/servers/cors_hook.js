// An Express webhook behind cors(), which answers OPTIONS for every path. $NO_ROUTES leaves its route out.
const cors = require("cors");
const express = require("express");
const fs = require("fs");

const app = express().use(cors());
if (!process.env.NO_ROUTES) {
  app.post("/hook", express.json(), (request, response) => {
    fs.appendFileSync(process.env.RUNS, `${request.body?.id ?? ""}\n`);
    response.send("ok");
  });
}
app.listen(process.env.PORT, "127.0.0.1");
