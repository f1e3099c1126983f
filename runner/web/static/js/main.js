// Routes the URL to a page, and keeps the top bar up to date.

import { get, saveToken, token } from "./api.js";
import { fill } from "./dom.js";
import { inboxPage } from "./pages/inbox.js";
import { lockedPage } from "./pages/locked.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { startPage } from "./pages/start.js";
import { poll } from "./poll.js";

const main = document.querySelector("main");
const badge = document.getElementById("waiting");
let pageController = new AbortController();
let locked = false;

function show(name, page) {
  pageController.abort();
  pageController = new AbortController();
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  fill(main, page(pageController.signal));
  main.focus();
  scrollTo(0, 0);
}

function lock() {
  if (!locked) show("", () => lockedPage(route));
  locked = true;
}

function route() {
  if (location.hash.startsWith("#token=")) {
    saveToken(location.hash);
    history.replaceState(null, "", "#/runs");
  }
  locked = false;
  if (!token()) return lock();
  const [path, search] = location.hash.split("?");
  const [, name, id] = path.split("/");
  const params = new URLSearchParams(search);
  if (name === "inbox") show(name, inboxPage);
  else if (name === "start") show(name, () => startPage(params));
  else show("runs", (signal) => (id ? runPage(signal, id) : runsPage(signal, params)));
  poll(pageController.signal, watchPending);
}

async function watchPending() {
  const items = await get("/pending");
  badge.hidden = !items.length;
  badge.textContent = items.length;
  document.title = items.length ? `(${items.length}) runner` : "runner";
  dispatchEvent(new CustomEvent("pending", { detail: items }));
  return 2000;
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const chosen = (localStorage.getItem("theme") || system) === "dark" ? "light" : "dark";
  localStorage.setItem("theme", chosen === system ? "" : chosen);
  applyTheme();
}

function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
}

document.getElementById("theme").addEventListener("click", switchTheme);
addEventListener("hashchange", route);
addEventListener("locked", lock);
addEventListener("storage", (event) => event.key === "token" && locked && route());
applyTheme();
route();
