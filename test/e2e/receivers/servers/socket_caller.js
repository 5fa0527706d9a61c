// Sends messages of many sizes over a WebSocket, and fails unless each comes back and the close is clean.
const assert = require("assert");
const { randomBytes } = require("crypto");
const { on, once } = require("events");
const WebSocket = require("ws");

async function main() {
  const socket = new WebSocket(process.argv[2], { ca: process.env.CA, servername: "localhost" });
  const messages = on(socket, "message");
  const next = async () => (await messages.next()).value[0];
  assert.equal(await next(), "hello");
  for (const size of [0, 1, 125, 126, 65536, 20_000_000]) {
    const sent = randomBytes(size);
    socket.send(sent);
    assert(sent.equals(await next()));
  }
  socket.close(1000);
  assert.equal((await once(socket, "close"))[0], 1000);
}
main();
