// Pepr's own server, inside a network namespace. `start_pepr` in bench/harness/peers.py sets the variables.
import net from "node:net";
import { pipeline } from "node:stream";
import { PeprModule } from "pepr";
import { podSecurity } from "./policy.js";

// Pepr keeps a store in the cluster, which only a Unix socket reaches from here.
net
  .createServer(client => pipeline(client, net.connect(process.env.API_SOCKET), client, () => {}))
  .listen(Number(process.env.API_PORT), "127.0.0.1");

const pepr = { uuid: "bench", onError: "reject", webhookTimeout: 30, alwaysIgnore: { namespaces: [] } };
// Pepr hands the argument to Node's `listen`. On an inherited socket, reviews pass through no relay.
new PeprModule({ description: "Pod security", pepr }, [podSecurity], { deferStart: true }).start({
  fd: Number(process.env.LISTEN_FD),
});
