// The admin API. Addresses are relative, so the console also works beneath a prefix.

import { t } from "./language.js";
import { parse } from "./json.js";

const TOKEN = `reach.token:${location.pathname}`;

export const loggedIn = () => localStorage.getItem(TOKEN) !== null;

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
  localStorage.setItem(TOKEN, (await post("login", { key })).token);
}

export async function logOut() {
  await post("logout");
  ended();
}

function ended() {
  localStorage.removeItem(TOKEN);
  dispatchEvent(new Event("restart"));
}

async function send(method, address, body) {
  const headers = { "Reach-Console": localStorage.getItem(TOKEN) ?? "", "Content-Type": "application/json" };
  let response, answer;
  try {
    response = await fetch(address, { method, headers, body: JSON.stringify(body), cache: "no-store" });
    answer = parse(await response.text());
  } catch {
    throw new Error(t("Reach did not answer. Check that it is running."));
  }
  if (response.status === 401 && loggedIn()) ended();
  return { response, answer };
}

async function succeed(sending) {
  const { response, answer } = await sending;
  if (!response.ok) throw Object.assign(new Error(answer.error.message), { code: answer.error.code });
  return answer;
}
