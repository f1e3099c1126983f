import { parse } from "./json.js";

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = () => localStorage.getItem("token") ?? "";
export const saveToken = (text) => localStorage.setItem("token", text.replace(/.*#token=/, "").replace(/[^\w-]/g, ""));

function send(method, path, body, responseType) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest(); // unlike `fetch`, it can return an SVG document without passing through an HTML sink
    request.open(method, `/api${path}`);
    request.responseType = responseType;
    request.setRequestHeader("Authorization", `Bearer ${token()}`);
    if (body) request.setRequestHeader("Content-Type", "application/json");
    request.onerror = () => reject(new ApiError(0, "The server is not responding. Is `runner ui` still running?"));
    request.onload = () => {
      if (request.status === 401) dispatchEvent(new Event("locked"));
      if (request.status < 400) resolve(request.response);
      else reject(new ApiError(request.status, errorMessage(request)));
    };
    request.send(body && JSON.stringify(body));
  });
}

function errorMessage(request) {
  try {
    return JSON.parse(request.response).error;
  } catch {
    return `The server responded with status ${request.status}.`;
  }
}

export const query = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value !== "" && value != null));

export const get = async (path, values = {}) => parse(await send("GET", `${path}?${query(values)}`, null, "text"));
export const getSvg = async (path) => (await send("GET", path, null, "document")).documentElement;

export async function post(path, body = {}) {
  try {
    return parse(await send("POST", path, body, "text"));
  } finally {
    dispatchEvent(new Event("action-sent"));
  }
}
