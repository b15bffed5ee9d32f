// Every request goes to this page's own server, with the token if there is one.
import { pictureQuery } from "./reveal.js";

const TOKEN_KEY = "surglake-token";

export class ApiError extends Error {
  constructor(status, body) {
    const detail = body?.detail;
    const text = Array.isArray(detail) ? detail.map((problem) => problem.msg).join("; ") : detail;
    super(text ?? (status ? `The server answered with status ${status}.` : "The server cannot be reached."));
    this.status = status;
  }
}

export const rememberToken = (text) => sessionStorage.setItem(TOKEN_KEY, text);

export const forgetToken = () => sessionStorage.removeItem(TOKEN_KEY);

export const token = () => sessionStorage.getItem(TOKEN_KEY);

const credentials = () => (token() ? { Authorization: `Bearer ${token()}` } : {});

/** Arrays repeat their key; null and undefined are left out. */
export function withQuery(path, parameters = {}) {
  const pairs = Object.entries(parameters).flatMap(([key, value]) =>
    [value ?? []].flat().map((one) => [key, one]),
  );
  return pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path;
}

export async function request(path, parameters, { json, ...options } = {}) {
  const headers = { ...credentials(), ...(json && { "Content-Type": "application/json" }) };
  const body = json && JSON.stringify(json);
  const response = await fetch(withQuery(path, parameters), { ...options, headers, body }).catch((error) => {
    throw error.name === "AbortError" ? error : new ApiError(0);
  });
  if (!response.ok) throw new ApiError(response.status, await response.json().catch(() => null));
  return response;
}

export const getJson = async (...args) => (await request(...args)).json();

/** Null where the server has no picture. */
export async function getImage(path, parameters, options) {
  const response = await request(path, { ...parameters, ...pictureQuery() }, options);
  if (response.status === 204) return null;
  const isHidden = response.headers.get("X-Hidden") === "1";
  return Object.assign(await createImageBitmap(await response.blob()), { isHidden });
}

/** Only XMLHttpRequest reports how much of a body has been sent. */
export const sendFile = (path, parameters, file, onProgress, signal) =>
  new Promise((resolve, reject) => {
    const xhr = new XMLHttpRequest();
    xhr.open("POST", withQuery(path, parameters));
    xhr.responseType = "json";
    const headers = { ...credentials(), "Content-Type": "application/octet-stream" };
    for (const header of Object.entries(headers)) xhr.setRequestHeader(...header);
    xhr.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    xhr.onloadend = () =>
      xhr.status >= 200 && xhr.status < 300
        ? resolve(xhr.response)
        : reject(new ApiError(xhr.status, xhr.response));
    signal.addEventListener("abort", () => xhr.abort());
    xhr.send(file);
  });

/** Call `step` until it returns true or the view is left. */
export async function poll(signal, interval_ms, step) {
  while (!signal.aborted && !(await step())) await new Promise((resolve) => setTimeout(resolve, interval_ms));
}
