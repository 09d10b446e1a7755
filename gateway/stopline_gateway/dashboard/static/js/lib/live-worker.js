// Holds the one stream that all tabs share, for as long as any of them listens.

import { watch } from "./stream.js";

const tabs = new Set();
let watching = null;
let connection = null; // the latest news of it, for tabs that join later

function tell(news) {
  if (!news.change) connection = news;
  for (const tab of tabs) tab.postMessage(news);
}

function join(tab) {
  tabs.add(tab);
  if (connection?.connected) return tab.postMessage(connection);
  // The tab may have just signed in, so a stream that was refused deserves a new try.
  watching?.abort();
  watching = new AbortController();
  watch(watching.signal, tell);
}

function leave(tab) {
  tabs.delete(tab);
  if (tabs.size) return;
  watching?.abort();
  connection = null;
}

onconnect = ({ ports: [tab] }) => {
  tab.onmessage = ({ data }) => (data === "join" ? join(tab) : leave(tab));
};
