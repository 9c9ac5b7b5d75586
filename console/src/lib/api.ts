// Every request that the console makes. Paths are relative, so it also works under a proxy's prefix.
import { parseAnswer } from "./json";

const TOKEN = "tarn.token";

/** Fires "expired" when the node no longer takes the credentials. */
export const credentials = new EventTarget();

export class ApiError extends Error {
  /** `status` is 0 if the node did not answer. */
  constructor(
    message: string,
    readonly hint = "",
    readonly status = 0,
  ) {
    super(message);
  }
}

export interface ErrorBody {
  error: { message: string; hint?: string; code: number };
}

export const errorOf = ({ error }: ErrorBody) => new ApiError(error.message, error.hint, error.code);
export const asApiError = (error: unknown) =>
  error instanceof ApiError ? error : new ApiError(String(error));

/** The token lasts as long as the tab. */
export function keepToken(token: string | null) {
  if (token) sessionStorage.setItem(TOKEN, token);
  else sessionStorage.removeItem(TOKEN);
}

/** A path with every inserted name escaped: path`tables/${name}/flush`. */
export function path(parts: TemplateStringsArray, ...names: (string | number)[]) {
  return String.raw(parts, ...names.map(encodeURIComponent));
}

async function refusal(response: Response) {
  try {
    return errorOf(await response.json());
  } catch {
    return new ApiError(`the answer has status ${response.status}`, "", response.status);
  }
}

/** Gives a successful answer, whose body is yet to be read. */
export async function send(method: string, at: string, body?: object, signal?: AbortSignal) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = new Headers(token ? { Authorization: `Bearer ${token}` } : {});
  if (body) headers.set("Content-Type", "application/json");
  let response: Response;
  try {
    // Without the browser's own credentials, a 401 does not raise its password prompt.
    const options = { method, headers, signal, credentials: "omit", cache: "no-store" } as const;
    response = await fetch(`api/v1/${at}`, { ...options, body: body && JSON.stringify(body) });
  } catch {
    throw new ApiError("the node does not answer", "Check that it is running and can be reached.");
  }
  if (response.ok) return response;
  // With no token, a node that has just got its first user says the same.
  const isLoggingIn = !token && (at === "me" || at === "login");
  if (response.status === 401 && !isLoggingIn && token === sessionStorage.getItem(TOKEN)) {
    keepToken(null);
    credentials.dispatchEvent(new Event("expired"));
  }
  throw await refusal(response);
}

export async function call<T>(method: string, at: string, body?: object, signal?: AbortSignal) {
  const text = await (await send(method, at, body, signal)).text();
  return (text ? parseAnswer(text) : null) as T;
}

export const get = <T>(at: string, signal?: AbortSignal) => call<T>("GET", at, undefined, signal);
export const post = <T>(at: string, body: object = {}) => call<T>("POST", at, body);
