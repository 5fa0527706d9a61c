// A GitHub webhook on Octokit's Node middleware, at its default path. An error counts as a run too.
import { appendFileSync } from "node:fs";
import { createServer } from "node:http";
import { Webhooks, createNodeMiddleware } from "@octokit/webhooks";

const webhooks = new Webhooks({ secret: process.env.SECRET });
webhooks.onAny(({ payload }) => appendFileSync(process.env.RUNS, `${payload.id}\n`));
webhooks.onError(() => appendFileSync(process.env.RUNS, "error\n"));
createServer(createNodeMiddleware(webhooks)).listen(process.env.PORT, "127.0.0.1");
