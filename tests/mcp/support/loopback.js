// Loaded into server-everything, which would listen on every interface. It gets a free loopback port, and sends that
// to its parent.

import { Server } from "node:net";

const listen = Server.prototype.listen;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => process.send(this.address().port));
};
