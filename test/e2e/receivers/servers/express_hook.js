// A signed webhook as an Express user would write it.
const crypto = require("crypto");
const express = require("express");
const fs = require("fs");

express()
  .post("/hook", express.raw({ type: "*/*", limit: "25mb" }), (request, response) => {
    fs.appendFileSync(process.env.RUNS, `${request.query.delivery ?? ""}\n`);
    const digest = crypto.createHmac("sha256", process.env.SECRET).update(request.body).digest("hex");
    if (digest === request.get("X-Signature")) response.send(digest);
    else response.status(401).send("forged");
  })
  .listen(process.env.PORT, "127.0.0.1");
