// A page's live connections: a WebSocket that echoes, on the ws library.
const http = require("http");
const { WebSocketServer } = require("ws");

const server = http.createServer((request, response) => response.end("page"));
new WebSocketServer({ server, path: "/live" }).on("connection", (socket) => {
  socket.send("hello");
  socket.on("message", (data, binary) => socket.send(data, { binary }));
});
server.listen(process.env.PORT, "127.0.0.1");
