import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { step } from "../jobs.ts";
import type { Setup } from "../setup.ts";
import { webAccess } from "./published.ts";

/** A SearXNG with one result, which is a page of its own. */
const server = createServer(({ url, headers }, response) => {
  const results = [{ title: "Tides", url: `http://${headers.host}/tides`, content: "About tides." }];
  const isSearch = url?.startsWith("/search");
  response.writeHead(200, { "content-type": isSearch ? "application/json" : "text/plain" });
  response.end(isSearch ? JSON.stringify({ results }) : "The tide is out. ".repeat(100));
});
await once(server.listen(0, "127.0.0.1").unref(), "listening");
const address = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

/** With these, the package has no other provider to fall back on. */
const ONLY_OUR_SERVER = {
  provider: "searxng",
  searxngBaseUrl: address,
  webSearch: { allowedProviders: ["searxng"] },
  fetchRouting: { providers: ["http"] },
  ssrf: { allowRanges: ["127.0.0.1/32"] },
};

/** For the master, the package fetches the pages later and then starts a turn. A child must not wake the master so. */
const searchWithPages = {
  ...step("web_search", { query: "tides", includeContent: true }, "Full content for 1 sources"),
  mastersWay: step("fetch_content", { url: `${address}/tides` }),
};

export const webSearch: Setup = {
  name: "pi-web-access:search",
  packages: webAccess.packages,
  prepare: ({ write, agentDir }) => write(join(agentDir, "web-search.json"), JSON.stringify(ONLY_OUR_SERVER)),
  grants: ["web_search"],
  probes: { scout: [searchWithPages] },
};
