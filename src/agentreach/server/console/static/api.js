// The admin API. Addresses are relative, so the console also works beneath a prefix.

import { parse } from "./json.js";
import { t } from "./language.js";

const TOKEN = `reach.token:${location.pathname}`;

// A tab keeps the login that it began with, so it can never act as someone who logs in later in another tab.
let token = localStorage.getItem(TOKEN);

export const loggedIn = () => token !== null;

addEventListener("storage", () => loggedIn() && localStorage.getItem(TOKEN) !== token && ended());

/** A template tag that keeps each value within its own part of a path. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

export function withQuery(address, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== ""));
  return given.size ? `${address}?${given}` : address;
}

export const get = (address, query) => request("GET", withQuery(address, query));
export const request = (method, address, body) => succeed(send(method, address, body));
export const post = (address, body = {}) => request("POST", address, body);

/** For a route that answers an Outcome, where a failed call is an answer like any other. */
export const outcomeOf = async (address, body) => (await send("POST", address, body)).answer;

export async function logIn(key) {
  ({ token } = await post("login", { key }));
  localStorage.setItem(TOKEN, token);
}

/** A company sign-in comes back with its token in the fragment. This keeps it, and takes it out of the address. */
export function finishSignIn() {
  if (!location.hash.startsWith("#/signed-in?")) return;
  const given = new URLSearchParams(location.hash.split("?")[1]);
  token = given.get("token");
  localStorage.setItem(TOKEN, token);
  history.replaceState(null, "", `#/${given.get("next") ?? ""}`);
}

export async function logOut() {
  await post("logout");
  ended();
}

function ended() {
  if (localStorage.getItem(TOKEN) === token) localStorage.removeItem(TOKEN);
  token = null;
  dispatchEvent(new Event("restart"));
}

async function send(method, address, body) {
  const headers = { "Reach-Console": token ?? "", "Content-Type": "application/json" };
  let response, answer;
  try {
    response = await fetch(address, { method, headers, body: JSON.stringify(body), cache: "no-store" });
    answer = parse(await response.text());
  } catch {
    throw Object.assign(new Error(t("Reach did not answer. Check that it is running.")), { unanswered: true });
  }
  if (response.status === 401 && loggedIn()) ended();
  return { response, answer };
}

/** Turns the `error` of an answer into one that can be thrown. */
export const refusal = ({ code, message }) => Object.assign(new Error(message), { code });

async function succeed(sending) {
  const { response, answer } = await sending;
  if (!response.ok) throw refusal(answer.error);
  return answer;
}
